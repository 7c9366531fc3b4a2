"""Windows programs on real Direct3D, under Wine. Only scripts/test_wine.sh runs these, so the name is not a test's."""

import os
import re
import shutil
import subprocess
from functools import cache

import pytest
import test_directgma as linux
from harness import PATIENCE, ROOT, until
from pages import blocks
from test_directgma import INTACT, ended

EXAMPLES, CASES = linux.EXAMPLES / "windows", linux.CASES / "windows"
build, display = linux.build, linux.display


def cases(program):
    return [(program, it) for it in re.findall(r"^CASE\((\w+)\)", (CASES / f"{program}.cpp").read_text(), re.M)]


def manual(words):
    """The command that runs the block with these words. The debug build stands for the release build."""
    (block,) = [it for it in blocks(ROOT / "docs/sdi.md") if words in it.text]
    return ["bash", "-ec", f"cargo() {{ :; }}\n{block.code}"]


@pytest.fixture(scope="module")
def checkout(binary, tmp_path_factory):
    """One in which the DLL has been built as the manual says."""
    folder = tmp_path_factory.mktemp("a checkout")
    for name in ["examples", "include", "scripts", "wine"]:
        shutil.copytree(ROOT / name, folder / name)
    (built := folder / "target/release").mkdir(parents=True)
    for path in [binary, *binary.parent.glob("libgpufs*.so")]:
        shutil.copy(path, built)
    env = os.environ | {"CFLAGS": "-Werror", "CARGO_TARGET_DIR": ""}
    subprocess.run(manual("build_wine.sh"), cwd=folder, env=env, check=True)
    yield folder
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def exe(checkout):
    """With `mingw`, the header has a true destructor as AMD's does, and so the vtables have mingw's layout."""
    headers = {"msvc": checkout / "target/release/gpufs-wine/include", "mingw": checkout / "mingw"}
    header = shutil.copytree(headers["msvc"], headers["mingw"]) / "AmdDxExtSDIApi.h"
    before, after = header.read_text().split("void destructor()")
    header.write_text(f"{before}~IAmdDxExtInterface(){after}")

    @cache
    def exe(name, layout="msvc"):
        source, made = (
            next(filter(os.path.exists, [EXAMPLES / f"{name}.cpp", CASES / f"{name}.cpp"])),
            checkout / layout,
        )
        flags = ["-static", "-Wall", "-Wextra", "-Werror", f"-I{headers[layout]}", "-ld3d9", "-ld3d10", "-ld3d11"]
        subprocess.run(["x86_64-w64-mingw32-g++", source, "-o", f"{made}-{name}.exe", *flags], check=True)
        return f"{made}-{name}.exe"

    return exe


