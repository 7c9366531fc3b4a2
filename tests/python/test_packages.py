"""The ways to install, and what `gpufs devices` says is missing. docs/install.md says what is left for a release."""

import os
import shutil
import subprocess
import sys

import pytest
from harness import ROOT

sys.path.insert(0, str(ROOT / "packaging"))
import bare_root

needs_conda = pytest.mark.skipif(not shutil.which("micromamba"), reason="glibc 2.28 and the bare root need micromamba")


@pytest.mark.long
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a git checkout")
@pytest.mark.parametrize("way", [pytest.param("wheel", marks=needs_conda), "deb", "pip"])
def test_it_installs_in_a_clean_place_and_runs_the_readmes_three_examples(binary, way):
    command = [sys.executable, ROOT / "packaging/try_installs.py", f"--built={binary.parent}", f"--only={way}"]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=1800, check=True).stdout
    assert {"[63, 62, 61]", "status 6", "10", "[0.0, 2.5, 5.0, 7.5]", f"== {way} works"} <= {*output.splitlines()}


@pytest.mark.long
@needs_conda
def test_the_build_calls_nothing_that_the_oldest_glibc_lacks(binary):
    """A library links all the same, and then fails to load. This build has a newer glibc's versions, so names count."""

    def symbols(*arguments):
        lines = subprocess.check_output(["nm", "--portability", *arguments], text=True).splitlines()
        return [fields[:2] for line in lines if len(fields := line.split()) > 1]

    glibc = bare_root.old_libraries()
    shared = [file for pattern in bare_root.GLIBC for file in glibc.glob(pattern)]
    offered = symbols("--dynamic", "--defined-only", *shared)
    offered += symbols("--defined-only", *glibc.parent.glob("usr/lib64/lib*_nonshared.a"))
    used = symbols("--dynamic", binary, *binary.parent.glob("libgpufs*.so"))
    # Rust's own library looks for newer functions by weak symbols, whose type is `w`.
    needed = {name.split("@")[0] for name, kind in used if kind == "U" and "@GLIBC_" in name}
    assert "mmap" in needed
    assert needed - {name.split("@")[0] for name, _ in offered} == set()


def test_devices_says_what_is_missing_and_only_on_standard_error(binary):
    def devices(*options, **env):
        done = subprocess.run([binary, "devices", *options], env=os.environ | env, capture_output=True, check=True)
        return done.stdout.decode(), done.stderr.decode()

    assert "glslang" not in devices()[1]
    listed, said = devices(PATH="", VK_DRIVER_FILES="/nowhere")
    assert [line.split()[0] for line in listed.splitlines()] == ["cpu", "check"]
    assert "gpufs: missing: glslang, for GLSL and HLSL" in said
    assert "GPU" in said
    assert devices("--device", "cpu", PATH="")[1] == ""
