"""`gpufs stream` between pipes and files: real ffmpeg on both sides, and references from ffmpeg and NumPy."""

import re
import signal
import subprocess

import numpy as np
import pytest
from harness import PATIENCE, ROOT
from streams import NEGATIVE, RANDOM, ffmpeg, finish, negative, start, stream, take

WAVES = ROOT / "examples/video/waves.wgsl"
GREY = ["--size=16x8", "--format=gray"]
Y4M = ["yuv420p", "yuv422p", "yuv444p", "yuv411p", "yuvj420p", "yuva444p", "gray", "gray16le", "yuv420p10le"]
RAW = ["uyvy422", "nv21", "p010le", "rgb24", "bgra", "0rgb", "gbrp", "rgb48le"]
# Smooth, so that it matters little how chroma is resampled.
SMOOTH = "nullsrc=s=72x38:r=30,format=gbrp,geq=r='40+2*X+9*N':g='200-X-2*Y':b='60+3*Y'"
EXACT = ["-sws_flags", "accurate_rnd+full_chroma_int+area"]


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """Three frames in each format, from one run of ffmpeg."""
    folder, outputs = tmp_path_factory.mktemp("clips"), []
    for name, kind in [*((name, "yuv4mpegpipe") for name in Y4M), *((name, "rawvideo") for name in Y4M + RAW)]:
        outputs += ["-frames:v", 3, *EXACT, "-pix_fmt", name, "-strict", -1, "-f", kind, folder / f"{name}.{kind}"]
    ffmpeg("-f", "lavfi", "-i", SMOOTH, *outputs)
    return lambda name, kind="rawvideo": (folder / f"{name}.{kind}").read_bytes()


def distance(got, wanted, name="rgb24"):
    """In levels of 255."""
    kind, scale = ("<u2", 4 if name.endswith("p10le") else 257) if name.endswith("le") else ("u1", 1)
    got, wanted = (np.frombuffer(data, kind).astype(int) for data in (got, wanted))
    return abs(got - wanted).max() / scale


@pytest.mark.parametrize("shader", ["negative", "edges"])
def test_ffmpeg_feeds_it_and_reads_it(gpufs, shader):
    source = "-f lavfi -i testsrc2=s=322x182:r=25 -frames:v 12 -pix_fmt yuv420p"
    path = NEGATIVE if shader == "negative" else ROOT / "examples/edges.comp"
    script = f'ffmpeg -v error {source} -f yuv4mpegpipe - | "$0" stream "$1" | ffmpeg -v error -i - -f rawvideo -'
    command = ["bash", "-o", "pipefail", "-c", script, gpufs.binary, path]
    done = subprocess.run(command, env=gpufs.env, stdin=subprocess.DEVNULL, capture_output=True, timeout=PATIENCE)
    assert done.returncode == 0, done.stderr
    assert re.search(
        rb"gpufs: 12 frames, 0 dropped, [\d.]+ a second, latency [\d.]+ ms, at most [\d.]+\n$", done.stderr
    )
    assert not gpufs.socket.exists()
    frames = ffmpeg(*source.split(), "-f", "rawvideo", "-")
    if shader == "negative":
        assert done.stdout == negative(frames)
        return
    frames, got = (np.frombuffer(data, "u1").reshape(12, -1).astype(float) for data in (frames, done.stdout))
    y = (frames[:, : 322 * 182].reshape(12, 182, 322) - 16) / 219
    u, v = ((frames[:, 322 * 182 :].reshape(12, 2, 91, 161).repeat(2, 2).repeat(2, 3) - 128) / 224).swapaxes(0, 1)
    rgb = np.stack([y + 1.402 * v, y - 0.344136 * u - 0.714136 * v, y + 1.772 * u], -1)
    near = np.lib.stride_tricks.sliding_window_view(
        np.pad(rgb, [(0, 0), (1, 1), (1, 1), (0, 0)], "edge"), (3, 3), (1, 2)
    )
    sobel = np.outer([1, 2, 1], [-1, 0, 1])
    edges = 0.75 * np.hypot(np.tensordot(near, sobel), np.tensordot(near, sobel.T))
    # What lies beyond 1 is kept as far as the levels have room for it.
    least, most = (16 + 219 * colours @ [0.299, 0.587, 0.114] for colours in (edges.clip(0, 1), edges))
    luma = got[:, : 322 * 182].reshape(y.shape)
    assert (luma > least - 0.51).all() and (luma < most + 0.51).all()


