"""`gpufs run` against files that NumPy and Pillow make and read, against a server, and on the examples."""

import os
import pty
import re
import shlex
import signal
import subprocess

import numpy as np
import pytest
from harness import PATIENCE, ROOT, sh, until
from PIL import Image

EXAMPLES = ROOT / "examples"
RANDOM = np.random.default_rng(1)
FOREVER = """@group(0) @binding(0) var<storage, read_write> n: atomic<u32>;
@compute @workgroup_size(1) fn main() { while atomicLoad(&n) == 0 {} }"""


@pytest.fixture
def run(gpufs, monkeypatch):
    """Runs in an empty folder, checks the exit status, and gives what was printed and said."""
    monkeypatch.chdir(gpufs.folder)

    def call(line, status=0):
        command = [gpufs.binary, "run", *shlex.split(line)]
        done = subprocess.run(command, env=gpufs.env, capture_output=True, text=True, timeout=10 * PATIENCE)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return call


@pytest.fixture
def copy(gpufs, run):
    """Runs a shader that copies the array `a` to `b`, element by element."""

    def call(element, line, status=0, header=""):
        (gpufs.folder / "copy.comp").write_text(f"""#version 450
            #extension GL_EXT_shader_explicit_arithmetic_types : require
            struct Item {{ vec3 pos; int id; double mass; }};
            layout(local_size_x = 1) in;
            layout(binding = 0) buffer A {{ {header} {element} a[]; }} A_;
            layout(binding = 1) buffer B {{ {element} b[]; }};
            void main() {{ for (int i = 0; i < b.length(); i++) b[i] = A_.a[i]; }}""")
        return run(f"copy.comp -g 1 {line}", status)

    return call


def assert_same(got, expected):
    np.testing.assert_array_equal(got, expected, strict=True)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float16", "uint32", "float32", "int64", "float64"])
def test_an_array_keeps_its_type_and_shape(copy, dtype):
    array = (RANDOM.random((2, 3, 4)) * 100).astype(dtype)
    np.save("a.npy", array)
    copy(f"{dtype}_t", "-i a=a.npy -o b=b.npy -o b=b.bin --expect b=a.npy")
    assert_same(np.load("b.npy"), array)
    assert_same(np.fromfile("b.bin", dtype), array.ravel())


@pytest.mark.parametrize("shape", [(2, 3, 4), (5, 1), (), (0, 3)])
def test_byte_order_and_fortran_order_make_no_difference(copy, shape):
    array = RANDOM.random(shape, dtype="f4")
    with open("a.npy", "wb") as file:
        np.lib.format.write_array(file, np.array(array, dtype=">f4", order="F"), version=(2, 0))
    copy("float", "-i a=a.npy -o b=b.npy")
    assert_same(np.load("b.npy"), array)


def test_a_shape_can_be_given(copy):
    np.arange(24, dtype="f4").tofile("a.bin")
    copy("vec2", "-i a=a.bin -o b=natural.npy")
    copy("vec2", "-i a=a.bin -o b=flat.npy:24x -o b=cube.npy:3x4x2")
    for name, shape in [("natural", (12, 2)), ("flat", (24,)), ("cube", (3, 4, 2))]:
        assert_same(np.load(f"{name}.npy"), np.arange(24, dtype="f4").reshape(shape))
    assert "does not fit" in copy("vec2", "-i a=a.bin -o b=b.npy:3x3", 2)


def test_padding_is_added_and_taken_out(copy):
    array = np.arange(18, dtype="f4").reshape(2, 3, 3)
    np.save("a.npy", array)
    for element in ["vec3", "mat3"]:
        copy(element, "-i a=a.npy -o b=b.npy -o b=b.bin")
        assert_same(np.load("b.npy"), array)
        assert_same(np.fromfile("b.bin", "f4").reshape(2, 3, 4)[..., :3], array)
    np.save("a.npy", np.zeros((3, 2), "f4"))
    assert "(3, 2) does not fit" in copy("vec3", "-i a=a.npy -p b", 2)


