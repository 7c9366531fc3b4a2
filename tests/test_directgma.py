"""DirectGMA programs, as separate processes on PoCL and Mesa: examples/directgma, and the cases in directgma/."""

import os
import re
import socket
import struct
import subprocess
import sys
from functools import cache

import pytest
from harness import PATIENCE, ROOT, until

EXAMPLES, CASES = ROOT / "examples/directgma", ROOT / "tests/directgma"
PROGRAMS = {
    "opencl": "opencl.c -lOpenCL",
    "egl": "gl.c -lEGL -lOpenGL",
    "gles": "gl.c -DWITH_GLES -lEGL -lGLESv2",
    "epoxy": "gl.c -DWITH_EPOXY -lepoxy",
    "glx": "gl.c -DWITH_GLX -lGL -lX11",
    "glfw": "gl.c -DWITH_GLFW -lglfw -lGLEW -lGL",
    "d3d9": "d3d9.c -lgpufs",
    "d3d11": "d3d11.cpp -lgpufs",
    "opencl_errors": "opencl_errors.c -lOpenCL -lgpufs",
    "opencl_cases": "opencl_cases.c -lOpenCL -lgpufs",
    "gl_cases": "gl_cases.c -lEGL -lOpenGL -lgpufs",
    "sdi_cases": "sdi_cases.c -lgpufs",
    "d3d9_methods": "d3d9_methods.cpp -Wno-multichar -lgpufs",
}
WAYS = ["direct", "copy", "tcp"]
INTACT = "12 frames arrived intact\n"


def cases(program):
    return re.findall(r"^CASE\((\w+)\)", (CASES / f"{program}.c").read_text(), re.MULTILINE)


@pytest.fixture(scope="module")
def build(binary, tmp_path_factory):
    folder = tmp_path_factory.mktemp("directgma")

    @cache
    def build(name):
        source, *flags = PROGRAMS[name].split()
        path = EXAMPLES / source if (EXAMPLES / source).exists() else CASES / source
        flags += ["-Wall", "-Wextra", "-Werror", "-rdynamic", f"-I{ROOT}/include", f"-I{EXAMPLES}"]
        flags += [f"-L{binary.parent}", f"-Wl,-rpath,{binary.parent}"]
        subprocess.run(["cc", path, "-o", folder / name, *flags], check=True)
        return folder / name

    return build


@pytest.fixture(scope="module")
def display():
    command = ["Xvfb", "-displayfd", "1", "-noreset", "-nolisten", "tcp", "-screen", "0", "64x64x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield f":{int(server.stdout.readline())}"
        server.terminate()


class Rig:
    """An environment with both libraries in it, and the programs that run there."""

    def __init__(self, gpufs, build, caches):
        self.gpufs, self.build, libraries = gpufs, build, gpufs.binary.parent
        self.env = gpufs.env
        self.env.update(
            OPENCL_LAYERS=f"{libraries}/libgpufs_opencl.so",
            LD_PRELOAD=f"{libraries}/libgpufs_gl.so",
            PATH=f"{libraries}:{os.environ['PATH']}",
            OCL_ICD_VENDORS="pocl.icd",
            POCL_CACHE_DIR=str(caches),
            __EGL_VENDOR_LIBRARY_FILENAMES="/usr/share/glvnd/egl_vendor.d/50_mesa.json",
            LIBGL_ALWAYS_SOFTWARE="1",
            MESA_SHADER_CACHE_DISABLE="true",
        )

    def serve(self, way="direct"):
        server, address = self.gpufs.serve("--device=cpu", *["--no-auth", "--listen=127.0.0.1:0"] * (way == "tcp"))
        self.env["GPUFS"] = address
        self.env.update({"direct": {"EXPECT_DIRECT": "1"}, "copy": {"GPUFS_DIRECTGMA_COPY": "1"}, "tcp": {}}[way])
        return server

    def start(self, *command, stdin=subprocess.PIPE):
        pipe = subprocess.PIPE
        command = [self.build(command[0]) if command[0] in PROGRAMS else command[0], *command[1:]]
        self.gpufs.processes.append(subprocess.Popen(command, env=self.env, stdin=stdin, stdout=pipe, stderr=pipe))
        return self.gpufs.processes[-1]

    def run(self, *command):
        return ended(self.start(*command), 0)

    def pipeline(self, *commands):
        """Returns what the first said."""
        stages = []
        for command in commands:
            stages.append(self.start(*command, stdin=stages[-1].stdout if stages else subprocess.DEVNULL))
        said = [ended(stage, 0) for stage in reversed(stages)]
        return said[-1]

    def stalled(self, program):
        """A sink and a source that have passed two frames, and wait for each other."""
        sink, source = self.start(program, "sink"), self.start(program, "source")
        source.stdin.write(sink.stdout.readline() + sink.stdout.readline())
        source.stdin.flush()
        assert sink.stdout.readline() + sink.stdout.readline() == b"free\nfree\n"
        return sink, source


def ended(process, status):
    process.wait(4 * PATIENCE)
    said = process.stderr.read().decode()
    assert process.returncode == status, said
    return said


@pytest.fixture
def rig(gpufs, build, tmp_path_factory):
    return Rig(gpufs, build, tmp_path_factory.getbasetemp() / "pocl")


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    ("source", "sink"),
    [("opencl", "opencl"), ("egl", "egl"), ("d3d9", "opencl"), ("d3d11", "d3d9"), ("gles", "d3d11")],
)
def test_frames_arrive_intact(rig, way, source, sink):
    rig.serve(way)
    assert rig.pipeline([sink, "sink"], [source, "source"]) == INTACT
    until(lambda: b"\nbuffers 0\n" in rig.gpufs("read", "info"))


