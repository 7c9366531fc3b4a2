"""Every block of code in the pages about Python. A comment after a `print` is what it prints."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from harness import ROOT

PAGES = ["README.md", "docs/python.md", "docs/dask.md"]
# The examples at their own sizes take too long on a debug build.
SMALLER = {"galaxies": "--stars 64 --steps 20", "camera": "--frames 4", "heat": "--side 256", "poisson": "--side 32"}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.S | re.M)


@pytest.fixture
def run(tmp_path, binary):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    path = os.pathsep.join([str(Path(sys.executable).parent), str(binary.parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "PYTEST_PLUGINS": "gpufs.pytest_plugin"}

    def run(*command):
        options = {"cwd": tmp_path, "env": env, "stdout": subprocess.PIPE, "text": True, "timeout": 180}
        return subprocess.run(command, check=True, **options).stdout

    return run


@pytest.mark.parametrize("page", PAGES)
def test_python_blocks_print_what_they_say(page, run, tmp_path):
    tests = [block for block in blocks(page, "python") if "def test_" in block]
    script = "\n".join(block for block in blocks(page, "python") if block not in tests)
    (tmp_path / "page.py").write_text(script)
    expected = re.findall(r"^ *print\(.*\)(?:  |\n *)# (.*)", script, re.M)
    assert expected
    assert run(sys.executable, "page.py").splitlines() == expected
    for test in tests:
        (tmp_path / "test_page.py").write_text(test)
        assert " passed" in run(sys.executable, "-m", "pytest")


@pytest.mark.long
def test_the_examples_commands(run, tmp_path):
    script = "".join(block for page in PAGES[1:] for block in blocks(page, "sh") if "examples/" in block)
    for name, options in SMALLER.items():
        assert f"{name}.py" in script
        script = script.replace(f"{name}.py", f"{name}.py {options}")
    output = run("bash", "-ec", script)
    assert all(words in output for words in ["frame 3: ", "iterations; the potential", "deviation 0.06"]), output
    assert sorted(path.name for path in tmp_path.glob("*.png")) == ["galaxies.png", "sharp.png"]