def test_a_header_comes_first(copy):
    np.save("a.npy", np.arange(5, dtype="f4"))
    assert copy("vec2", "-i A=a.npy -p b", header="float scale;") == "1.0 2.0\n3.0 4.0\n"
    assert "use a raw file" in copy("vec2", "-i A=a.npy -p b", 2, header="int count;")


@pytest.mark.parametrize("align", [False, True])
def test_structs_are_records(copy, align):
    fields = [("pos", "<f4", (3,)), ("id", "<i4"), ("mass", "<f8")]
    items = np.array([((1, 2, 3), -4, 0.1), ((5, 6, 7), 8, 0.2)], fields)
    np.save("a.npy", items.astype(np.dtype([fields[0], ("id", ">i4"), fields[2]], align=align)))
    assert copy("Item", "-i a=a.npy -o b=b.npy -p b") == "1.0 2.0 3.0 -4 0.1\n5.0 6.0 7.0 8 0.2\n"
    assert_same(np.load("b.npy"), items)
    np.save("a.npy", np.zeros(10, "f4"))
    assert "('id', '<i4')" in copy("Item", "-i a=a.npy -p b", 2)


@pytest.mark.parametrize("dtype", ["float64", "int32", "bool", "complex64", "U1", "object"])
def test_another_type_is_refused_with_the_fix(copy, dtype):
    np.save("a.npy", np.zeros(4, dtype))
    assert ".astype(np.float32)" in copy("float", "-i a=a.npy -p b", 2)


def test_broken_files_are_named(copy, gpufs):
    np.save("a.npy", np.zeros(100, "f4"))
    Image.fromarray(RANDOM.integers(0, 256, (32, 32), "u1")).save("a.png")
    for name in ["a.npy", "a.png"]:
        path = gpufs.folder / name
        whole = path.read_bytes()
        for contents, cause in [
            (whole[:20], "cut off"),
            (whole[:-40], "cut off"),
            (b"plain text, no more", "is not a"),
        ]:
            path.write_bytes(contents)
            said = copy("float", f"-i a={name} -p b", 1)
            assert name in said and cause in said


def noise(mode):
    return Image.fromarray(RANDOM.integers(0, 256, (5, 7, 4), "u1")).convert(mode)


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA"])
def test_every_colour_type_becomes_rgba(copy, mode):
    noise(mode).save("a.png")
    expected = np.asarray(Image.open("a.png").convert("RGBA"))
    copy("uint", "-i a=a.png -o b=b.png -o b=b.bin")
    assert_same(np.asarray(Image.open("b.png")), expected)
    assert_same(np.fromfile("b.bin", "u1"), expected.ravel())


@pytest.mark.parametrize(
    ("element", "mode", "top"),
    [("float", "L", 1), ("vec2", "LA", 1), ("vec3", "RGB", 1), ("f16vec4", "RGBA", 1), ("uvec4", "RGBA", 255)],
)
def test_the_element_decides_the_channels(copy, element, mode, top):
    picture = noise(mode)
    picture.save("a.png")
    copy(element, "-i a=a.png -o b=b.PNG -o b=b.npy")
    assert Image.open("b.PNG").mode == mode
    assert_same(np.asarray(Image.open("b.PNG")), np.asarray(picture))
    np.testing.assert_allclose(np.load("b.npy"), np.asarray(picture) / 255 * top, rtol=1e-3)


def test_colour_becomes_grey_and_sixteen_bits_survive(copy):
    picture = noise("RGB")
    picture.save("a.png")
    copy("uint8_t", "-i a=a.png -o b=b.npy")
    np.testing.assert_allclose(np.load("b.npy").astype(int), np.asarray(picture.convert("L")), atol=1)
    deep = RANDOM.integers(0, 65536, (5, 7), "u2")
    Image.fromarray(deep).save("a.png")
    copy("uint16_t", "-i a=a.png -o b=b.png")
    assert_same(np.asarray(Image.open("b.png")), deep)


