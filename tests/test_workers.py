"""Each user's worker: what its end costs, what it may do, and what passes between two."""

import contextlib
import ctypes
import mmap
import os
import random
import re
import signal
import socket
import struct
import subprocess
import threading
import time
from pathlib import Path

import pytest
from harness import NUMBERS, PATIENCE, ROOT, SQUARES, children, holdings, load, until
from nine import IOUNIT, NO_FID, READ, Nine, Refused, dial, string

MIB = 1 << 20
KILLS = int(os.environ.get("GPUFS_TEST_KILLS", "100"))
OWN_DIALECT, SHARE = "9P2000.gpufs1", 200
GONE = "worker was killed by SIGKILL.*objects are gone"


def token(user):
    return f"token-of-{user}-0123456789"


class Server:
    def __init__(self, gpufs, *options, under=(), users=("ann", "bob")):
        self.gpufs, tokens = gpufs, gpufs.folder / "tokens"
        tokens.write_text("".join(f"{user} {token(user)}\n" for user in users))
        tokens.chmod(0o600)
        gpufs.env["GPUFS_CACHE"] = str(gpufs.folder / "cache")
        self.process, self.said = gpufs.spawn(*under, gpufs.binary, "serve", "--tokens", tokens, *options), []
        threading.Thread(target=lambda: self.said.extend(map(bytes.decode, self.process.stderr)), daemon=True).start()
        until(lambda: any("listening on" in line for line in self.said))

    def user(self, name, device="cpu"):
        return Nine(self.gpufs.socket, f"{device}:{token(name)}")

    def command(self, user, *words):
        return self.gpufs.spawn("env", f"GPUFS={self.gpufs.socket}", f"GPUFS_TOKEN={token(user)}", *words)

    def stat(self, name, user="ann"):
        with contextlib.closing(Nine(self.gpufs.socket, "cpu")) as owner:
            return float(re.findall(rf'gpufs_{name}{{user="{user}".*}} (.*)', owner.read("stats").decode())[0])


def worker_of(client):
    return int(client.info()["worker"])


def loaded(pid):
    return Path(f"/proc/{pid}/maps").read_text()


def square(client, spirv):
    load(client.write, spirv["square"], NUMBERS)
    client.ctl("1/ctl", "r main")
    return client.read("0/buffer")


def test_only_a_users_own_worker_has_their_code_and_their_driver(gpufs, spirv):
    server = Server(gpufs)
    ann, bob = server.user("ann"), server.user("bob", "vulkan")
    assert square(ann, spirv) == square(bob, spirv) == SQUARES
    assert sorted(children(server.process.pid)) == sorted([worker_of(ann), worker_of(bob)])
    anonymous_code = re.compile(r"r-xp 0+ 00:00 0 *$", re.MULTILINE)
    assert anonymous_code.search(loaded(worker_of(ann))) and "libvulkan" in loaded(worker_of(bob))
    assert not anonymous_code.search(loaded(server.process.pid))
    assert not re.search("libvulkan|libLLVM", loaded(server.process.pid) + loaded(worker_of(ann)))


def test_a_killed_worker_tells_its_waiters_and_those_of_others(gpufs, spirv):
    server = Server(gpufs, "--device=cpu")
    ann, bob = server.user("ann"), server.user("bob")
    load(ann.write, spirv["spin"], bytes(4))
    window = bob.ctl("ctl", "n x 4 " + ann.ctl("0/ctl", "resident bob"))
    waiter = server.command("ann", gpufs.binary, "ctl", "0", "wait", "ne", "0")
    (shader := gpufs.folder / "spin.spv").write_bytes(spirv["spin"])
    runner = server.command("ann", gpufs.binary, "run", shader, "-g", "1", "-p", "0:4")
    bob.start(bob.open(f"{window}/ctl"), b"wait ne 0")
    until(lambda: (ann.info("0/info")["waiting"], ann.info()["running"]) == ("1", "1"))
    os.kill(worker_of(ann), signal.SIGKILL)

    for client in (waiter, runner):
        assert re.search(GONE, client.communicate(timeout=PATIENCE)[1].decode())
    with pytest.raises(Refused, match="was lost when its owner's worker ended"):
        bob.receive()
    ann = server.user("ann")
    assert re.search(GONE, ann.read("error").decode())
    assert square(ann, spirv) == SQUARES
    until(lambda: any("event=worker_ended user=ann" in line for line in server.said))


