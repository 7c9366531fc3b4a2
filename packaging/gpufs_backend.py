"""What pip calls to build from source: maturin, and then cargo for the command, as a wheel has one or the other."""

import json
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import maturin
import wheels
from maturin import (  # noqa: F401
    build_editable,
    build_sdist,
    get_requires_for_build_editable,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)


def build_wheel(
    wheel_directory: str, config_settings: Mapping[str, Any] | None = None, metadata_directory: str | None = None
) -> str:
    name: str = maturin.build_wheel(wheel_directory, config_settings, metadata_directory)
    options = maturin.get_maturin_pep517_args(config_settings)
    command = _build_command(_value("--profile", options) or "release", _value("--target", options))
    wheels.add_command(Path(wheel_directory, name), command)
    return name


def _value(flag: str, options: list[str]) -> str | None:
    words = [word for option in options for word in option.split("=", 1)]
    return words[words.index(flag) + 1] if flag in words else None


def _build_command(profile: str, target: str | None) -> Path:
    # With the module's package selected too, cargo reuses all that maturin has compiled.
    packages = ["--package", "gpufs", "--package", "gpufs-python", "--features", "gpufs-python/command"]
    command = ["cargo", "build", "--locked", *packages, "--bin", "gpufs", "--profile", profile]
    command += ["--target", target] if target else []
    output = subprocess.check_output([*command, "--message-format", "json-render-diagnostics"])
    return next(Path(path) for line in output.splitlines() if (path := json.loads(line).get("executable")))
