"""Each limit, on a server whose memory and time are capped. The user at the limit is refused, and another is not."""

import contextlib
import os
import re
import select
import signal
import struct
import subprocess
from pathlib import Path

import pytest
from harness import NUMBERS, PATIENCE, SQUARES, children, compile_glsl, load, until
from nine import Nine, Refused

CAPS = ["prlimit", f"--data={8 << 30}", "--cpu=60", "--nofile=2000"]
MIB = 1 << 20


class Server:
    def __init__(self, gpufs, spirv):
        self.process = gpufs.spawn(*CAPS, gpufs.binary, "serve")
        assert any(b"listening on" in line for line in self.process.stderr)
        self.owner, self.path, self.spirv = Nine(gpufs.socket), gpufs.folder / "ann.sock", spirv

    def user(self, limits="", device="cpu"):
        self.owner.ctl("users", f"add ann socket={self.path} {limits}")
        return Nine(self.path, device)

    def stat(self, name):
        return float(re.findall(rf'gpufs_{name}{{user="ann".*}} (.*)', self.owner.read("stats").decode())[0])

    def children(self):
        """The compilers, which are the workers'."""
        return [pid for worker in children(self.process.pid) for pid in children(worker)]


@pytest.fixture
def server(gpufs, spirv):
    server = Server(gpufs, spirv)
    yield server
    load(server.owner.write, spirv["square"], NUMBERS)
    server.owner.ctl("1/ctl", "r main")
    assert server.owner.read("0/buffer") == SQUARES
    assert not server.children()


def refused(limit):
    return pytest.raises(Refused, match=rf"limit max_{limit}\b")


def fill(action):
    for count in range(100_000):
        action(count)


def test_every_limit_is_shown_and_can_be_set(server):
    info = server.user().info()
    names = ["memory_bytes", "files", "fids", "connections", "requests", "descriptors", "mappings", "objects"]
    names += ["queues", "queue_packets", "shader_bytes", "log_bytes", "compile_ms", "compile_bytes", "run_ms"]
    assert all(1000 <= int(info[f"max_{name}"]) < 2**40 for name in names)
    assert int(info["max_memory_bytes"]) < 4 << 30
    assert (info["max_nesting"], info["max_type_depth"]) == ("200", "64")
    server.owner.ctl("users", "set ann " + " ".join(f"{name}=77" for name in names))
    assert {Nine(server.path).info()[f"max_{name}"] for name in names} == {"77"}


@pytest.mark.parametrize("device", ["cpu", "vulkan"])
def test_memory(server, device):
    ann = server.user("memory=8M", device)
    assert ann.ctl("ctl", "n b 4M\nn b 4M host\nn b") == "0\n1\n2"
    for attempt in (
        lambda: ann.ctl("ctl", "n b 1"),
        lambda: Nine(server.path, "check").ctl("ctl", "n b 1 host"),
        lambda: ann.write("2/buffer", b"x", 1 << 27),
        lambda: ann.ctl("0/ctl", "size 5M"),
    ):
        with refused("memory_bytes"):
            attempt()
    ann.ctl("ctl", "d 0\nd 1\nd 2")
    load(ann.write, server.spirv["square"], NUMBERS + bytes(8 * MIB - 16))
    ann.ctl("1/ctl", "r main")
    assert ann.read("0/buffer", count=16) == SQUARES


@pytest.mark.parametrize(
    "hoard",
    [
        lambda ann, _: ann.write(f"{ann.ctl('ctl', 'n s')}/shader", b"x", MIB),
        lambda ann, _: ann.ctl("ctl", "n b\n" * 1000),
        lambda ann, _: ann.ctl("ctl", "n q 131072"),
        lambda ann, _: ann.ctl("ctl", "n p 64\n" * 1000),
        lambda ann, _: ann.write(
            f"{ann.ctl('ctl', 'n b')}/image", b"%11s %11d %11d %11d %11d " % (b"k8", 0, 0, 8192, 8192)
        ),
        lambda ann, _: ann.get(ann.open("desc", 0), count=1),
        lambda ann, _: ann.put(ann.open("ctl"), b"lookup x\n" * 20_000),
    ],
    ids=["modules", "objects", "rings", "pools", "images", "texts", "replies"],
)
@pytest.mark.long
def test_memory_covers_more_than_buffers(server, hoard):
    ann = server.user("memory=1M")
    ann.ctl("ctl", "n b 4\nn p 1\ns 0 0 65536")
    ann.ctl("0/ctl", "name x\nresident")
    with refused("memory_bytes"):
        fill(lambda count: hoard(ann, count))
    assert server.stat("memory_bytes") <= 17 * MIB
    ann.ctl("ctl", "d 0")


