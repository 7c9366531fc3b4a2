"""`gpufs directgma`: programs that were written for AMD's cards, with nothing else set up."""

import os
import shutil
import subprocess
import sys

import pytest
from harness import PATIENCE, ROOT, x_server

EXAMPLES, CASES = ROOT / "examples/directgma", ROOT / "tests/directgma"
LIBRARIES = ["libgpufs_opencl.so", "libgpufs_gl.so", "libgpufs_adl.so"]
LISTS = ["OPENCL_LAYERS", "LD_PRELOAD", "LD_LIBRARY_PATH", "CPATH"]


@pytest.fixture
def directgma(gpufs, tmp_path, tmp_path_factory):
    env = {name: value for name, value in gpufs.env.items() if name not in [*LISTS, "POCL_DEVICES", "DISPLAY"]}
    env |= {"OCL_ICD_VENDORS": "pocl.icd", "POCL_CACHE_DIR": tmp_path_factory.getbasetemp() / "pocl"}
    env |= {"__EGL_VENDOR_LIBRARY_FILENAMES": "/usr/share/glvnd/egl_vendor.d/50_mesa.json", "TMPDIR": tmp_path}

    def run(*arguments, status=0, binary=gpufs.binary, **more):
        options = {"cwd": tmp_path, "capture_output": True, "text": True, "timeout": 4 * PATIENCE}
        done = subprocess.run([binary, "directgma", *arguments], env=env | more, check=False, **options)
        assert done.returncode == status, done.stderr
        return done

    return run


def variables(done):
    return dict(line.partition("=")[::2] for line in done.stdout.split("\0"))


@pytest.mark.parametrize(("more", "real"), [({}, 2), ({"POCL_DEVICES": "pthread"}, 1)])
def test_a_program_for_two_of_amds_gpus_builds_and_runs(gpufs, directgma, more, real):
    directgma("cc", "-Wall", "-Werror", CASES / "two_gpus.c", f"-iquote{EXAMPLES}", "-lOpenCL")
    connect = f"--connect={gpufs.serve('--device=cpu')[1]}"
    assert directgma(connect, "./a.out", **more).stdout == f"{real}\n"
    if real == 1:
        assert "count == 2" in directgma(connect, "./a.out", status=1, GPUFS_OPENCL_SECOND_DEVICE="0", **more).stderr


@pytest.mark.parametrize("compiler", ["cc -xc -std=c99", "c++ -xc++ -std=c++98"])
def test_each_header_that_has_amds_declarations(directgma, tmp_path, compiler):
    for header in ["CL/cl_ext.h", "CL/opencl.h", "gpufs_opencl.h"]:
        (tmp_path / "source").write_text(f'#include "{header}"\ncl_bus_address_amd a; cl_device_topology_amd t;\n')
        flags = ["-Wall", "-Werror", "-pedantic", "-DCL_TARGET_OPENCL_VERSION=120", "-fsyntax-only", "-I/usr/include"]
        directgma(*compiler.split(), *flags, "source")


def test_an_installation_whose_paths_have_spaces(gpufs, directgma, tmp_path):
    prefix, temporary = tmp_path / "my prefix", tmp_path / "my files"
    temporary.mkdir()
    subprocess.run([ROOT / "scripts/install.sh", prefix, gpufs.binary.parent], check=True)
    assert not list(prefix.rglob("libatiadl*")) + list(prefix.rglob("cl_ext.h"))
    script = 'cc "$1/opencl.c" -o cl -lOpenCL; cc "$1/gl.c" -o gl -lEGL -lOpenGL; ./cl sink | ./gl source'
    more = {"binary": prefix / "bin/gpufs", "TMPDIR": temporary, "GPUFS": gpufs.serve("--device=cpu")[1]}
    assert directgma("sh", "-ec", script, "sh", EXAMPLES, **more).stderr == "12 frames arrived intact\n"
    shutil.rmtree(prefix)