@pytest.mark.parametrize("name", Y4M)
def test_every_y4m_colour_space_keeps_its_header_and_its_bytes(gpufs, clips, name):
    clip, frames = clips(name, "yuv4mpegpipe"), np.frombuffer(negative(clips(name)), "u1").reshape(3, -1)
    expected = clip[: clip.index(b"FRAME")] + b"".join(b"FRAME\n" + frame.tobytes() for frame in frames)
    assert stream(gpufs, NEGATIVE, stdin=clip)[0] == expected


@pytest.mark.parametrize("name", ["yuv420p", "yuv411p", "yuvj420p", "yuva444p", "yuv420p10le", *RAW])
@pytest.mark.long
def test_formats_convert_as_ffmpeg_has_them(gpufs, clips, name):
    def convert(source, target):
        return stream(gpufs, "--size=72x38", "--format", source, "--out-format", target, stdin=clips(source))[0]

    other = "gbrp" if name == "rgb24" else "rgb24"
    assert distance(convert(name, other), clips(other)) <= (6 if "411" in name else 4)
    assert distance(convert(other, name), clips(name), name) <= (2.5 if "411" in name else 2)


def test_ffplay_plays_it(gpufs):
    source = "ffmpeg -v error -f lavfi -i testsrc=s=64x48:r=50 -frames:v 5 -pix_fmt yuv420p -f yuv4mpegpipe -"
    command = ["bash", "-o", "pipefail", "-c", f'{source} | "$0" stream "$1" | ffplay -autoexit -vf showinfo -']
    env = {**gpufs.env, "SDL_VIDEODRIVER": "dummy", "SDL_AUDIODRIVER": "dummy"}
    done = subprocess.run([*command, gpufs.binary, WAVES], env=env, input=b"", capture_output=True, timeout=PATIENCE)
    assert done.returncode == 0 and b"fmt:yuv420p sar:1/1 s:64x48" in done.stderr, done.stderr


@pytest.mark.parametrize("folder", ["examples/video", "bench/kernels"])
def test_uyvy_to_rgba(gpufs, folder):
    frames = RANDOM.integers(0, 256, (3 * 50 * 35, 4), "u1")
    flags = ["--size=70x50", "--format=uyvy422", "--out-format=rgba"]
    output, _ = stream(gpufs, ROOT / folder / "uyvy_to_rgba.comp", *flags, stdin=frames.tobytes())
    y, u, v = (frames[:, 1::2] - 16.0) * 255 / 219, frames[:, :1] - 128.0, frames[:, 2:3] - 128.0
    rgba = np.stack([y + 1.792741 * v, y - 0.213249 * u - 0.532909 * v, y + 2.112402 * u, 0 * y + 255], -1)
    assert abs(np.frombuffer(output, "u1") - rgba.clip(0, 255).ravel()).max() < 0.501


@pytest.mark.parametrize("name", ["yuv420p", "yuv410p", "yuyv422", "rgb24", "nv12", "ya8"])
@pytest.mark.long
def test_sizes_that_are_no_multiple_of_anything_survive_conversion(gpufs, name):
    # Greys, so that chroma is the same everywhere.
    grey = RANDOM.integers(0, 256, (2, 7, 13), "u1").tobytes()
    frames, _ = stream(gpufs, "--size=13x7", "--format=gray", "--out-format", name, stdin=grey)
    raw = ["-f", "rawvideo", "-pix_fmt"]
    assert distance(ffmpeg(*raw, name, "-s", "13x7", "-i", "-", *EXACT, *raw, "gray", "-", stdin=frames), grey) <= 1
    assert distance(stream(gpufs, "--size=13x7", "--format", name, "--out-format=gray", stdin=frames)[0], grey) <= 1