@pytest.mark.long
def test_kills_at_random_moments_cost_the_other_user_and_the_server_nothing(gpufs, spirv):
    server, chance, done = Server(gpufs, "--device=cpu", "--log=off"), random.Random(1), threading.Event()
    bob, results = server.user("bob"), []
    load(bob.write, spirv["square"], NUMBERS)

    time.sleep(0.2)
    before, own = holdings(server.process.pid), worker_of(bob)
    bobs = holdings(own)

    def work_of_bob():
        while not done.is_set():
            bob.write("0/buffer", NUMBERS)
            bob.ctl("1/ctl", "r main")
            with contextlib.suppress(Refused):
                window = bob.ctl("ctl", "n x " + bob.ctl("ctl", "lookup ann/gift"))
                with contextlib.suppress(Refused):
                    bob.read(f"{window}/buffer")
                bob.ctl("ctl", f"d {window}")
            results.append(bob.read("0/buffer"))

    def work_of_ann():
        while not done.is_set():
            with contextlib.suppress(Refused, OSError), contextlib.closing(server.user("ann")) as ann:
                square(ann, spirv)
                ann.ctl("0/ctl", "name gift\nresident bob")
                while not done.is_set():
                    ann.ctl("1/ctl", "r main")
                    ann.ctl("ctl", f"d {ann.ctl('ctl', chance.choice(['n q', 'n b 4M', 'n b 1M host']))}")

    threads = [threading.Thread(target=work) for work in (work_of_bob, work_of_ann)]
    for thread in threads:
        thread.start()
    killed = set()
    try:
        while len(killed) < KILLS:
            time.sleep(chance.random() ** 2 * 0.08)
            for pid in set(children(server.process.pid)) - {own} - killed:
                os.kill(pid, signal.SIGKILL)
                killed.add(pid)
    finally:
        done.set()
        for thread in threads:
            thread.join()
    assert set(results) == {SQUARES} and len(results) > KILLS
    with contextlib.closing(server.user("ann")) as ann:
        os.kill(worker_of(ann), signal.SIGKILL)
    until(lambda: (now := holdings(server.process.pid))[:2] == before[:2] and now[2] <= before[2] + 2048)
    until(lambda: holdings(own)[1] <= bobs[1])
    assert children(server.process.pid) == [own]
    # What bob had borrowed counts as ann's until his worker has let go of it.
    until(lambda: server.stat("memory_bytes") == 0)
    print(f"{len(results)} results; threads, descriptors and KiB: {before}, then {holdings(server.process.pid)}")


@pytest.mark.long
def test_a_worker_goes_when_it_holds_nothing_and_its_counters_stay(gpufs, spirv):
    server = Server(gpufs, "--device=cpu")
    ann, bob = server.user("ann"), server.user("bob")
    assert square(ann, spirv) == SQUARES
    ann.ctl("ctl", "d 0\nd 1\nd p 0")
    bob.ctl("ctl", "n p 1")
    kept = worker_of(bob)
    bob.close()
    ann.close()
    until(lambda: children(server.process.pid) == [kept])
    ann = server.user("ann")
    assert square(ann, spirv) == SQUARES
    assert (server.stat("runs_total"), ann.read("error")) == (2, b"")


def compile_c(name, output, *flags):
    subprocess.run(["cc", "-Wall", "-Wextra", "-Werror", *flags, ROOT / f"tests/c/{name}.c", "-o", output], check=True)
    return output


