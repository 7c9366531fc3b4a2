"""DirectGMA programs, as separate processes on PoCL and Mesa: examples/directgma, and the cases in directgma/."""

import os
import re
import shutil
import socket
import struct
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from harness import PATIENCE, ROOT, until, x_server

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
    "sharing_cases": "sharing_cases.c -lOpenCL -lEGL -lOpenGL -lgpufs",
    "sharing_cases_glx": "sharing_cases.c -DWITH_GLX -lOpenCL -lGL -lX11 -lgpufs",
    "sdi_cases": "sdi_cases.c -lgpufs",
    "d3d9_methods": "d3d9_methods.cpp -Wno-multichar -lgpufs",
}
WAYS = ["direct", "copy", "tcp"]
INTACT = "12 frames arrived intact\n"
IN_GPU, IN_HOST, COPIED = "in place, in the GPU's memory", "in place, in the host's memory", "through a copy"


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
    with x_server("64x64x24") as name:
        yield name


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
        device = "vulkan" if way in {"lavapipe", "gpu"} else "cpu"
        if way == "lavapipe":
            # The system's llvmpipe imports the memory of the lavapipe that came with it. It hands out freed names, as
            # NVIDIA's GL does, only if it is told to.
            (driver,) = Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")
            self.env.update(VK_DRIVER_FILES=str(driver), force_gl_names_reuse="true", MESA_DEBUG="silent")
        listen = ["--no-auth", "--listen=127.0.0.1:0"] * (way == "tcp")
        server, self.env["GPUFS"] = self.gpufs.serve(f"--device={device}", *listen)
        self.env.update({"copy": {"GPUFS_DIRECTGMA_COPY": "1"}, "tcp": {}}.get(way, {"EXPECT_DIRECT": "1"}))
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

    def filter(self, source, sink):
        """Returns what the source, the filter and the sink said."""
        shader = self.gpufs.folder / "invert.spv"
        subprocess.run(["glslangValidator", "--quiet", "-V", "-o", shader, EXAMPLES / "invert.comp"], check=True)
        receiver = self.start(sink, "sink", "0xffffff", stdin=subprocess.DEVNULL)
        between = self.start(EXAMPLES / "filter.sh", shader, stdin=receiver.stdout)
        return [ended(stage, 0) for stage in [self.start(source, "source", stdin=between.stdout), between, receiver]]

    def stalled(self, program):
        """A sink and a source that have passed two frames, and wait for each other."""
        sink, source = self.start(program, "sink"), self.start(program, "source")
        source.stdin.write(sink.stdout.readline() + sink.stdout.readline())
        source.stdin.flush()
        assert (sink.stdout.readline() + sink.stdout.readline()).split() == [b"free", b"free"]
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


@pytest.mark.parametrize(
    ("way", "source", "sink"), [("direct", "egl", "opencl"), ("direct", "opencl", "egl"), ("lavapipe", "egl", "egl")]
)
def test_a_shader_and_a_shell_script_in_between(rig, way, source, sink):
    rig.serve(way)
    assert rig.filter(source, sink) == ["", "", INTACT]


def stores(said):
    """What the driver worked on, for each buffer."""
    return re.findall(r"^gpufs: the driver works on the buffer at 0x\w+ (.*)$", said, re.MULTILINE)


@pytest.mark.parametrize(
    ("way", "source", "sink", "expected"),
    [
        ("lavapipe", "egl", "gles", [IN_GPU, IN_GPU]),
        ("lavapipe", "opencl", "egl", [COPIED, IN_GPU]),
        ("lavapipe", "egl", "opencl", [IN_HOST, IN_HOST]),
        ("lavapipe", "d3d9", "egl", [None, IN_GPU]),
        ("direct", "gles", "egl", [COPIED, IN_HOST]),
    ],
)
def test_a_buffer_lies_in_the_gpu_if_its_receiver_can_import_that(rig, way, source, sink, expected):
    rig.serve(way)
    rig.env["GPUFS_STATS"] = "1"
    receiver = rig.start(sink, "sink", stdin=subprocess.DEVNULL)
    said = [ended(rig.start(source, "source", stdin=receiver.stdout), 0), ended(receiver, 0)]
    assert INTACT in said[1] and [stores(text) for text in said] == [[store] * 2 * bool(store) for store in expected]


def test_a_buffer_that_the_driver_refuses_to_import_lies_on_the_host(rig):
    rig.serve("lavapipe")
    rig.env["GPUFS_STATS"] = "1"
    said = rig.run("gl_cases", "whole_pages")
    assert stores(said) == [IN_GPU, IN_GPU, IN_HOST] and "the GPU's memory is not used: the driver gave error" in said


def test_a_store_that_cannot_be_replaced_is_kept(rig):
    rig.serve("lavapipe")
    rig.env["force_gl_names_reuse"] = "false"
    assert "cannot get another store" in rig.run("gl_cases", "an_immutable_store_stays")


@pytest.mark.parametrize("case", cases("opencl_errors"))
def test_opencl_refuses(rig, case):
    rig.serve()
    rig.run("opencl_errors", case)


@pytest.mark.parametrize(
    ("program", "case", "way"),
    [(program, case, way) for program in ["opencl_cases", "gl_cases"] for case in cases(program) for way in WAYS]
    + [("gl_cases", case, "lavapipe") for case in cases("gl_cases")]
    + [("sdi_cases", case, way) for case in cases("sdi_cases") for way in ["direct", "tcp"]],
)
def test_case(rig, program, case, way):
    rig.serve(way)
    rig.run(program, case)


