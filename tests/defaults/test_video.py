"""`stream` changes only what the shader changes, has ffmpeg's idea of colours and fields, and shows no older frame."""

import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from command import PATIENCE, every_device

pytestmark = pytest.mark.long

FORMATS = [
    *["gray", "gray10le", "gray16le", "ya8", "gbrp", "gbrp12le", "gbrap", "gbrap16le"],
    *["yuv410p", "yuv411p", "yuv420p", "yuv422p", "yuv440p", "yuv444p", "yuvj420p", "yuvj444p", "yuva420p"],
    *["yuv420p9le", "yuv420p10le", "yuv422p12le", "yuv444p14le", "yuv420p16le", "yuva422p10le", "yuva444p16le"],
    *["nv12", "nv21", "nv16", "nv24", "p010le", "p016le", "uyvy422", "yuyv422", "yvyu422"],
    *["rgb24", "bgr24", "rgba", "abgr", "rgb0", "0bgr", "rgb48le", "bgra64le", "grayf32le"],
]
EXACT = "flags=accurate_rnd+full_chroma_int+full_chroma_inp+neighbor"
both_devices = pytest.mark.parametrize("device", ["cpu", "vulkan"])


@pytest.fixture
def random():
    return np.random.default_rng(6)


def ffmpeg(words, stdin=b""):
    command = ["ffmpeg", "-v", "error", *shlex.split(words)]
    return subprocess.run(command, input=stdin, capture_output=True, check=True, timeout=PATIENCE).stdout


def converted(frames, size, pixels, filters, target):
    return ffmpeg(f"-f rawvideo -s {size} -pix_fmt {pixels} -i - -vf {filters} -pix_fmt {target} -f rawvideo -", frames)


def bars(size, pixels="yuv420p"):
    return ffmpeg(f"-f lavfi -i smptehdbars=s={size} -frames:v 1 -pix_fmt {pixels} -f rawvideo -")


def shader(element="vec4", body="result[i] = source[i];", result=None):
    """Its file's name. One invocation has each element of the result."""
    Path("filter.comp").write_text(f"""#version 450
        layout(local_size_x = 64) in;
        layout(push_constant) uniform P {{ uint width, frame; }};
        layout(binding = 0) readonly buffer S {{ {element} source[]; }};
        layout(binding = 1) buffer R {{ {result or element} result[]; }};
        void main() {{ uint i = gl_GlobalInvocationID.x; if (i < result.length()) {{ {body} }} }}""")
    return "filter.comp"


def in_place(element):
    Path("place.wgsl").write_text(f"""@group(0) @binding(0) var<storage, read_write> v: array<{element}>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {{
            if id.x < arrayLength(&v) {{ v[id.x] *= {element}(1); }}
        }}""")
    return "place.wgsl"


def stream(gpufs, words, frames, device="cpu"):
    done = gpufs(f"stream -q --device {device} {words}", frames)
    assert done.returncode == 0, done.stderr
    return done.stdout


def chain(gpufs, stages, frames):
    """Stages of their own processes, with a ring from each to the next."""
    gpufs.serve()
    *earlier, last = [
        f"stream -q --connect ./s {words} -i {f'ring:{at}a' if at else 'in'} -o ring:{at + 1}a"
        for at, words in enumerate(stages)
    ]
    Path("in").write_bytes(frames)
    for words in earlier:
        gpufs.start(words, lambda: True)
    done = gpufs(last.rpartition(" -o ")[0])
    assert done.returncode == 0, done.stderr
    return done.stdout


def distance(got, wanted):
    assert len(got) == len(wanted)
    return abs(np.frombuffer(got, "u1").astype(int) - np.frombuffer(wanted, "u1")).max()


@pytest.fixture(scope="module")
def frame_bytes(tmp_path_factory):
    """Of a frame of 37x11 in each format, according to ffmpeg."""
    folder, known = tmp_path_factory.mktemp("sizes"), [name for name in FORMATS if name != "nv16"]
    ffmpeg(
        "-f lavfi -i nullsrc,scale=37:11 "
        + " ".join(f"-frames:v 1 -pix_fmt {n} -f rawvideo {folder}/{n}" for n in known)
    )
    return {name: (folder / name).stat().st_size for name in known} | {"nv16": (folder / "yuv422p").stat().st_size}


@both_devices
def test_a_filter_that_changes_nothing_keeps_colour_bars(gpufs, device):
    frame = bars("1920x1080")
    assert distance(stream(gpufs, f"{shader()} --size 1920x1080 --format yuv420p", frame, device), frame) == 0


