"""What the tests of the Vulkan driver share: its C programs, their cases, and lavapipe."""

import os
import re
from pathlib import Path

from harness import ROOT
from installation import STRICT, run

SOURCES = ROOT / "tests/driver"
# Each case of plain Vulkan, with its program.
CORE = {
    case: f"./{name}"
    for name in ("core", "images")
    for case in re.findall(r"^CASE\((\w+)\)", (SOURCES / f"{name}.c").read_text(), re.MULTILINE)
}
# .ci/run names Mesa 26's. Debian 12's is too old for descriptors that change after they are bound.
LAVAPIPE = os.environ.get("GPUFS_TEST_LAVAPIPE")
ON_LAVAPIPE = [case for case in CORE if LAVAPIPE or case != "descriptors_may_change_after_they_are_bound"]


def lavapipe_manifest():
    """It is looked for only when needed, so the tests of a GPU run on a machine without it."""
    return LAVAPIPE or str(next(Path("/usr/share/vulkan/icd.d").glob("lvp_icd*.json")))


def build(folder):
    for source in SOURCES.glob("*.comp"):
        run(
            "glslangValidator",
            "-g",
            "--target-env",
            "vulkan1.2",
            source.name,
            "-o",
            folder / f"{source.stem}.spv",
            cwd=SOURCES,
        )
    run("spirv-as", "--target-env", "vulkan1.2", SOURCES / "entries.spvasm", "-o", folder / "entries.spv")
    for name in ["core", "images", "ours", "remote"]:
        run("cc", *STRICT, SOURCES / f"{name}.c", "-o", folder / name, "-lvulkan", "-lpthread")
    return folder


def said(done, status=0):
    """Its one sentence."""
    lines = [line for line in done.stderr.splitlines() if line.startswith("gpufs: ")]
    assert (done.returncode, len(lines)) == (status, 1), done.stderr
    return lines[0]