@pytest.mark.parametrize("has_landlock", [True, False], ids=["this kernel", "no Landlock"])
def test_code_in_a_worker_reaches_nothing_else(gpufs, spirv, has_landlock):
    folder = gpufs.folder
    # It lies beside the tokens, whose folder a worker thus has a reason to read.
    hook = compile_c("intruder", folder / "intruder.so", "-shared", "-fPIC")
    gpufs.env.update(LD_PRELOAD=str(hook), GPUFS_TEST_TARGETS=str(folder), GPUFS_TOKEN="x", SECRET="x")
    server = Server(gpufs, "--device=cpu", under=[] if has_landlock else [compile_c("old_kernel", folder / "old")])
    ann, bob = server.user("ann"), server.user("bob")
    assert square(bob, spirv) == SQUARES
    (folder / "entry").symlink_to(next(Path(bob.info()["cache"]).glob("*.kernel")))
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(folder / "socket"))
        listener.listen()
        ctypes.CDLL(None).sigqueue(worker_of(ann), signal.SIGUSR2, ctypes.c_void_p(worker_of(bob)))
        until(lambda: any("end:done" in line for line in server.said))
    done = set(re.findall(r"user=ann message=(\w+):done", "".join(server.said))) - {"own_cache", "end"}
    in_force, named = ann.info()["confinement"].split(), any("no Landlock" in line for line in server.said)
    assert {"no_new_privs", "seccomp", "network", "signals"} <= set(in_force)
    assert named != ("landlock" in in_force) and (has_landlock or named)
    files = {"cache", "cache_listing", "tokens", "new_file"}
    assert files <= done <= files | {"memory", "descriptors", "server_memory"} if named else not done
    assert any("own_cache:done" in line for line in server.said)
    assert square(ann, spirv) == bob.read("0/buffer") == SQUARES


def test_a_compile_that_runs_out_of_memory_says_so_with_no_landlock_too(gpufs, vast):
    under = [compile_c("old_kernel", gpufs.folder / "old")]
    ann = Server(gpufs, "--device=cpu", "--limit=compile_bytes=4M", under=under).user("ann")
    with pytest.raises(Refused, match="max_compile_bytes"):
        load(ann.write, vast, NUMBERS)


def mapped(client, number):
    """As the libraries map a `host` buffer."""
    fid = client.open(f"{number}/buffer")
    client.send(SHARE, struct.pack("<IB", fid, 0))
    _, [descriptor], *_ = socket.recv_fds(client.socket, 4096, 1)
    memory = mmap.mmap(descriptor, 0)
    os.close(descriptor)
    client.clunk(fid)
    return memory