@pytest.mark.parametrize("name", FORMATS)
def test_it_keeps_any_bytes_in_any_format(gpufs, random, frame_bytes, name):
    frames, flags = random.bytes(3 * frame_bytes[name]), f"--size 37x11 --format {name}"
    assert stream(gpufs, f"{shader()} {flags} --matrix bt2020", frames) == frames
    assert stream(gpufs, f"{shader('vec3')} {flags} --field-order tff", frames, "vulkan") == frames


@every_device
@pytest.mark.parametrize(
    ("element", "name", "flags"),
    [
        ("float", "gray16le", ""),
        ("float", "ya8", ""),
        ("vec2f", "ya8", ""),
        ("vec3f", "yuva420p", ""),
        ("vec4f", "p010le", ""),
        ("u32", "yuv420p", "--rgba"),
        ("u32", "uyvy422", "--rgba"),
        ("u32", "yuva422p10le", "--rgba"),
    ],
)
def test_so_does_one_that_works_in_place_on_any_pixels(gpufs, random, frame_bytes, element, name, flags, device):
    frames, file = random.bytes(2 * frame_bytes[name]), in_place(element.replace("float", "f32"))
    assert stream(gpufs, f"{file} --size 37x11 --format {name} {flags}", frames, device) == frames


@both_devices
@pytest.mark.parametrize("tags", ["C444p16", "C444p16 XCOLORRANGE=FULL", "Cmono16 XCOLORRANGE=LIMITED"])
def test_it_keeps_every_level(gpufs, random, tags, device):
    planes = 1 if "mono" in tags else 3
    levels = np.stack([random.permutation(1 << 16) for _ in range(planes)]).astype("<u2")
    corners = random.choice([0, 65535], levels.shape).astype("<u2")
    clip = f"YUV4MPEG2 W64 H1024 F25:1 {tags}\n".encode() + b"".join(
        b"FRAME\n" + a.tobytes() for a in (levels, corners)
    )
    assert distance(stream(gpufs, shader(), clip, device), clip) == 0