def test_range_and_matrix(gpufs):
    def rgb(tags, *flags):
        clip = b"YUV4MPEG2 W1 H1 %s\nFRAME\n" % tags + bytes([63, 102, 240])[: 1 if b"mono" in tags else 3]
        return list(stream(gpufs, "--out-format=rgb24", *flags, stdin=clip)[0])

    assert rgb(b"C444", "--matrix=bt709") == [255, 1, 0]
    assert rgb(b"C444 XCOLORRANGE=FULL") == [220, 0, 17]
    assert (rgb(b"Cmono"), rgb(b"Cmono XCOLORRANGE=LIMITED")) == ([63] * 3, [55] * 3)


def test_the_output_may_differ_in_size_and_format(gpufs, clips):
    flags = ["--set=depth=0", "--out-size=36x19", "--out-format=yuv444p"]
    output, _ = stream(gpufs, WAVES, *flags, stdin=clips("yuv420p", "yuv4mpegpipe"))
    assert output.startswith(b"YUV4MPEG2 W36 H19 F30:1 ") and b" C444" in output[:99] and b"420" not in output[:70]
    expected = np.frombuffer(clips("rgb24"), "u1").reshape(3, 38, 72, 3)[:, 1::2, 1::2]
    assert (
        distance(
            ffmpeg("-i", "-", *EXACT, "-pix_fmt", "rgb24", "-f", "rawvideo", "-", stdin=output), expected.tobytes()
        )
        <= 5
    )