def test_an_array_becomes_a_picture(copy):
    np.save("a.npy", np.array([[-1, 0.5, 2], [np.nan, 0.2, 1]], "f4"))
    copy("float", "-i a=a.npy -o b=b.png -o a=tall.png:2x3")
    assert np.asarray(Image.open("b.png")).tolist() == [[0, 128, 255], [0, 51, 255]]
    assert Image.open("tall.png").size == (2, 3)
    assert "invisible" in copy("uint", "-s a=1 -o b=b.png:1x1")
    assert "a picture needs an array of" in copy("mat3", "-o a=a.png:1x1", 2)


def test_pictures_are_compared_by_level(copy):
    Image.new("RGB", (3, 2), (10, 20, 30)).save("a.png")
    other = Image.open("a.png")
    other.putpixel((2, 1), (10, 22, 30))
    other.save("b.png")
    for element in ["uint", "vec4"]:
        said = copy(element, "-i a=a.png --expect b=b.png --tolerance 0.004", 4)
        assert "x 2, y 1 is [10, 20, 30, 255], expected [10, 22, 30, 255]" in said
        copy(element, "-i a=a.png --expect b=b.png --tolerance 0.01")


def test_a_server_runs_the_job_and_keeps_nothing(gpufs, run):
    gpufs.serve()
    x, y = RANDOM.random((2, 300_000), dtype="f4")
    np.save("x.npy", x)
    np.save("y.npy", y)
    run(f"{EXAMPLES}/saxpy.hlsl --connect {gpufs.socket} -g 4688 -s a=2 -i x=x.npy -i y=y.npy -o y=y.npy")
    assert_same(np.load("y.npy"), 2 * x + y)
    until(lambda: is_idle(gpufs))


def is_idle(gpufs):
    return {"buffers 0", "shaders 0", "pools 0"} <= set(gpufs("read", "info").decode().splitlines())


def test_ctrl_c_and_timeouts_end_the_run_on_the_server(gpufs, run):
    gpufs.serve()
    (gpufs.folder / "forever.wgsl").write_text(FOREVER)
    line = f"forever.wgsl --connect {gpufs.socket} -o n=out.bin"
    # A test run that is a shell's background job would pass on its deafness to the signal.
    job = gpufs.spawn("env", "--default-signal=INT", gpufs.binary, "run", *line.split())
    until(lambda: b"shaders 1" in gpufs("read", "info") and b"running 1" in gpufs("read", "0/info"))
    job.send_signal(signal.SIGINT)
    assert job.wait(PATIENCE) == -signal.SIGINT
    until(lambda: is_idle(gpufs))
    assert "timed out" in run(f"{line} --timeout 0.5", 5)
    until(lambda: is_idle(gpufs))
    assert not (gpufs.folder / "out.bin").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
@pytest.mark.parametrize("stage", ["compiling", "saving"])
def test_a_signal_leaves_no_temporary_file(gpufs, stage, number):
    folder = gpufs.folder / "work"
    folder.mkdir()
    gpufs.env["TMPDIR"] = str(folder)
    # Nobody is at the pipe's other end, so glslang waits to read it, or else the job waits to write it.
    pipe, shader = gpufs.folder / "pipe", gpufs.folder / "a.comp"
    os.mkfifo(pipe)
    include = '#include "pipe"' if stage == "compiling" else ""
    shader.write_text(f"#version 450\n{include}\nbuffer B {{ uint n; }}; void main() {{ n = 1; }}")
    command = ["env", "--default-signal", gpufs.binary, "run", shader, "-o", f"n={folder}/out", "-o", f"n={pipe}"]
    job = subprocess.Popen(command, env=gpufs.env, stderr=subprocess.PIPE, start_new_session=True)
    try:
        written = "source" if include else ".gpufs-*"
        until(lambda: sh(f"find . -name '{written}' -size +0 || true", folder))
    finally:
        os.killpg(job.pid, number)
    assert (job.communicate(timeout=PATIENCE)[1], job.returncode) == (b"", -number)
    assert not list(folder.iterdir())


def test_a_timeout_ends_the_wait_for_a_server_that_hangs(gpufs, run):
    server, _ = gpufs.serve()
    server.send_signal(signal.SIGSTOP)
    assert "timed out" in run(f"{EXAMPLES}/sum.comp -s values=1 -p total --connect {gpufs.socket} --timeout 0.1", 5)