def test_a_folder_for_wine_that_path_cannot_hold(gpufs, directgma, tmp_path):
    (folder := tmp_path / "a:b").mkdir()
    for library in LIBRARIES:
        (folder / library).symlink_to(gpufs.binary.parent / library)
    binary = shutil.copy(gpufs.binary, folder)
    directgma("true", binary=binary)
    (folder / "gpufs-wine").mkdir()
    assert "a:b/gpufs-wine, which has a colon" in directgma("true", status=125, binary=binary).stderr
    os.unlink(binary)


def test_the_buffers_are_on_the_device_that_is_named(gpufs, directgma):
    address = gpufs.serve("--device=cpu", "--device=check")[1]
    directgma("cc", EXAMPLES / "opencl.c", "-lOpenCL")
    script = 'mkfifo said; ./a.out sink >said & exec <said; read -r line; "$0" read --device cpu info; '
    script += '"$0" read --device check info; kill $!'
    said = directgma("--connect", address, "--device=check", "sh", "-c", script, gpufs.binary).stdout
    assert [line != "buffers 0" for line in said.splitlines() if line.startswith("buffers ")] == [False, True]
    assert "nosuch" in directgma("--connect", address, "--device=nosuch", "true", status=125).stderr


def test_what_the_user_had_is_kept(gpufs, directgma):
    alone = variables(directgma("env", "-0"))
    assert not any(":" in alone[name] for name in LISTS)
    assert list(gpufs.folder.iterdir()) == [], "it started a server"
    own = {"OPENCL_LAYERS": "trace.so", "LD_PRELOAD": "libm.so.6", "LD_LIBRARY_PATH": "/a:/b", "CPATH": "/c"}
    own |= {"POCL_DEVICES": "basic", "GPUFS_OPENCL_AMD": "0"}
    expected = own | {name: f"{alone[name]}:{own[name]}" for name in ["OPENCL_LAYERS", "CPATH"]}
    expected |= {name: f"{own[name]}:{alone[name]}" for name in ["LD_PRELOAD", "LD_LIBRARY_PATH"]}
    assert variables(directgma("env", "-0", **own)).items() >= expected.items()
    twice = variables(directgma(gpufs.binary, "directgma", "env", "-0"))
    assert all(twice[name] == alone[name] for name in ["OPENCL_LAYERS", "LD_PRELOAD"])


def test_headers_keep_their_dates_and_come_back(directgma):
    header = variables(directgma("env", "-0"))["CPATH"] + "/CL/cl_ext.h"
    os.utime(header, (1, 1))
    directgma("true")
    assert os.stat(header).st_mtime == 1
    os.unlink(header)
    directgma("test", "-s", header)


def test_the_status_is_the_commands(directgma):
    directgma("sh", "-c", "exit 7", status=7)
    directgma("--", "sh", "-c", "kill $$", status=-15)
    assert "./absent" in directgma("./absent", status=127).stderr
    directgma("/", status=126)


def test_what_is_missing_is_named(gpufs, directgma, tmp_path):
    assert "absent.sock" in directgma("--connect", gpufs.folder / "absent.sock", "true", status=125).stderr
    (tmp_path / "a:b").mkdir()
    assert "set TMPDIR" in directgma("true", status=125, TMPDIR=tmp_path / "a:b").stderr
    alone = shutil.copy(gpufs.binary, tmp_path)
    for library in LIBRARIES:
        said = directgma("true", status=125, binary=alone).stderr
        assert library in said and "cargo build --release --workspace" in said
        (tmp_path / library).symlink_to(gpufs.binary.parent / library)
    directgma("true", binary=alone)
    os.unlink(alone)


@pytest.mark.parametrize(
    ("screens", "expected"),
    [(["64x48x24"], "0 64 48 24\n0 64 48 24\n"), (["64x48x24", "32x16x16"], "0 64 48 24\n1 32 16 16\n")],
)
def test_the_display_library_lists_the_screens(directgma, screens, expected):
    with x_server(*screens) as display:
        assert directgma(sys.executable, CASES / "with_adl.py", DISPLAY=display).stdout == expected


def test_the_display_library_says_that_there_is_no_x_server(directgma):
    assert "xvfb-run" in directgma(sys.executable, CASES / "with_adl.py", status=3).stderr