def test_odd_sizes_and_files(gpufs):
    source, named, raw = (gpufs.folder / name for name in ["in.y4m", "out.y4m", "out.yuv"])
    ffmpeg("-f", "lavfi", "-i", "testsrc=s=33x17", "-frames:v", 9, "-pix_fmt", "yuv420p", source)
    frames = ffmpeg("-i", source, "-f", "rawvideo", "-")
    stream(gpufs, NEGATIVE, "-i", source, "-o", raw, "--slots=1")
    assert raw.read_bytes() == negative(frames)
    stream(gpufs, NEGATIVE, "-i", raw, "--size=33x17", "--format=yuv420p", "--rate=29.97", "-o", named, "-n4")
    assert named.read_bytes().startswith(b"YUV4MPEG2 W33 H17 F2997:100 Ip C420jpeg\nFRAME\n")
    assert ffmpeg("-i", named, "-f", "rawvideo", "-") == frames[: len(frames) // 9 * 4]
    assert "is the input" in stream(gpufs, "-i", source, "-o", source, status=2)[1] and source.stat().st_size


SHADERS = {
    "a.comp": """#version 450
        layout(local_size_x = 4) in;
        layout(constant_id = 0) const int BIAS = 0;
        layout(push_constant) uniform P { uint width, height, frame; float time, gain; };
        layout(binding = 0) buffer Frame { int v[]; };
        void main() { v[gl_GlobalInvocationID.x] += int(width * height + 1000 * frame + uint(time * gain)) + BIAS; }""",
    "a.wgsl": """override BIAS = 0;
        struct P { width: u32, height: u32, frame: u32, time: f32, gain: f32 }
        @group(0) @binding(2) var<uniform> p: P;
        @group(0) @binding(0) var<storage, read_write> made: array<i32>;
        @group(1) @binding(0) var<storage> given: array<i32>;
        @compute @workgroup_size(4) fn main(@builtin(global_invocation_id) id: vec3u) {
            made[id.x] = given[id.x] + i32(p.width * p.height + 1000 * p.frame + u32(p.time * p.gain)) + BIAS;
        }""",
    "a.hlsl": """cbuffer P : register(b0) { uint width, height, frame; float time, gain; int BIAS; };
        StructuredBuffer<int> given : register(t0);
        RWStructuredBuffer<int> made : register(u0);
        [numthreads(4, 1, 1)] void main(uint3 id : SV_DispatchThreadID) {
            made[id.x] = given[id.x] + int(width * height + 1000 * frame + uint(time * gain)) + BIAS;
        }""",
}


@pytest.mark.parametrize("name", [*SHADERS, "a.spv", "a.spvasm"])
def test_every_language_gets_the_size_the_number_and_the_time(gpufs, name):
    for file, text in SHADERS.items():
        (gpufs.folder / file).write_text(text)
    if name.startswith("a.spv"):
        subprocess.run(["glslangValidator", "--quiet", "-V", "-o", "a.spv", "a.comp"], cwd=gpufs.folder, check=True)
        gpufs("dis", gpufs.folder / "a.spv", "-o", gpufs.folder / "a.spvasm")
    frames = RANDOM.integers(0, 1 << 20, (6, 32), "i4")
    flags = [*GREY, "--rate=4", "--set=gain=40", "--set=BIAS=-3"]
    output, _ = stream(gpufs, gpufs.folder / name, *flags, stdin=frames.tobytes())
    assert output == (frames + 128 - 3 + 1010 * np.arange(6, dtype="i4")[:, None]).tobytes()


@pytest.mark.parametrize("device", ["cpu", "vulkan", "check"])
def test_other_buffers_come_from_files_and_last_from_frame_to_frame(gpufs, device):
    (gpufs.folder / "sum.comp").write_text("""#version 450
        layout(local_size_x = 1) in;
        layout(binding = 0) readonly buffer Table { float table[]; };
        layout(binding = 1) readonly buffer A { float a[]; };
        layout(binding = 2) writeonly buffer B { float b[]; };
        layout(binding = 3) buffer Sums { float sums[128]; };
        void main() { uint i = gl_GlobalInvocationID.x; b[i] = sums[i] += a[i] * table[1]; }""")
    np.save(gpufs.folder / "table.npy", np.array([0, 2], "f4"))
    frames, flags = RANDOM.integers(0, 20, (5, 128), "u1"), [gpufs.folder / "sum.comp", *GREY, "--device", device]
    output, _ = stream(gpufs, *flags, f"--bind=table={gpufs.folder}/table.npy", stdin=frames.tobytes())
    assert output == (2 * frames).cumsum(0, "u1").tobytes()
    assert "add --bind A=FILE" in stream(gpufs, *flags, status=2)[1]


@pytest.mark.parametrize("cut", [1, 128, 130])
def test_a_short_last_frame_costs_no_whole_one(gpufs, cut):
    frames = [RANDOM.bytes(128) for _ in range(8)]

    def clip(frames):
        return b"YUV4MPEG2 W16 H8 F25:1 Cmono\n" + b"".join(b"FRAME\n" + frame for frame in frames)

    output, said = stream(gpufs, NEGATIVE, stdin=clip(frames)[:-cut], status=1)
    assert output == clip(map(negative, frames[:7])) and "the last frame is short" in said and "7 frames" in said
    if cut == 1:
        output, said = stream(gpufs, *GREY, stdin=b"".join(frames)[:-1], status=1)
        assert output == b"".join(frames[:7]) and "it has 127 of its 128 bytes" in said


@pytest.mark.parametrize("source", ["/dev/zero", "-"])
def test_a_closed_pipe_ends_it_whether_or_not_frames_come(gpufs, source):
    stage = start(gpufs, NEGATIVE, *GREY, "-i", source)
    stage.stdin.write(bytes(128))
    assert take(stage, 128) == b"\xff" * 128
    stage.stdout.close()
    assert stage.wait(PATIENCE) == 0 and b"standard output was closed by its reader" in stage.stderr.read()


def test_it_reports_as_it_goes_and_ctrl_c_loses_no_whole_frame(gpufs):
    stage, frames = start(gpufs, NEGATIVE, *GREY), RANDOM.bytes(128 * 3 + 5)
    stage.stdin.write(frames)
    while not (line := stage.stderr.readline()).startswith(b"gpufs: 3 frames, 0 dropped"):
        assert line
    stage.send_signal(signal.SIGINT)
    assert stage.wait(PATIENCE) == 130 and b"gpufs: interrupted\ngpufs: 3 frames" in stage.stderr.read()
    assert stage.stdout.read() == negative(frames[:-5])


@pytest.mark.parametrize("drops", [False, True])
def test_a_full_ring_blocks_or_drops(gpufs, drops):
    size = 1 << 20
    source = gpufs.folder / "frames"
    source.write_bytes(np.arange(30, dtype="u1").repeat(size).tobytes())
    stage = start(gpufs, "-i", source, "--size=1024x1024", "--format=gray", "--slots=2", *["--drop"] * drops)
    # Nothing is read from it until it has reported, or in any case for a second.
    assert re.match(rb"gpufs: [01] frames?, ", stage.stderr.readline())
    output, said = finish(stage)
    frames = np.frombuffer(output, "u1").reshape(-1, size)
    assert (frames == frames[:, :1]).all() and (np.diff(frames[:, 0].astype(int)) > 0).all()
    assert f"{len(frames)} frames, {30 - len(frames)} dropped" in said and (len(frames) < 30) == drops


@pytest.mark.parametrize(
    ("flags", "stdin", "status", "words"),
    [
        ([], b"", 1, "the input is empty"),
        ([], b"\0\0\0\x20ftypisom", 2, "not Y4M, so it needs --size WxH and --format NAME"),
        ([], b"YUV4MPEG2 W16 H8", 1, "header does not end"),
        ([], b"YUV4MPEG2 W16\n", 1, "has no H"),
        ([], b"YUV4MPEG2 W0 H8\n", 1, "1 to 32768 pixels"),
        ([], b"YUV4MPEG2 W4294967295 H4294967295\n", 1, "1 to 32768 pixels"),
        ([], b"YUV4MPEG2 W32768 H32768\n", 1, "more than 1073741824 bytes"),
        ([], b"YUV4MPEG2 W2 H2 C999\n", 1, 'colour space "999"'),
        ([], b"YUV4MPEG2 W1 H1 Cmono\r\nFRAME Ip\r\nxFRAMES\nx", 1, "frame 1 does not start with FRAME"),
        (GREY, b"YUV4MPEG2 W2 H2\n", 2, "the input says that it is 2x2 yuv420p"),
        (["--format=yuv421p"], b"", 2, "is not one of"),
        ([*GREY, "--out-format=rgba", "--y4m"], b"", 2, "Y4M cannot hold rgba"),
        ([*GREY, "--out-format=bayer_rggb8"], b"", 2, "cannot be converted"),
        ([*GREY, "-o/dev/full"], bytes(128), 1, "No space left"),
        (["-i/no/such"], b"", 1, "cannot read /no/such"),
        (["-iring:a", "-oring:a"], b"", 2, "the same ring"),
        ([ROOT / "README.md"], b"", 3, "README.md"),
        ([NEGATIVE, "--set=speed=1"], b"", 2, "uses nothing of that name"),
    ],
)
def test_bad_input_is_named(gpufs, flags, stdin, status, words):
    assert words in stream(gpufs, *flags, stdin=stdin, status=status)[1]


def test_check_finds_a_filters_bug(gpufs):
    (gpufs.folder / "race.wgsl").write_text("""@group(0) @binding(0) var<storage, read_write> v: array<u32>;
        @compute @workgroup_size(32) fn main(@builtin(global_invocation_id) id: vec3u) { v[0] = id.x; }""")
    output, said = stream(gpufs, gpufs.folder / "race.wgsl", *GREY, "--device=check", stdin=bytes(128), status=6)
    assert "race" in said and not output
