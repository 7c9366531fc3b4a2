#!/usr/bin/env python3
"""Checks that modules survive `spirv-dis | gpufs asm` and `gpufs dis | spirv-as`, unchanged but for ids.

It takes the shaders of the Amber scripts and the GLSL files under a folder, and builds them with that folder's
tools/amber.py, whose cache it shares. Assemblers number ids as they appear, so each trip must give the very words that
`spirv-dis | spirv-as` does. A shader that is written as assembly must also assemble as it does with spirv-as.
"""

import argparse
import importlib
import os
import re
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

AMBER_SHADER = re.compile(r"(?ms)^[ \t]*SHADER compute ([^\n#]*)[^\n]*\n(.*?)^[ \t]*END\b")
VKSCRIPT_LANGUAGES = {"compute shader": "GLSL", "compute shader spirv": "SPIRV-ASM"}


class Shader(NamedTuple):
    language: str
    source: str
    version: str


def shaders_in(path: Path, amber: ModuleType) -> Iterator[Shader]:
    text = path.read_text()
    version = amber.spirv_version(text)
    if path.suffix == ".comp":
        yield Shader("GLSL", text, "1.5")
    elif text.startswith("#!amber"):
        for heading, source in AMBER_SHADER.findall(text):
            _, language, *options = heading.split()
            yield Shader(language, source, amber.option(options, "TARGET_ENV", version).removeprefix("spv"))
    else:
        parts = re.split(r"(?m)^\[(.*)\][ \t]*\n", text)
        for section, source in zip(parts[1::2], parts[2::2], strict=True):
            if section in VKSCRIPT_LANGUAGES:
                yield Shader(VKSCRIPT_LANGUAGES[section], source, version)


def pipe(data: bytes, *command: str) -> bytes:
    done = subprocess.run([*command, "-o", "-", "-"], input=data, capture_output=True, timeout=60, check=False)
    if done.returncode:
        raise ValueError(f"{' '.join(command)}: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def check(gpufs: str, shader: Shader, module: bytes) -> None:
    def compare(trip: str, got: bytes, wanted: bytes) -> None:
        # The third word names the tool that made the module.
        if (got[:8], got[12:], len(got)) != (wanted[:8], wanted[12:], len(module)):
            raise ValueError(f"{trip} changes the module")

    target = ("--target-env", f"spv{shader.version}")
    theirs = pipe(module, "spirv-dis")
    renumbered = pipe(theirs, "spirv-as", *target)
    compare("spirv-dis | gpufs asm", pipe(theirs, gpufs, "asm"), renumbered)
    compare("gpufs dis | spirv-as", pipe(pipe(module, gpufs, "dis"), "spirv-as", *target), renumbered)
    if shader.language == "SPIRV-ASM":
        compare("gpufs asm in place of spirv-as", pipe(shader.source.encode(), gpufs, "asm", *target), module)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpufs", help="the binary to check")
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    sys.path.insert(0, str(args.folder / "tools"))
    amber = importlib.import_module("amber")

    shaders: dict[Shader, Path] = {}
    for path in sorted(args.folder.rglob("*")):
        if path.suffix in (".amber", ".vkscript", ".comp"):
            found = dict.fromkeys(shaders_in(path, amber), path)
            if not found:
                sys.exit(f"{path}: found no shader")
            shaders |= found

    def passes(shader: Shader) -> bool:
        try:
            check(args.gpufs, shader, amber.build(*shader))
        except (ValueError, amber.Failure) as error:
            print(f"FAIL {shaders[shader]}: {error}", flush=True)
            return False
        return True

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        passed = sum(pool.map(passes, shaders))
    print(f"{passed} of {len(shaders)} modules survive")
    return 0 if 0 < passed == len(shaders) else 1


if __name__ == "__main__":
    sys.exit(main())