@pytest.mark.parametrize("way", ["direct", "copy"])
@pytest.mark.parametrize("case", cases("sharing_cases"))
def test_opencl_shares_with_gl(rig, case, way):
    rig.serve(way)
    rig.env["GPUFS_OPENCL_AMD"] = "1"
    rig.run("sharing_cases", case)


def test_opencl_shares_with_glx_over_tcp(rig, display):
    rig.serve("tcp")
    rig.env.update(GPUFS_OPENCL_AMD="1", DISPLAY=display)
    rig.run("sharing_cases_glx", "kernels_read_and_write_a_bus_addressable_buffer_of_gl")


def test_sharing_that_is_not_the_layers_own(rig, tmp_path):
    """No OpenCL for the CPU shares with GL. A second copy of the layer makes PoCL one that does."""
    rig.serve()
    lower = shutil.copy(rig.env["OPENCL_LAYERS"], tmp_path)
    rig.env.update(GPUFS_OPENCL_AMD="1", OPENCL_LAYERS=f"{lower}:{rig.env['OPENCL_LAYERS']}")
    for case in ["frames_go_from_the_bus_to_a_texture", "a_kernel_writes_an_external_buffer_of_gl"]:
        rig.run("sharing_cases", case)
    os.unlink(lower)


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


def fail_a_writer_of_gl(rig):
    sink = rig.start("opencl", "sink")
    ended(rig.start("gl_cases", "a_writer_fails", stdin=sink.stdout), 1)
    return sink


def test_a_writer_that_fails_is_dead_though_its_display_ends_in_good_order(rig):
    rig.serve()
    rig.env["END_DISPLAY_AT_EXIT"] = "1"
    assert "the writer died" in ended(fail_a_writer_of_gl(rig), 1)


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


class TestOnAGpu:
    """The machine's own OpenCL and EGL. scripts/test.sh hides GPUs, so run these with `-k TestOnAGpu`."""

    @pytest.fixture
    def rig(self, rig):
        for name in ["OCL_ICD_VENDORS", "__EGL_VENDOR_LIBRARY_FILENAMES", "LIBGL_ALWAYS_SOFTWARE"]:
            del rig.env[name]
            rig.env.update({name: os.environ[name]} if name in os.environ else {})
        # NVIDIA's Vulkan starts by way of its EGL.
        if not rig.gpufs("devices").startswith(b"vulkan"):
            pytest.skip("it needs a GPU")
        return rig

    @pytest.mark.parametrize(("source", "sink"), [("egl", "opencl"), ("opencl", "gles")])
    def test_frames_pass_a_shader_and_never_leave_the_gpu(self, rig, source, sink):
        rig.serve("gpu")
        rig.env["GPUFS_STATS"] = "1"
        written, _, received = rig.filter(source, sink)
        assert INTACT in received and stores(written + received) == [IN_GPU] * 4

    def test_cuda_writes_in_place(self, rig):
        if not shutil.which("nvcc"):
            pytest.skip("it needs CUDA's compiler")
        writer, libraries = rig.gpufs.folder / "cuda", rig.gpufs.binary.parent
        flags = [f"-I{ROOT}/include", f"-L{libraries}", "-lgpufs", f"-Xlinker=-rpath={libraries}"]
        subprocess.run(["nvcc", EXAMPLES / "cuda.cu", "-o", writer, *flags], check=True)
        rig.serve("gpu")
        rig.env["GPUFS_STATS"] = "1"
        for sink in ["opencl", "egl"]:
            received = rig.pipeline([sink, "sink"], [writer])
            assert INTACT in received and stores(received) == [IN_GPU] * 2

    @pytest.mark.parametrize("program", ["opencl_cases", "gl_cases"])
    def test_a_deleted_buffer_gives_its_memory_back(self, rig, program):
        rig.serve("gpu")
        rig.env["GPUFS_STATS"] = "1"
        assert set(stores(rig.run(program, "more_than_a_gpu_holds_comes_and_goes"))) == {IN_GPU}

    @pytest.mark.parametrize("way", ["gpu", "copy"])
    @pytest.mark.parametrize(
        ("program", "case"),
        [
            (program, case)
            for program in ["opencl_cases", "opencl_errors", "gl_cases", "sharing_cases"]
            for case in cases(program)
            # NVIDIA's driver runs an out-of-order queue in order.
            if case != "out_of_order_a_write_passes_a_wait"
        ],
    )
    def test_case(self, rig, program, case, way):
        rig.serve(way)
        rig.env.update(GPUFS_OPENCL_AMD=str(int(program == "sharing_cases")), GPUFS_STATS="1")
        assert stores(rig.run(program, case))[0] == (IN_GPU if way == "gpu" else COPIED)

    def test_a_writer_that_fails_is_dead(self, rig):
        rig.serve("gpu")
        assert "the writer died" in ended(fail_a_writer_of_gl(rig), 1)

    @pytest.mark.parametrize(
        "case",
        [
            "a_wait_holds_up_only_the_gpu",
            "a_context_and_a_program_may_end_during_a_wait",
            "a_context_that_ends_makes_its_writes_or_tells_their_receiver",
            "buffers_may_be_deleted_during_a_wait",
        ],
    )
    def test_the_gpu_waits_and_not_the_thread(self, rig, case):
        rig.serve("gpu")
        rig.run("gl_cases", case)

    def test_a_wait_of_the_gpus_times_out(self, rig):
        rig.serve("gpu")
        rig.env["GPUFS_DIRECTGMA_TIMEOUT"] = "0.5"
        rig.run("gl_cases", "no_marker_is_written_behind_a_wait_that_fails_later")
