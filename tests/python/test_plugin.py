"""The fixture, in a project's own pytest run."""

import subprocess
import sys

from harness import ROOT

PROJECT = f"""
import numpy as np, pytest, gpufs

racy = gpufs.Kernel({str(ROOT / "examples/racy.comp")!r}, device="cpu")
lanes = gpufs.Kernel('''
    @group(0) @binding(0) var<storage, read_write> size: u32;
    @compute @workgroup_size(64) fn main(@builtin(subgroup_size) lanes: u32) {{ size = lanes; }}
''')

def test_with_it(gpufs_check):
    racy(np.zeros(64, np.uint32))

def test_on_a_queue(gpufs_check):
    with gpufs.Queue("cpu") as queue:
        queue.run(racy, gpufs.zeros(64, np.uint32))

def test_without_it():
    racy(np.zeros(64, np.uint32))

@pytest.mark.parametrize("gpufs_check", [4, 64], indirect=True)
def test_lanes(gpufs_check, request):
    lanes(size := np.zeros(1, np.uint32), groups=1)
    assert (gpufs_check.name, size[0]) == ("check", request.node.callspec.params["gpufs_check"])
"""


def test_findings_fail_just_the_tests_that_ask_for_them(tmp_path):
    (tmp_path / "test_project.py").write_text(PROJECT)

    def report(*options):
        command = [sys.executable, "-m", "pytest", "-p", "gpufs.pytest_plugin", "--tb=line", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False).stdout

    some = report()
    assert "2 failed, 3 passed" in some
    assert "gpufs.FindingError: race: " in some
    assert "racy.comp:11" in some
    assert "3 failed, 2 passed" in report("--gpufs-check")


ALLOWING = f"""
import numpy as np, pytest, gpufs

racy = gpufs.Kernel({str(ROOT / "examples/racy.comp")!r})

@pytest.mark.gpufs_allow("barrier", "race:examples/racy.comp:11")
def test_marked(gpufs_check):
    racy(np.zeros(64, np.uint32))

@pytest.mark.gpufs_allow("race:racy.comp:12")
def test_marked_elsewhere(gpufs_check):
    racy(np.zeros(64, np.uint32))
"""


def test_rules_make_findings_warnings(tmp_path):
    (tmp_path / "test_project.py").write_text(ALLOWING)

    def run(*options):
        command = [sys.executable, "-m", "pytest", "-p", "gpufs.pytest_plugin", "--strict-markers", *options]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120, check=False)

    marked = run().stdout
    assert "1 failed, 1 passed, 1 warning" in marked
    assert "FindingWarning: race: " in marked
    allowed = run("--gpufs-allow", "race")
    assert (allowed.returncode, "2 passed, 2 warnings" in allowed.stdout) == (0, True)
    assert "the kinds are out-of-bounds, race" in run("--gpufs-allow", "races").stderr
