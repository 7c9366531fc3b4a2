"""Links that are slow, that are cut, and that lead to a server that has stopped."""

import contextlib
import os
import selectors
import signal
import socket
import struct
import subprocess
import threading
import time

import pytest
from harness import NUMBERS, PATIENCE, SQUARES, children, load, sh, until
from nine import READ, Nine, dial

pytestmark = pytest.mark.long


class Relay(threading.Thread):
    """Holds replies back until the client has stopped talking. So each release is a round trip that it waited for."""

    def __init__(self, address):
        super().__init__(daemon=True)
        self.listener, self.server = socket.create_server(("127.0.0.1", 0)), dial(address)
        self.address, self.trips, self.quiet = f"127.0.0.1:{self.listener.getsockname()[1]}", 0, 0.001
        self.start()

    def run(self):
        client, held, selector = self.listener.accept()[0], b"", selectors.DefaultSelector()
        for end in (client, self.server):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            selector.register(end, selectors.EVENT_READ)
        with client, self.server, contextlib.suppress(OSError):
            while True:
                ready = selector.select(self.quiet if held else None)
                if not ready:
                    self.trips += 1
                    client.sendall(held)
                    held = b""
                for key, _ in ready:
                    if not (data := key.fileobj.recv(1 << 20)):
                        return
                    if key.fileobj is client:
                        self.server.sendall(data)
                    else:
                        held += data


def start_chain(gpufs, c, address, timeout="60", prefix=()):
    env, pipe = {**gpufs.env, "GPUFS": address, "GPUFS_TIMEOUT": timeout}, subprocess.PIPE
    command = [*prefix, c.build("tests/c/chain.c")]
    gpufs.processes.append(subprocess.Popen(command, cwd=c.prefix, env=env, stdin=pipe, stdout=pipe, bufsize=0))
    assert gpufs.processes[-1].stdout.readline() == b"step\n"
    return gpufs.processes[-1]


def step(chain):
    chain.stdin.write(b"\n")
    assert chain.stdout.readline() == b"step\n"


def test_a_long_write_a_chain_of_runs_and_a_long_read_are_one_round_trip_each(gpufs, c):
    relay = Relay(gpufs.serve("--device=cpu", "--no-auth", "--listen=127.0.0.1:0")[1])
    chain, relay.quiet = start_chain(gpufs, c, relay.address), 0.5
    trips = []
    for _ in range(3):
        relay.trips = 0
        step(chain)
        trips.append(relay.trips)
    assert trips == [1, 1, 1]


@pytest.mark.parametrize("listen", [[], ["--no-auth", "--listen=127.0.0.1:0"]], ids=["unix", "tcp"])
def test_no_client_hangs_on_a_stopped_server(gpufs, c, spirv, listen):
    server, address = gpufs.serve("--device=cpu", *listen)
    client = Nine(address)
    load(client.write, spirv["spin"], bytes(4))
    gpufs.env.update(GPUFS=address, GPUFS_TIMEOUT="2")
    run, chain = gpufs.spawn(gpufs.binary, "ctl", "1", "r", "main"), start_chain(gpufs, c, address, "2")
    for _ in range(3):
        step(chain)
    chain.stdin.write(b"\n")
    # A server that is only busy is waited for.
    time.sleep(2.5)
    assert (run.poll(), chain.poll()) == (None, None)
    pids = [server.pid, *children(server.pid)]
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    assert "has not answered for 2s" in gpufs.refusal("ls")
    assert (run.wait(PATIENCE), chain.wait(PATIENCE)) == (1, 0)
    for pid in pids:
        os.kill(pid, signal.SIGCONT)
    until(lambda: [client.info()[key] for key in ("running", "buffers")] == ["0", "1"])


def test_a_mount_finds_its_server_again(gpufs, spirv):
    first, _ = gpufs.serve("--device=cpu")
    _, directory = gpufs.mount("mount", "--connect", gpufs.socket)
    (directory / "ctl").write_text("n b 16\n")
    with (directory / "0/buffer").open("rb", buffering=0) as old:
        first.kill()
        first.wait()
        with pytest.raises(ConnectionResetError):
            (directory / "info").read_text()
        gpufs.serve("--device=cpu")
        until(lambda: os.access(directory / "ctl", os.F_OK))
        load(lambda path, data: (directory / path).write_bytes(data), spirv["square"], NUMBERS)
        (directory / "1/ctl").write_text("r main\n")
        assert (directory / "0/buffer").read_bytes() == SQUARES
        with pytest.raises(ConnectionResetError):
            old.read(4)


@pytest.fixture
def two_hosts(gpufs):
    """The commands that enter each of two network namespaces, which a wire joins."""
    if os.geteuid() != 0:
        pytest.skip("only root can make network namespaces")
    holders = [gpufs.spawn("unshare", "--net", "sleep", "600") for _ in range(2)]
    until(lambda: all(os.readlink(f"/proc/{holder.pid}/exe").endswith("sleep") for holder in holders))
    sh(f"ip link add wire netns {holders[0].pid} type veth peer name wire netns {holders[1].pid}", gpufs.folder)
    hosts = [["nsenter", f"--net=/proc/{holder.pid}/ns/net"] for holder in holders]
    for number, host in enumerate(hosts, 1):
        sh(f"{' '.join(host)} sh -ec 'ip addr add 192.0.2.{number}/24 dev wire; ip link set wire up'", gpufs.folder)
    return hosts


def test_a_cut_link_gives_errors_on_both_sides_and_frees_everything(gpufs, c, two_hosts):
    here, there = two_hosts
    listen = ["--listen=192.0.2.1:564", f"--listen={gpufs.socket}"]
    server = gpufs.spawn(*here, gpufs.binary, "serve", "--device=cpu", "--no-auth", *listen)
    assert any(b"listening on unix" in line for line in server.stderr)
    owner = Nine(gpufs.socket)
    chain = start_chain(gpufs, c, "192.0.2.1:564", "3", there)
    for _ in range(3):
        step(chain)
    chain.stdin.write(b"\n")
    assert 'gpufs_objects{user="none",device="cpu"} 4' in owner.read("stats").decode()
    # This client is alive, but reads nothing for longer than the other takes to be given up.
    slow = Nine(gpufs.serve("--device=cpu", "--no-auth", "--listen=127.0.0.1:0")[1])
    fid = slow.open(f"{slow.ctl('ctl', 'n b 1M')}/buffer")
    for _ in range(16):
        slow.send(READ, struct.pack("<IQI", fid, 0, 1 << 20))
    # And this one's link is cut with a reply on its way.
    waiter = gpufs.spawn(*there, gpufs.binary, "ctl", "--connect=192.0.2.1:564", "0", "wait", "9", "2000")
    until(lambda: 'gpufs_connections{user="none"} 2' in owner.read("stats").decode())
    time.sleep(1)
    sh(f"{' '.join(there)} ip link set wire down", gpufs.folder)
    assert chain.wait(PATIENCE) == 0
    empty = ['gpufs_objects{user="none",device="cpu"} 0', 'gpufs_memory_bytes{user="none"} 0']
    until(lambda: {*empty, 'gpufs_connections{user="none"} 0'} <= set(owner.read("stats").decode().splitlines()))
    assert any(b"event=disconnect user=none" in line and b"error=" in line for line in server.stderr)
    assert waiter.wait(PATIENCE) == 1
    assert [len(slow.receive()) for _ in range(16)] == [4 + (1 << 20)] * 16