def test_memory_that_a_run_holds_stays_charged(server):
    ann, runner = server.user("memory=8M"), Nine(server.path)
    load(ann.write, server.spirv["spin"], bytes(6 * MIB))
    runner.start(runner.open("1/ctl"), b"r main")
    until(lambda: ann.info()["running"] == "1")
    with refused("memory_bytes"):
        ann.ctl("ctl", "d 0\nn b 6M")
    assert ann.ctl("ctl", "stop 1\nn b 6M") == "0"


@pytest.mark.long
def test_a_vast_info_is_refused_before_it_is_made(server, tmp_path):
    def members(kind):
        return "".join(f"{kind} m{number};" for number in range(300))

    nest = "".join(f"struct S{depth + 1} {{ S{depth} {'x' * 200}; }};" for depth in range(40))
    source = f"struct A {{ {members('uint')} }}; struct S0 {{ {members('A')} }}; {nest}"
    source += "layout(binding = 1) buffer C { uint first; S40 deep; }; void main() { v[0] = first; }"
    ann = server.user("memory=1M")
    ann.write(f"{ann.ctl('ctl', 'n s')}/shader", compile_glsl(source, tmp_path))
    with refused("memory_bytes"):
        ann.read("0/info")
    assert int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{ann.info()['worker']}/status").read_text())[0]) < 400 << 10


def test_dead_windows_cost_their_holder_and_not_the_buffers_owner(server):
    ann = server.user("descriptors=4")
    server.owner.ctl("users", f"add bob socket={server.path}2 descriptors=10")
    bob, rounds = Nine(f"{server.path}2"), []

    def give_and_delete(count):
        bob.ctl("ctl", "n x 4 " + ann.ctl(f"{ann.ctl('ctl', 'n b 4')}/ctl", "resident bob"))
        rounds.append(ann.ctl("ctl", "d 0"))

    with pytest.raises(Refused, match="max_descriptors is 10"):
        fill(give_and_delete)
    assert len(rounds) == 10


def test_a_deleted_users_memory_comes_back_while_a_window_remembers_them(server):
    ann = server.user()
    most = int(ann.info()["max_memory_bytes"])
    load(ann.write, server.spirv["spin"], bytes(4))
    ann.ctl("0/ctl", f"size {most - MIB}")
    server.owner.ctl("users", f"add bob socket={server.path}2")
    bob = Nine(f"{server.path}2")
    bob.ctl("ctl", "n x 4 " + ann.ctl(f"{ann.ctl('ctl', 'n b 4')}/ctl", "resident bob"))
    ann.start(ann.open("1/ctl"), b"r main")
    until(lambda: server.stat("running") == 1)
    server.owner.ctl("users", "del ann")

    def gets_it():
        with contextlib.suppress(Refused):
            return bob.ctl("ctl", f"n b {most // 2}")

    until(gets_it)


@pytest.mark.long
def test_memory_covers_checking(server):
    ann = server.user("memory=8M", "check")
    load(ann.write, server.spirv["square"], bytes(8 * MIB))
    with refused("memory_bytes"):
        ann.ctl("1/ctl", "r main 524288")