@pytest.mark.parametrize("size", [MIB // 8, 4 * MIB])
def test_deleted_memory_counts_for_as_long_as_it_is_mapped(gpufs, size):
    server = Server(gpufs, "--device=cpu", "--limit=memory=16M")
    ann, kept = Nine(gpufs.socket, "cpu", token("ann"), version=OWN_DIALECT), []

    def use_and_delete():
        memory = mapped(ann, number := ann.ctl("ctl", f"n b {size} host"))
        memory[:4] = b"kept"
        ann.ctl("ctl", f"d {number}")
        return memory

    for _ in range(200):
        use_and_delete().close()
    with pytest.raises(Refused, match=r"max_memory_bytes is \d+; \d+ bytes of deleted buffers are still mapped"):
        for _ in range(200):
            kept.append(use_and_delete())
    assert len(kept) * size == 16 * MIB and {memory[:4] for memory in kept} == {b"kept"}
    # Neither does a new worker forget it.
    kept.pop().close()
    kept.append(mapped(ann, ann.ctl("ctl", f"n b {size} host")))
    os.kill(worker_of(ann), signal.SIGKILL)
    with pytest.raises(Refused, match="still mapped"):
        (ann := server.user("ann")).ctl("ctl", f"n b {size}")
    assert server.stat("memory_bytes") >= 16 * MIB
    kept.clear()
    ann.ctl("ctl", f"n b {16 * MIB}")


def test_messages_under_way_are_charged(gpufs):
    server = Server(gpufs, "--device=cpu", "--limit=memory=1M")
    ann, line = server.user("ann"), b"wait ne 0".ljust(IOUNIT - 1) + b"\n"
    ann.ctl("ctl", "n b 4")
    waiters = [server.user("ann") for _ in range(36)]
    for waiter in waiters:
        waiter.start(waiter.open("0/ctl"), line)
    with pytest.raises(Refused, match="max_memory_bytes"):
        waiters[-1].receive()
    assert 30 <= int(re.findall(rb"waiting (\d+)", ann.read("0/info", count=4096))[0]) <= 33
    waiters[-1].call(READ, struct.pack("<IQI", waiters[-1].open("info", 0), 0, 100))


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_a_guest_works_on_the_owners_memory_until_it_is_taken_back(gpufs, spirv, device):
    server = Server(gpufs)
    ann, bob = server.user("ann", device), server.user("bob", device)
    load(ann.write, spirv["square"], NUMBERS)
    ann.ctl("0/ctl", "name gift\nresident")
    own = ann.ctl("ctl", "n x " + ann.ctl("ctl", "lookup gift"))
    ann.ctl("0/ctl", "resident bob")
    assert ann.info("0/info")["host"] == "no"
    load(bob.write, spirv["square"], NUMBERS)
    window = bob.ctl("ctl", "n x " + bob.ctl("ctl", "lookup ann/gift"))
    bob.ctl("ctl", f"b {window} 0 0 0")
    bob.ctl("1/ctl", "r main")
    assert ann.read("0/buffer") == ann.read(f"{own}/buffer") == SQUARES
    ann.ctl("0/ctl", "texture r32uint 2 2")
    info = bob.info(f"{window}/info")
    assert (info["owner"], info["host"], info["texture"]) == ("ann", "no", ann.info("0/info")["texture"])
    assert info["reach"] == "direct" or device == "vulkan"
    elsewhere = server.user("bob", "check")
    assert elsewhere.read(elsewhere.ctl("ctl", "n x " + bob.ctl("ctl", "lookup ann/gift")) + "/buffer") == SQUARES

    ann.ctl("0/ctl", "resident")
    with pytest.raises(Refused, match="closed to this user"):
        bob.read(f"{window}/buffer")
    ann.write("0/marker", b"3")
    ann.ctl("0/ctl", "wait eq 3\nresident bob")
    window = bob.ctl("ctl", "n x " + bob.ctl("ctl", "lookup ann/gift"))
    ann.ctl("0/ctl", "evict")
    with pytest.raises(Refused, match="was evicted"):
        bob.read(f"{window}/buffer")


def test_the_operator_sees_and_ends_runs(gpufs, spirv):
    server = Server(gpufs, "--device=cpu", "--device=check")
    ann, bob = server.user("ann"), server.user("bob", "check")
    for client in (ann, bob):
        load(client.write, spirv["spin"], bytes(4))
    (shader := gpufs.folder / "spin.spv").write_bytes(spirv["spin"])
    by_r = server.command("bob", gpufs.binary, "ctl", "--device=check", "1", "r", "main")
    by_queue = server.command("ann", gpufs.binary, "run", shader, "-g", "1", "-p", "0:4")
    until(lambda: len(gpufs("ps").splitlines()) == 3)
    head, anns, bobs = (line.split() for line in gpufs("ps").decode().splitlines())
    assert head == ["USER", "DEVICE", "ID", "ENTRY", "AGE", "PID"]
    assert [*anns[:2], anns[3], anns[5]] == ["ann", "cpu", "main", str(by_queue.pid)]
    assert [*bobs[:4], bobs[5]] == ["bob", "check", "1", "main", str(by_r.pid)]
    assert [line.split()[0] for line in ann.read("ps").splitlines()] == [b"ann"]
    until(lambda: float(ann.read("ps").split()[4]) > 0.2 and server.stat("device_seconds_total") > 0.2)

    assert "no run under way" in gpufs.refusal("kill", "ann", "1")
    assert "no run under way" in gpufs.refusal("kill", "--device=cpu", "bob", "1")
    gpufs("kill", "bob", "1")
    ann.ctl("kill", anns[2])
    assert by_r.wait(PATIENCE) == by_queue.wait(PATIENCE) == 1
    assert len(gpufs("ps").splitlines()) == 1 and ann.read("0/buffer") == bytes(4)


@pytest.mark.long
@pytest.mark.parametrize("how", ["limit", "kill"])
def test_a_run_that_its_driver_cannot_stop_ends_with_its_worker(gpufs, spirv, how):
    server = Server(gpufs, *(["--limit=run_ms=300"] if how == "limit" else []))
    ann, bob = server.user("ann", "vulkan"), server.user("bob", "vulkan")
    assert ann.info()["gpu_type"] == "software"
    load(ann.write, spirv["spin"], bytes(4))
    worker = worker_of(ann)
    ann.start(ann.open("1/ctl"), b"r main 65535 65535")
    if how == "kill":
        until(lambda: b"ann" in gpufs("ps"))
        gpufs("kill", "ann", "1")
    with pytest.raises(Refused, match=r"max_run_ms|was stopped"):
        ann.receive()
    until(lambda: worker not in children(server.process.pid))
    assert "the device vulkan could not stop it" in server.user("ann").read("error").decode()
    assert square(bob, spirv) == SQUARES


def gift(owner, guest, name):
    number = owner.ctl("ctl", "n b 4096")
    guest.ctl("ctl", "n x 4096 " + owner.ctl(f"{number}/ctl", f"resident {name}"))
    return number


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_stopped_worker_holds_up_nobody_else(gpufs, spirv):
    server = Server(gpufs, "--device=cpu", under=("prlimit", "--nofile=512"), users=("ann", "bob", "cy"))
    ann, bob = server.user("ann"), server.user("bob")
    gifts = [gift(ann, bob, "bob") for _ in range(10)]
    with stopped(worker_of(bob)):
        # At five seconds for each, the client would give up.
        ann.ctl("ctl", "\n".join(f"d {number}" for number in gifts))
        assert Nine(gpufs.socket, "cpu").read("ps") == b"bob - - - - -\n"
        version = struct.pack("<I", 8192) + string("9P2000")
        attach = struct.pack("<II", 0, NO_FID) + string("") + string(f"cpu:{token('bob')}")
        for _ in range(250):
            with dial(gpufs.socket) as caller:
                caller.sendall(struct.pack("<IBH", 7 + len(version), 100, 0) + version)
                caller.recv(99)
                caller.sendall(struct.pack("<IBH", 7 + len(attach), 104, 1) + attach)
        assert square(server.user("cy"), spirv) == SQUARES
        # A new connection reaches the worker after all that it had missed.
    with pytest.raises(Refused, match="deleted"):
        server.user("bob").read("0/buffer")


def test_descriptors_that_one_user_leaves_unread_stop_no_loan_between_others(gpufs):
    server = Server(gpufs, "--device=cpu", under=("prlimit", "--nofile=512"), users=("ann", "bob", "cy"))
    callers = [Nine(gpufs.socket, "cpu", token("ann"), version=OWN_DIALECT) for _ in range(4)]
    number, bob, cy = callers[0].ctl("ctl", "n b 4096 host"), server.user("bob"), server.user("cy")
    for caller in callers:
        fid = caller.open(f"{number}/buffer")
        for _ in range(150):
            caller.send(SHARE, struct.pack("<IB", fid, 0))
    time.sleep(0.5)
    bob.write(f"{gift(bob, cy, 'cy')}/buffer", b"lent")
    assert cy.read("0/buffer")[:4] == b"lent"


def test_a_worker_finds_a_driver_whose_manifest_is_a_link(gpufs, spirv):
    installed = Path("/usr/share/vulkan/icd.d")
    manifest = next(installed.glob("lvp*"), None) or next(installed.iterdir())

    for name in ("store", "drivers"):
        (gpufs.folder / name).mkdir()
    (gpufs.folder / "store/driver.json").write_text(manifest.read_text())
    (gpufs.folder / "drivers/driver.json").symlink_to("../store/driver.json")
    gpufs.env["VK_DRIVER_FILES"] = str(gpufs.folder / "drivers")
    assert square(Server(gpufs, "--device=vulkan").user("ann", "vulkan"), spirv) == SQUARES