@pytest.fixture(scope="module")
def wine(display, tmp_path_factory):
    """The variables of a new prefix. Without Mono and Gecko, Wine offers no download."""
    prefix = tmp_path_factory.mktemp("wine")
    variables = {"WINEPREFIX": str(prefix), "DISPLAY": display, "WINEDEBUG": "-all"}
    variables["WINEDLLOVERRIDES"] = "mscoree,mshtml,winemenubuilder.exe,winedbg.exe="
    options = {"env": os.environ | variables, "stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL}
    subprocess.run(["wine", "wineboot", "--init"], check=True, **options)
    # It keeps Wine's own processes running, so that no test waits for them to start or to end.
    with subprocess.Popen(["wine", "notepad"], **options):
        yield variables
        subprocess.run(["wineserver", "--kill"], check=True, **options)
    shutil.rmtree(prefix)


class Rig(linux.Rig):
    def start(self, program, *arguments, **options):
        if str(program).endswith(".exe"):
            return super().start("gpufs", "directgma", "--", "wine", program, *arguments, **options)
        return super().start(program, *arguments, **options)


@pytest.fixture
def rig(gpufs, build, checkout, wine, tmp_path_factory):
    rig = Rig(gpufs, build, tmp_path_factory.getbasetemp() / "pocl")
    rig.env.update(wine, PATH=f"{checkout}/target/release:{os.environ['PATH']}")
    return rig


def unix(text):
    return text.replace("\r\n", "\n")


@pytest.mark.parametrize("way", ["direct", "tcp"])
@pytest.mark.parametrize("role", ["sink", "source"])
@pytest.mark.parametrize(("program", "layout"), [("d3d11", "msvc"), ("d3d11", "mingw"), ("d3d9", "msvc")])
def test_frames_pass_to_and_from_opencl(rig, exe, program, layout, role, way):
    rig.serve(way)
    ends = {"sink": "opencl", "source": "opencl", role: exe(program, layout)}
    assert unix(rig.pipeline([ends["sink"], "sink"], [ends["source"], "source"])) == INTACT
    until(lambda: b"\nbuffers 0\n" in rig.gpufs("read", "info"))


def test_the_manual(rig, checkout):
    rig.serve()
    del rig.env["OPENCL_LAYERS"], rig.env["LD_PRELOAD"]
    done = subprocess.run(
        manual("wine d3d11.exe"), cwd=checkout, env=rig.env, capture_output=True, text=True, timeout=4 * PATIENCE
    )
    assert (done.returncode, done.stderr) == (0, 2 * INTACT)


def run_case(rig, program, case):
    """The DLL must say what the case expects, and nothing else."""
    # A case ends with its device in use, and Wine's thread for commands may then crash as it is killed.
    rig.env["WINE_D3D_CONFIG"] = "csmt=0"
    said, is_expected = "", True
    for line in rig.run(program, case).splitlines():
        if line.startswith("expected: "):
            assert line.removeprefix("expected: ") in said
            is_expected = True
        else:
            assert is_expected, said
            said, is_expected = line, False
    assert is_expected, said


@pytest.mark.parametrize("way", ["direct", "tcp"])
@pytest.mark.parametrize(("program", "case"), cases("d3d11_cases") + cases("d3d9_cases"))
def test_case(rig, exe, program, case, way):
    rig.serve(way)
    run_case(rig, exe(program), case)


@pytest.mark.parametrize(
    "case",
    [
        "either_method_of_the_extension_may_come_first",
        "a_bad_first_call_does_not_choose_the_layout",
        "direct3d_10",
        "pinned_memory",
    ],
)
def test_case_with_the_layout_of_mingw(rig, exe, case):
    rig.serve()
    run_case(rig, exe("d3d11_cases", "mingw"), case)


@pytest.mark.parametrize("program", ["d3d11", "d3d9"])
class TestFailure:
    def test_a_killed_writer_ends_a_wait(self, rig, exe, program):
        rig.serve()
        sink, source = rig.stalled(exe(program))
        source.kill()
        assert "the writer died before the marker reached 3" in ended(sink, 1)

    def test_a_killed_server_ends_a_wait(self, rig, exe, program):
        server = rig.serve()
        sink, _ = rig.stalled(exe(program))
        server.kill()
        assert "server" in ended(sink, 1)

    def test_a_killed_receiver_fails_a_write(self, rig, exe, program):
        rig.serve()
        sink, source = rig.stalled(exe(program))
        sink.kill()
        until(lambda: b"directgma.marker" not in rig.gpufs("ls", "named"))
        source.stdin.write(b"free\n" * 10)
        source.stdin.flush()
        assert "deleted" in ended(source, 1)

    def test_a_timeout_ends_a_wait(self, rig, exe, program):
        rig.serve()
        rig.env["GPUFS_DIRECTGMA_TIMEOUT"] = "0.05"
        assert "GPUFS_DIRECTGMA_TIMEOUT passed" in ended(rig.start(exe(program), "sink"), 1)

    def test_a_missing_server_is_named(self, rig, exe, program, checkout):
        rig.env["GPUFS"] = str(rig.gpufs.folder / "absent.sock")
        # `gpufs directgma` would notice first.
        assert "absent.sock" in ended(rig.start(checkout / "target/release/gpufs-wine/wine", exe(program), "sink"), 1)


def test_a_program_gets_its_arguments_and_gives_its_status(rig, exe):
    process = rig.start(exe("arguments"), "two words", "", 'a"b', "c\\", "$HOME")
    assert ended(process, 42) == ""
    assert process.stdout.read() == b'[two words][][a"b][c\\][$HOME]'
    assert list(rig.gpufs.folder.iterdir()) == [], "it has started a server"


def test_a_missing_program_is_reported(rig):
    assert "cannot start the program" in ended(rig.start("absent.exe"), 127)


def test_a_dll_that_was_not_built_is_reported(rig, checkout):
    built = checkout / "target/release/gpufs-wine"
    hidden = built.rename(checkout / "hidden")
    try:
        assert "build_wine.sh" in ended(rig.start("program.exe"), 125)
    finally:
        hidden.rename(built)


def test_the_options_of_wine_pass(rig):
    process = rig.start("gpufs", "directgma", "--", "gpufs", "directgma", "--", "wine", "--version")
    ended(process, 0)
    assert process.stdout.read().startswith(b"wine-")


def test_a_folder_called_wine_on_path_is_passed_over(rig, checkout):
    assert (checkout / "wine").is_dir()
    rig.env["PATH"] = f"{checkout}:{rig.env['PATH']}"
    rig.run("gpufs", "directgma", "--", "wine", "--version")
