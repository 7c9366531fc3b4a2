#!/usr/bin/env python3
"""Times `c` on generated shaders of growing size, cold and then from the cache. Mount with an empty GPUFS_CACHE."""

import argparse
import os
import random
import struct
import timeit
from collections.abc import Callable
from pathlib import Path

from devices import compile_glsl

HEAD = """#version 450
layout(local_size_x = 64) in;
layout(binding = 0) buffer Data { float data[]; };
shared float tile[64];
void main() {
    uint i = gl_GlobalInvocationID.x, lane = gl_LocalInvocationID.x;
    float v0 = data[i], v1 = data[i + 1], v2 = data[i + 2], v3 = data[i + 3], v4 = data[i + 4], v5 = data[i + 5];
"""
TAIL = "data[i] = v0 + v1 + v2 + v3 + v4 + v5;\n}\n"


def arithmetic(rng: random.Random) -> str:
    a, b, c = (f"v{n}" for n in rng.sample(range(6), 3))
    k = f"{rng.random():.3f}"
    return rng.choice([f"{a} = {a} * {k} + {b};", f"{a} = max({a}, {b}) - {c} * {k};", f"{a} += {b} * {c};"])


def memory(rng: random.Random) -> str:
    a, n = f"v{rng.randrange(6)}", rng.randrange(4096)
    accesses = [f"{a} += data[i + {n}];", f"data[i + {n}] = {a};", f"{a} += data[uint({a}) + {n}];"]
    return rng.choice(accesses) + arithmetic(rng) + arithmetic(rng)


def branches(rng: random.Random) -> str:
    a, b = (f"v{n}" for n in rng.sample(range(6), 2))
    return rng.choice(
        [
            f"if ({a} < {b}) {{ {memory(rng)} }} else {{ {arithmetic(rng)} }}",
            f"for (int k = 0; k < int({a}); k++) {{ {arithmetic(rng)} {arithmetic(rng)} }}",
            f"{a} = sin({b}); {arithmetic(rng)}",
            memory(rng),
        ]
    )


def barriers(rng: random.Random) -> str:
    a, n = f"v{rng.randrange(6)}", rng.randrange(64)
    return f"tile[lane] = {a}; barrier(); {a} += tile[(lane + {n}) % 64]; barrier(); {memory(rng)} {arithmetic(rng)}"


def instructions(spirv: bytes) -> int:
    at, count = 20, 0
    while at < len(spirv):
        at, count = at + 4 * struct.unpack_from("<H", spirv, at + 2)[0], count + 1
    return count


def shader(line: Callable[[random.Random], str], size: int) -> bytes:
    """A module of about `size` instructions."""

    def with_lines(count: int) -> bytes:
        rng = random.Random(size)
        return compile_glsl(HEAD + "\n".join(line(rng) for _ in range(count)) + TAIL)

    lines = 100
    for _ in range(3):
        lines = max(1, lines * size // instructions(with_lines(lines)))
    return with_lines(lines)


def compile_ms(root: Path, spirv: bytes) -> float:
    with open(root / "ctl", "r+b", buffering=0) as ctl:
        ctl.write(b"autofree\nn s\n")
        folder = root / os.read(ctl.fileno(), 64).decode().strip()
        (folder / "shader").write_bytes(spirv)
        with open(folder / "ctl", "wb", buffering=0) as shader_ctl:
            return 1e3 * timeit.timeit(lambda: shader_ctl.write(b"c\n"), number=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mount", type=Path)
    parser.add_argument("--sizes", type=int, nargs="+", default=[500, 5000, 50_000], metavar="INSTRUCTIONS")
    options = parser.parse_args()
    print(f"{'kind':12} {'instructions':>12} {'cold ms':>10} {'cached ms':>10}")
    for line in (arithmetic, memory, branches, barriers):
        for size in options.sizes:
            spirv = shader(line, size)
            cold, *cached = (compile_ms(options.mount, spirv) for _ in range(4))
            print(f"{line.__name__:12} {instructions(spirv):12} {cold:10.1f} {min(cached):10.2f}", flush=True)


if __name__ == "__main__":
    main()
