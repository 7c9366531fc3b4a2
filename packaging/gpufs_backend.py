"""What pip calls to build from source. maturin would pack only the module, so here it gives only the metadata."""

import json
import os
import re
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from maturin import (  # noqa: F401
    build_editable,
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)
from wheel.wheelfile import WheelFile

from contents import python_package

PACKAGES = ["gpufs", "gpufs-python", "gpufs-vulkan-driver"]

# Where there is no Rust, maturin would fetch one that only it can find. With this, it says what to install.
os.environ["MATURIN_NO_INSTALL_RUST"] = "1"
os.environ["MATURIN_NO_MISSING_BUILD_BACKEND_WARNING"] = "1"


def build_wheel(
    wheel_directory: str, config_settings: Mapping[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    """`GPUFS_BUILT` may name the folder of a finished build, which is then packed in place of a new one."""
    return pack(Path(os.environ.get("GPUFS_BUILT") or build()), Path(wheel_directory)).name


def build() -> Path:
    command = ["cargo", "build", "--locked", "--release", "--message-format=json-render-diagnostics"]
    command += [f"--package={package}" for package in PACKAGES]
    output = subprocess.check_output(command, env=os.environ | {"PYO3_PYTHON": sys.executable})
    program = next(path for line in output.splitlines() if (path := json.loads(line).get("executable")))
    return Path(program).parent


def pack(
    built: Path,
    out: Path,
    machine: str | None = None,
    files: Mapping[str, Path] = {},
    licences: Mapping[str, bytes] = {},
) -> Path:
    """Makes an uncompressed wheel of a build. `machine` is the build's processor, if that is not this one."""
    with tempfile.TemporaryDirectory() as folder:
        info = Path(folder, prepare_metadata_for_build_wheel(folder))
        fields = (info / "WHEEL").read_text()
        if machine:
            fields = re.sub(r"-linux_\w+", f"-linux_{machine}", fields)
        (info / "WHEEL").write_text(fields)
        for name, text in licences.items():
            (info / "licenses" / name).write_bytes(text)
        contents = {
            **python_package(built),
            **files,
            "gpufs/libgpufs_vulkan.so": built / "libgpufs_vulkan.so",
            f"{info.stem}.data/scripts/gpufs": built / "gpufs",
            **{str(path.relative_to(folder)): path for path in sorted(info.rglob("*")) if path.is_file()},
        }
        path = out / f"{info.stem}-{re.findall(r'Tag: (.+)', fields)[0]}.whl"
        with WheelFile(path, "w", zipfile.ZIP_STORED) as wheel:
            for place, file in contents.items():
                wheel.write(str(file), place)
        return path
