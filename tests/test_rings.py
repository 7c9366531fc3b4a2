"""Stages in separate processes, and third parties that join them: a shell, C programs and plain buffers."""

import itertools
import os
import re
import select
import signal
import socket
import struct
import subprocess

import numpy as np
import pytest
from harness import PATIENCE, ROOT, until
from nine import Nine
from streams import NEGATIVE, RANDOM, finish, negative, start, stream, take

GREY = ["--size=16x8", "--format=gray"]
RING_SH = ROOT / "examples/video/ring.sh"


@pytest.fixture
def served(gpufs):
    gpufs.server, _ = gpufs.serve("--device=cpu")
    return gpufs


def names(gpufs):
    return gpufs("ls", "named").decode().replace("/", "").split()


def chain(gpufs):
    """Three stages that have each passed one frame."""
    stages = [start(gpufs, *GREY, "-oring:a"), start(gpufs, NEGATIVE, "-iring:a", "-oring:b"), start(gpufs, "-iring:b")]
    stages[0].stdin.write(bytes(128))
    assert take(stages[2], 128) == b"\xff" * 128
    return stages


@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_stages_chain_by_name_in_any_order(served, order):
    clip = b"YUV4MPEG2 W16 H8 F50:1 It A4:3 Cmono\n" + b"".join(b"FRAME\n" + RANDOM.bytes(128) for _ in range(40))
    (served.folder / "clip").write_bytes(clip)
    flags = [
        [NEGATIVE, "-i", served.folder / "clip", "-oring:a"],
        [NEGATIVE, "-iring:a", "-oring:b", "--slots=2"],
        ["-iring:b"],
    ]
    stages = {}
    for index in order:
        stages[index] = start(served, *flags[index])
        if index == 0 and len(stages) < 3:
            until(lambda: "a" in names(served))
    outputs = [finish(stages[index]) for index in range(3)]
    assert outputs[2][0] == clip and all("40 frames, 0 dropped" in said for _, said in outputs)
    until(lambda: b"\nbuffers 0\n" in served("read", "info"))


