"""The wheel and the Debian package, and what `gpufs devices` says is missing."""

import os
import subprocess
import sys

import pytest
from harness import ROOT


@pytest.mark.long
def test_both_install_and_run_the_readmes_examples(binary):
    command = [
        sys.executable,
        ROOT / "packaging/try_installs.py",
        "--debug",
        binary.parent,
        "--only=wheel",
        "--only=deb",
    ]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=1800, check=True).stdout
    assert [line for line in output.splitlines() if line.startswith("==")] == ["== wheel works", "== deb works"]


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