def test_the_commands_in_the_examples_work(gpufs, run):
    (gpufs.folder / "examples").symlink_to(EXAMPLES)
    np.arange(1, 5, dtype=np.uint32).tofile("in.bin")
    # Mandelbrot makes the picture that another example reads.
    shaders = sorted(set(EXAMPLES.glob("*.*")) - set(EXAMPLES.glob("*.sh")), key=lambda path: path.stem != "mandelbrot")
    printed = {}
    for shader in shaders:
        lines = re.findall(r"^(?://|;)\s+gpufs run (.*)", shader.read_text(), re.MULTILINE)
        assert lines, f"{shader} does not say how to run it"
        lines = [re.sub(r":\d+x\d+", ":100x60", line) for line in lines]
        if shader.stem == "racy":
            assert "race" in run(lines[0], status=6)
        else:
            printed[shader.name] = "".join(map(run, lines))
    assert {name: text for name, text in printed.items() if text} == {
        "sum.comp": "-4\n",
        "sum.wgsl": "10\n",
        "saxpy.hlsl": "12.5\n25.0\n37.5\n",
        "square.spvasm": "1\n4\n9\n16\n",
    }
    for name in ["mandelbrot", "whole", "edges", "ripples"]:
        picture = Image.open(f"{name}.png")
        assert picture.size == (100, 60) and len(picture.getcolors(6000)) > 100


@pytest.mark.parametrize(("flags", "is_told"), [("", True), ("-p total", False), ("--device check", False)])
def test_a_terminal_is_told_when_no_result_is_kept(gpufs, flags, is_told):
    ours, terminal = pty.openpty()
    command = [gpufs.binary, "run", EXAMPLES / "sum.wgsl", "-s", "values=1,2", "-s", "total=0", *flags.split()]
    subprocess.run(command, env=gpufs.env, stderr=terminal, timeout=PATIENCE, check=True)
    os.write(terminal, b"end")
    shown = b""
    while not shown.endswith(b"end"):
        shown += os.read(ours, 1000)
    os.close(ours)
    os.close(terminal)
    assert (b"--print NAME shows it" in shown) == is_told


def test_check_as_a_command_points_to_the_device(gpufs):
    done = subprocess.run([gpufs.binary, "check", "a.wgsl"], capture_output=True, text=True, check=False)
    assert done.returncode == 2 and "give --device check to `gpufs run`" in done.stderr


def test_mandelbrot_is_black_inside_the_set(run):
    run(f"{EXAMPLES}/mandelbrot.wgsl -o pixels=out.png:61x41 -s x=0 -s y=0 -s span=6.1")
    pixels = np.asarray(Image.open("out.png"))
    c = (np.arange(61) - 30) / 10 + 1j * (np.arange(41)[:, None] - 20) / 10
    black = (pixels[..., :3] == 0).all(axis=-1)
    assert black[abs(c + 0.2) < 0.35].all() and not black[abs(c) > 2.1].any() and (pixels[..., 3] == 255).all()


def test_edges_is_sobels_filter(run):
    picture = noise("RGB")
    picture.save("a.png")
    run(f"{EXAMPLES}/edges.comp -i source=a.png -o result=b.npy -s GAIN=1")
    padded = np.pad(np.asarray(picture) / 255, ((1, 1), (1, 1), (0, 0)), "edge")
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (0, 1))
    kernel = np.outer([1, 2, 1], [-1, 0, 1])
    expected = np.hypot((windows * kernel).sum((-1, -2)), (windows * kernel.T).sum((-1, -2)))
    np.testing.assert_allclose(np.load("b.npy")[..., :3], expected, atol=1e-5)


def test_the_shell_session_works_and_leaves_nothing(gpufs):
    _, mount = gpufs.mount("mount")
    assert sh(f"examples/session.sh {mount}", ROOT) == "100\n"
    until(lambda: not any(entry.name.isdigit() for entry in mount.iterdir()))