@pytest.mark.parametrize("way", ["direct", "copy"])
def test_a_device_with_no_thread(rig, way):
    rig.serve(way)
    rig.env["POCL_DEVICES"] = "basic"
    assert rig.pipeline(["opencl", "sink"], ["opencl", "source"]) == INTACT


@pytest.mark.parametrize(("source", "sink"), [("glx", "glx"), ("glfw", "epoxy"), ("epoxy", "glfw"), ("glx", "gles")])
def test_every_way_of_reaching_gl(rig, display, source, sink):
    rig.serve()
    rig.env["DISPLAY"] = display
    assert rig.pipeline([sink, "sink"], [source, "source"]).endswith(INTACT)


@pytest.mark.parametrize(("source", "sink"), [("egl", "opencl"), ("opencl", "egl")])
def test_a_shader_and_a_shell_script_in_between(rig, tmp_path, source, sink):
    rig.serve()
    shader = tmp_path / "invert.spv"
    subprocess.run(["glslangValidator", "--quiet", "-V", "-o", shader, EXAMPLES / "invert.comp"], check=True)
    assert rig.pipeline([sink, "sink", "0xffffff"], [EXAMPLES / "filter.sh", shader], [source, "source"]) == INTACT


@pytest.mark.parametrize("case", cases("opencl_errors"))
def test_opencl_refuses(rig, case):
    rig.serve()
    rig.run("opencl_errors", case)


@pytest.mark.parametrize(
    ("program", "case", "way"),
    [(program, case, way) for program in ["opencl_cases", "gl_cases"] for case in cases(program) for way in WAYS]
    + [("sdi_cases", case, way) for case in cases("sdi_cases") for way in ["direct", "tcp"]],
)
def test_case(rig, program, case, way):
    rig.serve(way)
    rig.run(program, case)


@pytest.mark.parametrize("way", ["direct", "tcp"])
@pytest.mark.parametrize("program", ["opencl", "egl", "d3d9"])
class TestDeath:
    def test_of_the_writer_ends_a_wait(self, rig, program, way):
        rig.serve(way)
        sink, source = rig.stalled(program)
        source.kill()
        assert "the writer died before the marker reached 3" in ended(sink, 1)

    def test_of_the_server_ends_a_wait(self, rig, program, way):
        server = rig.serve(way)
        sink, _ = rig.stalled(program)
        server.kill()
        assert "server" in ended(sink, 1)

    def test_of_the_receiver_fails_a_write(self, rig, program, way):
        rig.serve(way)
        sink, source = rig.stalled(program)
        sink.kill()
        until(lambda: b"directgma.marker" not in rig.gpufs("ls", "named"))
        source.stdin.write(b"free\n" * 10)
        source.stdin.flush()
        assert "deleted" in ended(source, 1)


def test_a_timeout_ends_a_wait_that_nobody_answers(rig):
    rig.serve()
    rig.env["GPUFS_DIRECTGMA_TIMEOUT"] = "0.05"
    assert "GPUFS_DIRECTGMA_TIMEOUT passed" in ended(rig.start("opencl", "sink"), 1)
    rig.env["GPUFS_DIRECTGMA_TIMEOUT"] = "soon"
    assert "not a number of seconds" in ended(rig.start("opencl", "sink"), 1)


def test_the_first_process_starts_a_server(rig):
    try:
        assert rig.pipeline(["opencl", "sink"], ["egl", "source"]) == INTACT
    finally:
        with socket.socket(socket.AF_UNIX) as link:
            link.connect(str(rig.gpufs.socket))
            os.kill(struct.unpack("3i", link.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0], 15)
        until(lambda: not rig.gpufs.socket.exists())


@pytest.mark.parametrize("program", ["opencl", "egl", "d3d9"])
def test_a_missing_server_is_named(rig, program):
    rig.env["GPUFS"] = str(rig.gpufs.folder / "absent.sock")
    assert "absent.sock" in ended(rig.start(program, "sink"), 1)


def test_a_program_that_never_uses_the_extension_starts_no_server(rig):
    assert rig.run("gl_cases", "--unused") == ""
    rig.run(
        sys.executable, "-c", "import pyopencl as cl; cl.Buffer(cl.Context(cl.get_platforms()[0].get_devices()), 0, 8)"
    )
    assert list(rig.gpufs.folder.iterdir()) == []


@pytest.mark.parametrize(("poses", "way"), [(False, "direct"), (True, "direct"), (True, "copy")])
def test_pyopencl_loads_the_layer(rig, poses, way):
    rig.serve(way)
    rig.env.update(GPUFS_OPENCL_AMD=str(int(poses)), POCL_DEVICES="pthread pthread")
    rig.run(sys.executable, CASES / "with_pyopencl.py", str(poses))


def test_direct3d_9_in_cxx(rig):
    rig.serve()
    rig.run("d3d9_methods")


def test_gl_through_ctypes(rig):
    rig.serve()
    rig.run(sys.executable, CASES / "with_ctypes.py")


@pytest.mark.parametrize("language", ["cc -xc -std=c99", "c++ -xc++ -std=c++98"])
def test_the_headers_stand_alone(language):
    for header in ["gpufs_opencl.h", "gpufs_gl.h", "gpufs_sdi.h"]:
        flags = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-DCL_TARGET_OPENCL_VERSION=120", "-fsyntax-only"]
        source = f"#include <{header}>\n".encode() * 2
        subprocess.run([*language.split(), *flags, f"-I{ROOT}/include", "-"], input=source, check=True)