def test_the_first_stage_starts_a_server(gpufs):
    frames = RANDOM.bytes(128 * 9)
    reader = start(gpufs, "-iring:a")
    try:
        stream(gpufs, *GREY, "-oring:a", stdin=frames)
        assert finish(reader)[0] == frames
    finally:
        with socket.socket(socket.AF_UNIX) as peer:
            peer.connect(str(gpufs.socket))
            server, _, _ = struct.unpack("3i", peer.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
        os.kill(server, signal.SIGTERM)


def test_a_chain_copies_no_frame(served):
    """The server holds the two rings' slots and no other frame, and the shader reaches them directly."""
    size = 4 << 20
    start(served, "-i/dev/zero", "--size=2048x2048", "--format=gray", "-oring:a")
    start(served, NEGATIVE, "-iring:a", "-oring:b")
    assert take(start(served, "-iring:b"), 9) == b"\xff" * 9
    assert int(re.findall(rb"buffer_bytes (\d+)", served("read", "info"))[-1]) < (2 * 4 + 1) * size
    windows = [served("read", f"{name.strip('/')}/info") for name in served("ls").decode().split() if name[0].isdigit()]
    assert sum(b"reach direct" in info for info in windows) >= 2 and not any(b"staged" in info for info in windows)


def test_a_stage_over_tcp_joins_as_another_user(gpufs):
    process, address = gpufs.serve("--device=cpu", "--no-auth", "--listen=127.0.0.1:0", "--listen", gpufs.socket)
    until(gpufs.socket.exists)
    user, frames = os.getuid(), RANDOM.bytes(128 * 20)
    middle = start(gpufs, NEGATIVE, "--connect", address, f"-iring:{user}/a", "-oring:b", f"--share={user}")
    last = start(gpufs, "-iring:none/b")
    stream(gpufs, *GREY, "-oring:a", "--share=none", stdin=frames)
    assert finish(last)[0] == negative(frames) and "20 frames" in finish(middle)[1]
    assert stream(gpufs, NEGATIVE, *GREY, "--connect", address, stdin=frames)[0] == negative(frames)
    assert process.poll() is None


def test_a_killed_writer_loses_no_frame_that_it_had_published(served):
    first, middle, last = chain(served)
    middle.send_signal(signal.SIGSTOP)
    frames = RANDOM.bytes(128 * 3)
    first.stdin.write(frames)
    until(lambda: served("read", "named/a/marker") == b"4\n")
    first.kill()
    until(lambda: "a" not in names(served))
    middle.send_signal(signal.SIGCONT)
    assert "ring a: the ring's writer has gone without ending its stream" in finish(middle, status=1)[1]
    output, said = finish(last, status=1)
    assert output == negative(frames) and "ring b: the ring's writer has gone" in said


@pytest.mark.parametrize("victim", [1, 2])
def test_a_killed_stage_ends_the_others_while_they_are_idle(served, victim):
    stages = chain(served)
    stages[victim].kill()
    for index, stage in enumerate(stages):
        if index != victim:
            assert stage.wait(PATIENCE) == 1
            assert f"ring's {'reader' if index < victim else 'writer'} has gone".encode() in stage.stderr.read()


def test_a_killed_reader_frees_a_writer_that_waits_for_a_slot(served):
    writer, reader = start(served, NEGATIVE, *GREY, "-i/dev/zero", "-oring:a"), start(served, "-iring:a")
    take(reader, 128)
    reader.kill()
    assert "ring a: the ring's reader has gone" in finish(writer, status=1)[1]


def test_a_killed_server_ends_every_stage(served):
    stages = chain(served)
    served.server.kill()
    for stage in stages:
        assert stage.wait(PATIENCE) == 1 and b"server" in stage.stderr.read()


def test_ctrl_c_at_the_source_ends_the_chain_in_order(served):
    first, middle, last = chain(served)
    first.stdin.write(frames := RANDOM.bytes(128 * 30))
    until(lambda: served("read", "named/a/marker") == b"31\n")
    first.send_signal(signal.SIGINT)
    assert first.wait(PATIENCE) == 130
    assert "31 frames" in finish(middle)[1] and finish(last)[0] == negative(frames)


def test_ctrl_c_at_every_stage_of_a_busy_chain_leaves_whole_frames(served):
    first = start(served, *GREY, "-i/dev/zero", "-oring:a")
    middle, last = start(served, NEGATIVE, "-iring:a", "-oring:b"), start(served, "-iring:b")
    take(last, 128)
    # So that all have it before any goes on, as from a terminal.
    for number, stage in itertools.product([signal.SIGSTOP, signal.SIGINT, signal.SIGCONT], [first, middle, last]):
        stage.send_signal(number)
    output, said = finish(last, status=130)
    assert output == b"\xff" * len(output) and f" {1 + len(output) / 128:.0f} frames" in said and len(output) % 128 == 0
    assert all("interrupted" in finish(stage, status=130)[1] for stage in [first, middle])


def test_a_chain_can_be_restarted_at_once(served):
    stages = chain(served)
    for _ in range(3):
        for stage in stages:
            stage.kill()
        stages = chain(served)


def test_a_ring_has_one_writer_and_one_reader(served):
    chain(served)
    reader, writer, waiting = (start(served, *GREY, flag) for flag in ["-iring:b", "-oring:a", "-iring:later"])
    assert "the name 'a' belongs to" in finish(writer, status=1)[1]
    assert "ring b: the ring has another reader" in finish(reader, status=1)[1]
    assert waiting.stderr.readline() == b"gpufs: waiting for ring later\n"
    waiting.send_signal(signal.SIGTERM)
    assert "interrupted" in finish(waiting, status=130)[1]


def test_drops_are_counted_down_the_chain(served):
    writer, reader = start(served, *GREY, "-oring:a", "--drop", "--slots=2"), start(served, "-iring:a")
    frames = np.arange(12, dtype="u1").repeat(128).reshape(12, -1)
    writer.stdin.write(frames[0].tobytes())
    take(reader, 128)
    ids = [name.strip("/") for name in served("ls").decode().split() if name[0].isdigit()]
    slots = next(n for n in ids if re.search(rb"size 12288\n(.*\n)*window no", served("read", f"{n}/info")))
    until(lambda: served("read", f"{slots}/marker") == b"1\n")
    reader.send_signal(signal.SIGSTOP)
    os.waitpid(reader.pid, os.WUNTRACED)
    writer.stdin.write(frames[1:11].tobytes())
    while not (line := writer.stderr.readline()).startswith(b"gpufs: 3 frames, 8 dropped"):
        assert line
    reader.send_signal(signal.SIGCONT)
    until(lambda: served("read", f"{slots}/marker") == b"3\n")
    finish(writer, frames[11].tobytes())
    output, said = finish(reader)
    assert output == frames[[1, 2, 11]].tobytes() and "4 frames, 8 dropped (8 upstream)" in said


def test_a_shell_writes_and_reads_rings(served):
    _, mount = served.mount("mount", "--connect", served.socket)
    files = [served.folder / f"frame{number}" for number in range(5)]
    for file in files:
        file.write_bytes(RANDOM.bytes(90 * 50))
    writer = served.spawn(RING_SH, mount, "write", "a", 90, 50, *files)
    reader = served.spawn(RING_SH, mount, "read", "b")
    stream(served, NEGATIVE, "-iring:a", "-oring:b")
    assert finish(reader, None)[0] == negative(b"".join(map(type(mount).read_bytes, files)))
    finish(writer, None)


def offer(gpufs, text, name="a"):
    number = gpufs("ctl", "ctl", "n b 4096 host").decode().strip()
    gpufs("write", f"{number}/buffer", stdin=text.encode())
    address = gpufs("ctl", number, "resident").decode().split()
    gpufs("ctl", number, f"name {name}")
    return number, ",".join(["4096", *address])


def test_nothing_in_a_description_is_trusted(served):
    good = "gpufs-ring 1\nslots 2\nframe_bytes 128\nformat gray\nwidth 16\nheight 8\n"
    for old, new, words in [
        ("gpufs-ring", "hello", "not a ring of frames"),
        ("ring 1", "ring 2", 'of version "2"'),
        ("slots 2", "slots 0", "1 to 64 slots"),
        ("slots 2", "slots -1", 'slots cannot be "-1"'),
        ("128", "18446744073709551615", "1 to 4294967296 bytes"),
        ("128", "127", "have 127 bytes, and 16x8 gray needs 128"),
        ("gray", "\x1b[2J", "pixel format's name"),
        ("width 16\n", "", "has no width"),
        ("height 8", "height 8\nstride 15", "stride of 15 is too short"),
        ("height 8", "height 8\nstride 4294967295", "more than"),
    ]:
        number, address = offer(served, good.replace(old, new))
        assert words in stream(served, f"-iring:{address}", status=1)[1]
        served("ctl", "ctl", f"d {number}")
    # A writer that never accepted this reader, and whose marker says anything at all.
    number, _ = offer(served, "\ufeff" + good.replace("\n", "\r\n"))
    served("write", f"{number}/marker", stdin=b"77")
    assert "another reader" in stream(served, "-iring:a", status=1)[1]


def test_a_readers_address_is_checked(served):
    small = served("ctl", "ctl", "n b 4096 host").decode().strip()
    address = b"4096 " + served("ctl", small, "resident")
    for request, words in [(b"soon\n", "not of the form"), (address, "has 4096 bytes, and the ring needs 20480")]:
        writer = start(served, *GREY, "-i/dev/zero", "-oring:a")
        until(lambda: "a" in names(served))
        served("write", "named/a/buffer", stdin=served("read", "named/a/buffer")[:1024] + request)
        assert words in finish(writer, status=1)[1]
        # The server hears a moment later that the writer has gone, and the next round must not find this ring.
        until(lambda: "a" not in names(served))


def plain_buffer(gpufs, name, size):
    number = gpufs("ctl", "ctl", f"n b {size}").decode().strip()
    gpufs("ctl", number, "resident")
    gpufs("ctl", number, f"name {name}")
    return number


def test_plain_buffers_with_credits_lose_nothing(served):
    surface, _ = plain_buffer(served, "frame", 200), plain_buffer(served, "read", 8)
    reader, frames = start(served, NEGATIVE, *GREY, "-ibus:frame+read"), RANDOM.bytes(128 * 50)
    stream(served, *GREY, "-obus:frame+read", stdin=frames)
    assert take(reader, len(frames)) == negative(frames) and served("read", "named/frame/marker") == b"50\n"
    served("ctl", "ctl", f"d {surface}")
    assert "buffer frame has left the bus" in finish(reader)[1]
    assert "has 8 bytes, and 16x8 gray needs 128" in stream(served, *GREY, "-ibus:read", status=1)[1]


def test_a_plain_buffer_gives_a_frame_at_each_marker(served):
    plain_buffer(served, "frame", 128)
    reader = start(served, *GREY, "-ibus:frame", "-n3")
    for marker in [b"7", b"8", b"11"]:
        served("write", "named/frame/buffer", stdin=(frame := RANDOM.bytes(128)))
        served("write", "named/frame/marker", stdin=marker)
        assert take(reader, 128) == frame
    assert "3 frames, 2 dropped (2 upstream)" in finish(reader)[1]


def test_a_frame_from_a_plain_buffer_is_whole_or_counted(served):
    size, count, flags = 512 * 512, 150, ["--size=512x512", "--format=gray"]
    plain_buffer(served, "frame", size)
    path = served.folder / "taken.raw"
    reader, writer = start(served, *flags, "-ibus:frame", "-o", path), start(served, *flags, "-obus:frame")

    def send(values):
        for value in values:
            writer.stdin.write(bytes([value]) * size)
        until(lambda: path.exists() and path.read_bytes().endswith(bytes([value]) * size))

    send([1])
    send(range(2, count + 1))
    assert served("read", "named/frame/marker") == b"%d\n" % count
    finish(writer)
    reader.send_signal(signal.SIGINT)
    said = finish(reader, status=130)[1]
    frames = np.fromfile(path, np.uint8).reshape(-1, size)
    assert (frames == frames[:, :1]).all() and (np.diff(frames[:, 0].astype(int)) > 0).all()
    assert f" {len(frames)} frames, {count - len(frames)} dropped" in said


def test_a_frame_is_dropped_once_its_writer_has_begun_the_next(served):
    frame = plain_buffer(served, "frame", 128)
    marker = int(served("ctl", frame, "resident").split()[1], 16)
    begun = plain_buffer(served, f"stream.begun.{marker:x}", 8)
    reader = start(served, *GREY, "-ibus:frame", "-n2")
    for count, started in [(1, 1), (2, 3), (3, 3)]:
        served("write", f"{begun}/buffer", stdin=started.to_bytes(8, "little"))
        served("write", f"{frame}/buffer", stdin=bytes([count]) * 128)
        served("write", f"{frame}/marker", stdin=b"%d" % count)
        if started == count:
            assert take(reader, 128) == bytes([count]) * 128
        else:
            assert not select.select([reader.stdout], [], [], 0.3)[0]
    assert "2 frames, 1 dropped (1 upstream)" in finish(reader)[1]


def test_a_frame_is_dropped_if_any_writer_changes_it_between_two_readings(served):
    frame, writer = plain_buffer(served, "frame", 128), Nine(served.socket)
    reader = start(served, *GREY, "-ibus:frame")

    def is_dropped(count):
        writer.write(f"{frame}/marker", b"%d" % count)
        for turn in range(2000):
            writer.write(f"{frame}/buffer", turn.to_bytes(4) * 32)
            if select.select([reader.stdout], [], [], 0.0002)[0]:
                return not take(reader, 128)
        return True

    writer.write(f"{frame}/marker", b"1")
    assert take(reader, 128) == bytes(128)
    # This writer may be kept from its core for as long as the two readings take.
    assert any(map(is_dropped, range(2, 100)))
    writer.close()


@pytest.fixture(scope="module")
def programs(binary, tmp_path_factory):
    folder, flags = tmp_path_factory.mktemp("video"), ["-std=c99", "-Wall", "-Wextra", "-Werror", f"-I{ROOT}/include"]
    for source in [*ROOT.glob("examples/video/*.c"), ROOT / "tests/c/frames.c"]:
        libraries = [f"-L{binary.parent}", "-lgpufs", f"-Wl,-rpath,{binary.parent}"]
        subprocess.run(["cc", *flags, source, "-o", folder / source.stem, *libraries], check=True)
    return folder


@pytest.mark.parametrize("way", ["unix", "tcp"])
def test_the_c_library(gpufs, programs, way):
    gpufs.env["GPUFS"] = gpufs.serve("--device=cpu", *["--no-auth", "--listen=127.0.0.1:0"] * (way == "tcp"))[1]
    finish(gpufs.spawn(programs / "frames"), None)

    camera, meter = gpufs.spawn(programs / "camera", "live", 8), gpufs.spawn(programs / "meter", "clean")
    stream(gpufs, NEGATIVE, "-iring:live", "-oring:clean")
    finish(camera, None)
    x, y = np.meshgrid(range(360), range(240))
    lines = [f"{n} {n / 60:.3f} {(~((x + n) ^ y) & 255).sum()}" for n in range(8)]
    assert finish(meter, None)[0].decode().splitlines() == ["360x240 gray", *lines]


@pytest.mark.parametrize("shader", ["", "pixels", "stride"])
def test_padded_rows(served, programs, shader):
    (served.folder / "stride").write_text("""struct P { width: u32, stride: u32 }
        var<immediate> p: P;
        @group(0) @binding(0) var<storage> a: array<u32>;
        @group(0) @binding(1) var<storage, read_write> b: array<u32>;
        @compute @workgroup_size(1) fn main(@builtin(global_invocation_id) id: vec3u) {
            b[id.x] = a[id.x / (p.width / 4) * (p.stride / 4) + id.x % (p.width / 4)];
        }""")
    flags = {"": [], "pixels": [ROOT / "examples/video/waves.wgsl", "-sdepth=0"], "stride": [served.folder / "stride"]}
    served.spawn(programs / "camera", "live", 3)
    x, y = np.meshgrid(range(360), range(240))
    assert (
        stream(served, *flags[shader], "-iring:live")[0]
        == np.array([(x + n) ^ y for n in range(3)]).astype("u1").tobytes()
    )
