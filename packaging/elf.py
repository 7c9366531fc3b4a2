"""What a binary asks of the system."""

import os
import re
import subprocess
from pathlib import Path


def needed(binary: Path) -> list[str]:
    return re.findall(r"\(NEEDED\).*\[(.+)\]", _readelf("--dynamic", binary))


def glibc_version(binaries: list[Path]) -> tuple[int, int]:
    """The oldest that has all their symbols."""
    text = "".join(_readelf("--version-info", binary).partition("Version needs")[2] for binary in binaries)
    return max((int(major), int(minor)) for major, minor in re.findall(r"Name: GLIBC_(\d+)\.(\d+)", text))


def _readelf(option: str, binary: Path) -> str:
    return subprocess.check_output(["readelf", "--wide", option, binary], text=True, env={**os.environ, "LC_ALL": "C"})
