"""What pip calls to build from source. maturin builds only the module, so cargo builds the command for it to pack."""

import json
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin
from maturin import (  # noqa: F401
    build_editable,
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)

# maturin packs this folder if it is there. pip installs its `scripts` as commands, and its `platlib` as packages.
DATA = Path("gpufs._native.data")
# What the wheel holds besides the module: its place in DATA, and its package, whose build gives a file of that name.
BUILT = {
    "scripts/gpufs": "gpufs",
    "platlib/gpufs/libgpufs_vulkan.so": "gpufs-vulkan-driver",
}


def build_wheel(
    wheel_directory: str,
    config_settings: Mapping[str, Any] | None = None,
    metadata_directory: str | None = None,
    extra: Mapping[str, Path] = {},
) -> str:
    """`extra` has more files, by their places in DATA."""
    files = {**_build(maturin.get_maturin_pep517_args(config_settings)), **extra}
    shutil.rmtree(DATA, ignore_errors=True)
    try:
        for place, file in files.items():
            (DATA / place).parent.mkdir(parents=True, exist_ok=True)
            (DATA / place).symlink_to(file)
        return str(maturin.build_wheel(wheel_directory, config_settings, metadata_directory))
    finally:
        shutil.rmtree(DATA)


def _build(options: list[str]) -> dict[str, Path]:
    words = [word for option in options for word in option.split("=", 1)]
    chosen = {flag: words[words.index(flag) + 1] for flag in ("--profile", "--target") if flag in words}
    # With the module's package selected too, cargo picks the features that maturin will, and compiles each crate once.
    command = ["cargo", "build", "--locked", "--package=gpufs-python", "--features=gpufs-python/command"]
    command += [f"--package={package}" for package in BUILT.values()]
    command += [f"{flag}={value}" for flag, value in ({"--profile": "release"} | chosen).items()]
    output = subprocess.check_output([*command, "--message-format=json-render-diagnostics"])
    paths = (Path(path) for line in output.splitlines() for path in json.loads(line).get("filenames", []))
    made = {path.name: path for path in paths}
    return {place: made[Path(place).name] for place in BUILT}