@pytest.mark.parametrize("size", [(1, 1), (1, 2), (2, 3), (3, 5), (5, 6), (8, 10)])
def test_it_keeps_the_smallest_interlaced_frames(gpufs, random, size):
    for name, step in ("yuv420p", 2), ("yuv410p", 4):
        frames = random.bytes(2 * (size[0] * size[1] + 2 * -(-size[0] // step) * -(-size[1] // step)))
        flags = f"--size {size[0]}x{size[1]} --format {name} --field-order bff"
        assert stream(gpufs, f"{shader()} {flags}", frames, "check") == frames


def test_it_keeps_the_alpha_of_float_frames(gpufs, random):
    frames = random.normal(size=(2, 3, 5, 4)).astype("f4").tobytes()
    assert stream(gpufs, f"{shader('vec3')} --size 5x3 --format rgbaf32le", frames) == frames


def test_it_keeps_the_headers_of_y4m(gpufs, random):
    clip = b"YUV4MPEG2 I? H2 W2 F0:0 Xmine\nFRAME Xa=1 Xb\n" + random.bytes(6) + b"FRAME\n" + random.bytes(6)
    assert stream(gpufs, shader(), clip) == stream(gpufs, "", clip) == clip


@pytest.mark.parametrize(("name", "other"), [("yuv420p", "nv12"), ("uyvy422", "yuv422p"), ("gbrap", "argb")])
def test_a_change_of_layout_changes_no_sample(gpufs, random, name, other):
    frames = random.bytes(64 * 16 * 12)
    wanted = converted(frames, "64x16", name, "null", other)
    assert stream(gpufs, f"--size 64x16 --format {name} --out-format {other}", frames) == wanted


def test_pixels_that_move_keep_their_samples(gpufs, random):
    frames, mirror = random.bytes(64 * 16 * 3), shader(body="result[i] = source[i ^ 63];")
    wanted = converted(frames, "64x16", "yuv420p", "hflip", "yuv420p")
    assert stream(gpufs, f"{mirror} --size 64x16 --format yuv420p", frames) == wanted


def test_alpha_goes_round_a_filter_that_cannot_see_it(gpufs, random):
    frame, flags = random.integers(0, 256, (15, 4), "u1"), "--size 5x3 --format rgba --out-format argb"
    wanted = np.hstack([frame[:, 3:], ~frame[:, :3]])
    assert stream(gpufs, f"{shader('vec3', 'result[i] = 1 - source[i];')} {flags}", frame.tobytes()) == wanted.tobytes()
    wanted[:, 0] = 255
    dropping = shader("vec4", "result[i] = 1 - source[i].rgb;", "vec3")
    assert stream(gpufs, f"{dropping} {flags}", frame.tobytes()) == wanted.tobytes()


def test_packed_pixels_that_change_are_converted(gpufs, random):
    frame, file = random.integers(0, 256, (3, 8), "u1"), shader("uint", "result[i] = i == 5 ? ~0u : source[i];")
    got = stream(gpufs, f"{file} --rgba --size 8x1 --format yuv444p", frame.tobytes())
    frame[:, 5] = 235, 128, 128
    assert got == frame.tobytes()


@both_devices
def test_a_shader_sees_what_lies_beyond_black_and_white(gpufs, device):
    got = stream(
        gpufs, f"{shader()} --size 2x1 --format yuv444p --out-format rgbaf32le", b"\0\xff" + b"\x80" * 4, device
    )
    assert np.frombuffer(got, "f4") == pytest.approx([-16 / 219] * 3 + [1] + [239 / 219] * 3 + [1])


@both_devices
def test_levels_are_clamped_and_nan_is_black(gpufs, device):
    pixels = np.array([np.nan, np.inf, -np.inf, 1e30, 2, -1], "f4").repeat(4).tobytes()
    got = stream(gpufs, f"{shader()} --size 6x1 --format rgbaf32le --out-format yuva444p", pixels, device)
    assert list(got) == [16, 255, 0, 255, 255, 0] + [128] * 12 + [0, 255, 0, 255, 255, 0]


@both_devices
def test_a_colour_that_overshoots_is_shown_as_if_it_were_clamped(gpufs, random, device):
    pixels = random.uniform(-3, 4, (512, 4)).astype("f4")
    words = f"{shader()} --size 512x1 --format rgbaf32le --out-format yuv444p"
    # ffmpeg's `scale` wraps round where blue is far above 1.
    made = stream(gpufs, words, pixels.tobytes(), device)
    shown = converted(made, "512x1", "yuv444p", "zscale=min=170m:rin=limited,format=gbrp", "rgb24")
    assert distance(shown, (pixels[:, :3].clip(0, 1) * 255).round().astype("u1").tobytes()) <= 2


def flat(height, colour=(63, 102, 240)):
    """yuv444p, 8 pixels wide. The default is BT.709's red."""
    return np.array(colour, "u1").repeat(8 * height).tobytes()


@pytest.mark.parametrize(
    ("height", "flags", "matrix"),
    [(719, "", "bt601"), (720, "", "bt709"), (2160, "", "bt709"), (720, "--matrix bt601", "bt601")],
)
def test_the_height_decides_the_matrix(gpufs, random, height, flags, matrix):
    size, rgb = f"8x{height}", random.bytes(8 * height * 3)
    yuv = converted(rgb, size, "rgb24", f"scale=out_color_matrix={matrix}:{EXACT}", "yuv444p")
    assert distance(stream(gpufs, f"--size {size} {flags} --format rgb24 --out-format yuv444p", rgb), yuv) <= 1
    assert distance(stream(gpufs, f"--size {size} {flags} --format yuv444p --out-format rgb24", yuv), rgb) <= 2


def test_hd_video_is_bt709(gpufs):
    red = bytes([63]) * 1920 * 1080 + bytes([102]) * 960 * 540 + bytes([240]) * 960 * 540
    got = stream(gpufs, "--size 1920x1080 --format yuv420p --out-format rgb24", red)
    assert list(got[:3]) == pytest.approx([255, 0, 0], abs=2)


@pytest.mark.parametrize(("old", "new"), [((720, "bt709"), (480, "bt601")), ((480, "bt601"), (720, "bt709"))])
def test_each_side_of_a_scaler_has_the_matrix_of_its_height(gpufs, old, new):
    colour, flags = (120, 100, 170), f"--size 8x{old[0]} --out-size 8x{new[0]} --format yuv444p"
    wanted = converted(flat(new[0], colour), f"8x{new[0]}", "yuv444p", f"colormatrix={old[1]}:{new[1]}", "yuv444p")
    scaler = shader(body="result[i] = source[0];")
    assert distance(stream(gpufs, f"{scaler} {flags}", flat(old[0], colour)), wanted) <= 1
    assert stream(gpufs, f"{scaler} {flags} --matrix bt709", flat(old[0], colour)) == flat(new[0], colour)


def test_a_ring_carries_a_matrix_that_was_given(gpufs):
    got = chain(gpufs, ["--size 8x2 --format yuv444p --matrix bt709", "", "--out-format rgb24"], flat(2))
    assert distance(got, b"\xff\0\0" * 16) <= 1


def test_a_ring_carries_the_matrix_of_scaled_bytes(gpufs):
    scaler = shader("uint", "result[i] = source[i * 360];")
    got = chain(gpufs, [f"{scaler} --size 8x720 --out-size 8x2 --format yuv444p", "--out-format rgb24"], flat(720))
    assert distance(got, b"\xff\0\0" * 16) <= 1


def test_a_ring_carries_the_range_without_y4m(gpufs):
    clip = b"YUV4MPEG2 W8 H1 C444 XCOLORRANGE=FULL\nFRAME\n" + flat(1, (10, 128, 128))
    assert chain(gpufs, ["--raw", "--out-format rgb24"], clip) == bytes([10]) * 24


def by_fields(frame, pixels, target):
    """ffmpeg's conversion of each field of 16x16 by itself."""
    filters = f"il=l=d:c=d,scale={EXACT.replace('neighbor', 'area')},format={target},il=l=i:c=i"
    return converted(frame, "16x16", pixels, filters, target)


def two_colours(random):
    """yuv420p, with any luma, where each field has one colour."""
    chroma = np.tile(np.array([[90, 200], [220, 70]], "u1"), 4).repeat(8)
    return random.bytes(256) + chroma.tobytes()


def fields_of(frame):
    """The same in yuv444p."""
    return converted(frame, "16x16", "yuv420p", f"scale=interl=1:{EXACT}", "yuv444p")


@both_devices
@pytest.mark.parametrize("order", ["t", "b"])
def test_interlaced_chroma_stays_in_its_field(gpufs, random, order, device):
    frame, header = two_colours(random), f"YUV4MPEG2 W16 H16 I{order} C420mpeg2\nFRAME\n".encode()
    assert stream(gpufs, "--out-format yuv444p --raw", header + frame, device) == fields_of(frame)
    flags = f"--size 16x16 --format yuv444p --out-format yuv420p --field-order {order}ff --y4m"
    got = stream(gpufs, flags, fields_of(frame), device)
    assert got == f"YUV4MPEG2 W16 H16 F25:1 I{order} C420jpeg\nFRAME\n".encode() + frame


def test_interlaced_chroma_is_averaged_within_its_field(gpufs, random):
    frame = random.bytes(3 * 256)
    got = stream(gpufs, "--size 16x16 --format yuv444p --out-format yuv420p --field-order tff", frame)
    assert distance(got, by_fields(frame, "yuv444p", "yuv420p")) <= 1


def test_a_field_that_is_a_row_of_chroma_short_uses_its_own_last(gpufs):
    frame = bytes([128] * 6 + [100, 150, 110] * 2)
    got = stream(gpufs, "--size 1x6 --format yuv420p --out-format yuv444p --field-order tff", frame)
    assert list(got[6:12]) == [100, 150, 100, 150, 110, 150]


@pytest.mark.parametrize("first", ["", "--raw"])
def test_a_ring_carries_the_fields(gpufs, random, first):
    frame = two_colours(random)
    got = chain(gpufs, [first, shader(), "--out-format yuv444p --y4m"], b"YUV4MPEG2 W16 H16 Ib\nFRAME\n" + frame)
    assert got == b"YUV4MPEG2 W16 H16 F25:1 Ib C444\nFRAME\n" + fields_of(frame)


def test_each_frame_of_a_mixed_stream_says_what_it_is(gpufs, random):
    frame = two_colours(random)
    whole = converted(frame, "16x16", "yuv420p", f"scale={EXACT}", "yuv444p")
    clip = b"YUV4MPEG2 W16 H16 Im\nFRAME Itii\n" + frame + b"FRAME I1pp\n" + frame
    wanted = b"YUV4MPEG2 W16 H16 F25:1 Im C444\nFRAME Itii\n" + fields_of(frame) + b"FRAME I1pp\n" + whole
    assert chain(gpufs, ["", "--out-format yuv444p"], clip) == wanted


def test_a_deinterlacer_makes_progressive_frames(gpufs, random):
    frame, doubler = two_colours(random), shader(body="result[i] = source[i & ~16u];")
    got = stream(gpufs, f"{doubler} --out-field-order progressive", b"YUV4MPEG2 W16 H16 It\nFRAME\n" + frame)
    assert b" Ip " in got[:40] and got[-128:] == bytes([90] * 64 + [220] * 64)


# With which elements each of these writes, given the frame's number, the indices, and which inputs are not 0.
PARTIAL = {
    "if (frame == 0) result[i] = source[i];": lambda frame, i, lit: frame == 0,
    "if (source[i] != 0) result[i] = source[i];": lambda frame, i, lit: lit,
    "if (source[i] == 0) return; result[i] = source[i];": lambda frame, i, lit: lit,
    "result[frame == 0 ? i : i & ~1u] = source[frame == 0 ? i : i & ~1u];": lambda frame, i, lit: i * frame % 2 == 0,
    "for (uint k = frame; k < 1; k++) result[i] = source[i];": lambda frame, i, lit: frame == 0,
    "uint a = 0, b = 0; for (uint k = width; k > 0; k /= 2) a = b, b = frame; if (a == 0) result[i] = source[i];": (
        lambda frame, i, lit: frame == 0
    ),
    "result[i] += source[i];": lambda frame, i, lit: True,
    "if (i != 77) result[i] = source[i];": lambda frame, i, lit: i != 77,
}


@pytest.mark.parametrize("body", PARTIAL, ids=range(len(PARTIAL)))
@pytest.mark.parametrize(("element", "kind", "size"), [("uint", "u4", "1024x1024"), ("float", "u1", "1024x256")])
def test_what_a_shader_does_not_write_is_zero(gpufs, random, element, kind, size, body):
    frames = random.integers(0, 2, (2, 1 << 18), kind) * 200
    frames[0] = 100
    written = np.stack([np.broadcast_to(PARTIAL[body](n, np.arange(1 << 18), frames[n] > 0), 1 << 18) for n in (0, 1)])
    got = stream(gpufs, f"{shader(element, body)} --size {size} --format gray --slots 1", frames.tobytes())
    assert distance(got, (frames * written).tobytes()) == 0


@every_device
def test_a_shader_that_skips_dark_frames_shows_none_before_them(gpufs, device):
    file = shader(body="if (source[i].r > 0.5) result[i] = source[i];")
    got = stream(gpufs, f"{file} --size 3x3 --format rgb24", bytes([200] * 27 + [9] * 27 * 5), device)
    assert got == bytes([200] * 27 + [0] * 27 * 5)


def test_a_shader_that_writes_only_dark_frames_is_not_taken_to_write_all(gpufs):
    file, frames = shader("uint", "if (source[i] == 0) result[i] = ~0u;"), bytes(1 << 20) + b"\1" * (1 << 20)
    got = stream(gpufs, f"{file} --size 1024x1024 --format gray --slots 1", frames)
    assert distance(got, b"\xff" * (1 << 20) + bytes(1 << 20)) == 0


def test_a_partial_grid_does_not_show_what_the_next_stage_left_in_a_slot(gpufs):
    Path("scribble.wgsl").write_text("""@group(0) @binding(0) var<storage, read_write> a: array<u32>;
        @group(0) @binding(1) var<storage, read_write> b: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            b[id.x] = a[id.x];
            a[id.x] = 7;
        }""")
    first = f"{shader('uint')} -g 1 --size 1024x1024 --format gray --slots 1"
    got = chain(gpufs, [first, "scribble.wgsl"], b"\1" * (2 << 20))
    assert distance(got, (b"\1" * 256).ljust(1 << 20, b"\0") * 2) == 0


def test_an_element_that_reaches_past_the_frame_holds_no_older_one(gpufs):
    Path("swap.wgsl").write_text("""@group(0) @binding(0) var<storage, read_write> v: array<vec2u>;
        @compute @workgroup_size(1) fn main() { v[0] = v[0].yx; }""")
    assert stream(gpufs, "swap.wgsl --size 3x1 --format gray --slots 1", b"abcdefghi") == bytes(9)


def test_a_large_frame_is_printed_about_and_counted_once(gpufs):
    Path("count.comp").write_text("""#version 450
        #extension GL_EXT_debug_printf : require
        layout(local_size_x = 64) in;
        layout(binding = 0) writeonly buffer R { uint result[]; };
        #ifdef COUNTS
        layout(binding = 1) buffer C { uint count; };
        void main() { uint i = gl_GlobalInvocationID.x; result[i] = i == 0 ? ++count : 0; }
        #else
        void main() { uint i = gl_GlobalInvocationID.x; result[i] = 0; if (i == 0) debugPrintfEXT("hello"); }
        #endif""")
    flags = "count.comp --size 1024x1024 --format gray"
    assert stream(gpufs, f"{flags} -DCOUNTS", bytes(1 << 20))[0] == 1
    assert gpufs(f"stream -q --device cpu {flags}", bytes(1 << 20)).stderr.count(b"hello") == 1