def test_the_greedy_leave_some_for_the_next(server):
    ann = server.user()
    most = int(ann.info()["max_memory_bytes"])
    with refused("memory_bytes"):
        fill(lambda _: ann.ctl("ctl", f"n b {most // 50}"))
    server.owner.ctl("users", f"add bob socket={server.path}2")
    bob = Nine(f"{server.path}2")
    with pytest.raises(Refused, match="the server is short of memory_bytes"):
        fill(lambda _: bob.ctl("ctl", f"n b {most // 50}"))
    assert int(bob.info()["buffers"]) > 5
    assert Nine(server.path).ctl("ctl", "d 0") == ""


@pytest.mark.parametrize(
    ("limit", "action"),
    [
        ("objects", lambda ann, _: ann.ctl("ctl", "n s")),
        ("queues", lambda ann, _: ann.ctl("ctl", "n q")),
        ("files", lambda ann, _: ann.open("info", 0)),
        ("descriptors", lambda ann, _: ann.ctl("ctl", "n b 1 host")),
        ("mappings", lambda ann, _: ann.ctl("ctl", "n b 1M")),
        ("queue_packets", lambda ann, count: ann.ctl("ctl", f"n q {2**count}")),
        ("shader_bytes", lambda ann, count: ann.write(f"{ann.ctl('ctl', 'n s')}/shader", bytes(count + 1))),
    ],
)
def test_counts(server, limit, action):
    ann, done = server.user(f"{limit}=8"), []
    with refused(limit):
        fill(lambda count: done.append(action(ann, count)))
    assert len(done) == (4 if limit == "queue_packets" else 8)


def test_fids_and_connections_come_back(server):
    first = server.user("connections=2 fids=10")
    second = Nine(server.path)
    with refused("connections"):
        Nine(server.path)
    with refused("fids"):
        fill(lambda _: second.walk("info"))
    second.close()
    until(lambda: (server.stat("connections"), server.stat("fids")) == (1, 1))
    assert first.info() == Nine(server.path).info()


def test_requests(server):
    ann = server.user("requests=3")
    ann.ctl("ctl", "n b")
    for fid in [ann.open("0/ctl") for _ in range(5)]:
        ann.start(fid, b"wait 1")
    with refused("requests"):
        ann.receive()
    Nine(server.path).write("0/marker", b"1")
    assert [ann.receive() for _ in range(4)] == [struct.pack("<I", 6)] * 4


@pytest.mark.parametrize("device", ["cpu", "check"])
def test_run_time(server, device):
    ann = server.user("run_ms=200", device)
    load(ann.write, server.spirv["spin"], bytes(256))
    with refused("run_ms"):
        ann.ctl("1/ctl", "r main")
    surface = int(ann.ctl("0/ctl", "resident").split()[0], 16)
    kernarg, queue = ann.ctl("ctl", "n b 16 host\nn q").split()
    ann.write(f"{kernarg}/buffer", struct.pack("<2Q", surface, 4))
    words = [int(ann.ctl(*ask).split()[0], 16) for ask in (("1/ctl", "kernel main"), (f"{kernarg}/ctl", "resident"))]
    ann.write(f"{queue}/queue", struct.pack("<HH3H2x3I8xQQ16x", 0x1502, *[1] * 7, *words))
    until(lambda: "limit max_run_ms" in ann.info(f"{queue}/info").get("reason", ""))
    assert server.stat("device_seconds_total") >= 0.4


def test_log_size(server):
    ann = server.user("log=200")
    load(ann.write, server.spirv["chatter"], b"\7\0\0\0")
    ann.ctl("1/ctl", "r main 100")
    notice, *lines = ann.read("1/log").decode().splitlines()
    assert (notice, lines[-1]) == ("96 earlier lines were dropped", "printf: group 99 has 7.000000, 0.500000")


def test_nesting(server, tmp_path):
    ann = server.user()
    with refused("nesting"):
        load(ann.write, compile_glsl("void main() {" + "if (v[1] > 0u) " * 250 + "v[0] = 1u; }", tmp_path), bytes(8))


@pytest.mark.parametrize("device", ["cpu", "check", "vulkan"])
@pytest.mark.parametrize("limit", ["compile_ms=50", "compile_bytes=4M"])
def test_compiling(server, vast, limit, device):
    ann = server.user(limit, device)
    with refused(limit.split("=")[0]):
        load(ann.write, vast, bytes(4))
    assert "max_compile" in ann.read("1/log").decode()


