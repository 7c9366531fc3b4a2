#!/usr/bin/env python3
"""What `gpufs bench --device vulkan` is held against: PyTorch's copies and launches, and plain Vulkan's polled submit.

Each line has a figure's name, its median and its unit, as `gpufs bench` prints them. It needs an NVIDIA GPU.
"""

import argparse
import statistics
import timeit
from collections.abc import Callable
from pathlib import Path

import torch
from devices import Job, Vulkan, compile_glsl

BYTES = 64 << 20  # as in `gpufs bench`
SAMPLES = 40
REPEATS = 200


def seconds(work: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(lambda: (work(), torch.cuda.synchronize()), repeat=SAMPLES, number=1))


def figure(name: str, value: float, unit: str) -> None:
    print(f"{name:24} {value:9.3f} {unit}", flush=True)


def copies(kind: str) -> None:
    host = torch.ones(BYTES, dtype=torch.uint8, pin_memory=kind == "pinned")
    device = host.cuda()
    figure(f"torch_{kind}_upload", BYTES / seconds(lambda: device.copy_(host)) / 1e9, "GB/s")
    figure(f"torch_{kind}_download", BYTES / seconds(lambda: host.copy_(device)) / 1e9, "GB/s")


def launches() -> None:
    one = torch.ones(1, device="cuda")
    figure("torch_launch", seconds(lambda: [one.add_(1) for _ in range(REPEATS)]) / REPEATS * 1e6, "us")


def polled_submit(empty: bytes) -> None:
    vulkan = Vulkan("")
    vulkan.load(Job(empty, []))
    figure("vulkan_polled_submit", seconds(lambda: vulkan.run_polled(REPEATS)) / REPEATS * 1e6, "us")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spirv", type=Path, metavar="FILE", help="an empty shader, for a machine with no glslang")
    spirv = parser.parse_args().spirv
    copies("pinned")
    copies("pageable")
    launches()
    polled_submit(spirv.read_bytes() if spirv else compile_glsl("#version 450\nvoid main() {}\n"))


if __name__ == "__main__":
    main()