def start_compile(server, vast):
    ann = server.user()
    ann.write(f"{ann.ctl('ctl', 'n s')}/shader", vast)
    ann.start(ann.open("0/ctl"), b"c")
    until(server.children)
    return ann


def test_a_crash_of_the_compiler_costs_one_error(server, vast):
    ann = start_compile(server, vast)
    os.kill(server.children()[0], signal.SIGABRT)
    with pytest.raises(Refused, match="the compiler crashed on this shader; it was ended by SIGABRT"):
        ann.receive()


def test_a_compile_ends_with_its_connection(server, vast):
    start_compile(server, vast).close()
    until(lambda: not server.children())


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_compile_ends_with_the_server(gpufs, spirv, vast, how):
    server = Server(gpufs, spirv)
    _ann = start_compile(server, vast)
    pid = server.children()[0]
    child = os.pidfd_open(pid)
    until(lambda: "LLVM" in Path(f"/proc/{pid}/maps").read_text())
    server.process.send_signal(how)
    assert select.select([child], [], [], PATIENCE)[0]
    os.close(child)


def test_a_compile_that_passes_the_server_s_ulimit_says_so(gpufs, spirv, vast):
    process = gpufs.spawn("prlimit", f"--data={48 * MIB}", gpufs.binary, "serve", "--device=cpu")
    assert any(b"listening on" in line for line in process.stderr)
    client = Nine(gpufs.socket)
    with pytest.raises(Refused, match="ulimit"):
        load(client.write, vast, NUMBERS)
    client.write(f"{client.ctl('ctl', 'n s')}/shader", spirv["square"])
    client.ctl("2/ctl", "b 0\nc\nr main")
    assert client.read("0/buffer") == SQUARES


def test_no_memory_is_ever_writable_and_executable(gpufs, spirv):
    trace = gpufs.folder / "trace"
    command = ["strace", "-f", "-o", trace, "-emmap,mprotect", gpufs.binary, "serve", "--device=cpu"]
    tracer = gpufs.spawn(*command)
    assert any(b"listening on" in line for line in tracer.stderr)
    try:
        load(Nine(gpufs.socket).write, spirv["square"], NUMBERS)
    finally:
        os.kill(int(Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text()), signal.SIGTERM)
    tracer.wait()
    assert re.search(r"mprotect\(.*PROT_READ\|PROT_EXEC\)", trace.read_text())
    assert "PROT_WRITE|PROT_EXEC" not in trace.read_text()


def test_a_buffer_of_5_gib_works_to_its_last_word(gpufs, tmp_path):
    gpufs.serve("--device=cpu", "--limit=memory=none")
    client, size = Nine(gpufs.socket), 5 << 30
    load(client.write, compile_glsl("void main() { v[v.length() - 1] += uint(v.length()); }", tmp_path), bytes(4))
    client.ctl("0/ctl", f"size {size}")
    client.write("0/buffer", struct.pack("<I", 7), size - 4)
    client.ctl("1/ctl", "r main")
    assert client.read("0/buffer", size - 8) == struct.pack("<2I", 0, 7 + size // 4)


def test_a_finding_does_not_hide_that_checking_was_cut_short(gpufs):
    address = gpufs.serve("--device", "check", "--threads", "1", "--limit", "memory=8M")[1]
    shader = gpufs.folder / "a.comp"
    shader.write_text(
        "#version 450\nlayout(local_size_x = 64) in; layout(binding = 0) buffer B { uint v[]; };\n"
        "void main() { v[gl_GlobalInvocationID.x - 1] += 1; }"
    )
    words = ["run", "--connect", address, shader, "-g", "16384", "-o", f"v={gpufs.folder}/out.bin:{4 * MIB}"]
    done = subprocess.run([gpufs.binary, *words], env=gpufs.env, capture_output=True, text=True, check=False)
    assert (done.returncode, "checking this run needs more memory" in done.stderr) == (1, True), done.stderr
