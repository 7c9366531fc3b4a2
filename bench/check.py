#!/usr/bin/env python3
"""Time the check device against Oclgrind with race detection, on the benchmark's kernels at a small size.

Usage: check.py DIR [KERNEL...], where DIR is a mount of the check device. A finding on it ends the script.
Needs Oclgrind (Debian's oclgrind), PyOpenCL and glslang.
"""

import os
import statistics
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np
from case import Array, Case, floats
from devices import Job, Mount, compile_glsl
from worker import OpenCL

KERNELS = Path(__file__).resolve().parent / "kernels"
OCLGRIND = os.environ.get("OCLGRIND_ICD", "/usr/lib/oclgrind/liboclgrind-rt-icd.so")
RNG = np.random.default_rng(1)


def case(inputs: list[int | Array], outputs: list[int], groups: tuple[int, int], *push: float) -> Case:
    """A number stands for that many words; inputs get random floats."""
    data = [(floats(RNG, 0.25, 1, it) if isinstance(it, int) else it).tobytes() for it in inputs]
    return Case(data, [np.zeros(words, np.uint32) for words in outputs], (*groups, 1), push, accumulates=True)


def cases() -> dict[str, Case]:
    n = 8192
    starts = np.append(0, RNG.integers(0, 33, 2048)).cumsum().astype(np.uint32)
    columns = RNG.integers(0, 2048, starts[-1], np.uint32)
    return {
        "saxpy": case([4 * n, 4 * n], [4 * n], (128, 1), 4 * n, 2.5),
        "mandelbrot": case([], [64 * 48], (4, 3), 64, 48, 64, -2.25, -1.25, 3 / 64),
        "nbody": case([512, 512], [512], (1, 1), 128, 0.01, 0.01),
        "matmul": case([1024, 1024], [1024], (2, 2), 32, 32),
        "reduce": case([n], [32], (32, 1), n),
        "scan": case([n // 2], [n // 2], (16, 1), n // 2),
        "histogram": case([n], [256], (2, 1), n),
        "blur": case([2048], [2048], (4, 2), 64, 32),
        "blackscholes": case([n, n, n], [n, n], (32, 1), n, 0.02, 0.3),
        "sha256": case([16 * 256], [8 * 256], (4, 1), 256),
        "spmv": case([starts, columns, columns.size, 2048], [2048], (16, 1), 2048),
        "uyvy_to_rgba": case([n], [2 * n], (8, 4), 256, 64),
        "transpose": case([2 * n], [2 * n], (4, 4), 128, 128),
        "life": case([RNG.integers(0, 2, 4096, np.uint32)], [4096], (8, 8), 64, 64),
        "softmax": case([16_000], [16_000], (16, 1), 1000),
        "matvec_q4": case([n // 2, 1024, 4096], [8], (8, 1), 4096),
        "bitonic": case([1024], [1024], (4, 1)),
        "kmeans": case([8 * 256, 8 * 64], [256], (4, 1), 256, 64),
    }


def seconds(device: Mount | OpenCL, job: Job) -> float:
    """The faster of two dispatches."""
    device.load(job)
    times = timeit.repeat(device.run, repeat=2, number=1)
    device.free()
    return min(times)


def open_oclgrind() -> OpenCL:
    os.environ.update(OCLGRIND_DATA_RACES="1", PYOPENCL_NO_CACHE="1")
    with tempfile.TemporaryDirectory() as vendors:
        Path(vendors, "oclgrind.icd").write_text(OCLGRIND + "\n")
        return OpenCL(vendors)


def main(mount: str, *names: str) -> None:
    if "device check" not in Path(mount, "info").read_text().splitlines():
        sys.exit(f"{mount} is not a mount of the check device")
    check, oclgrind, chosen, ratios = Mount(mount), open_oclgrind(), cases(), []
    print(f"{'kernel':14}{'check ms':>10}{'Oclgrind ms':>13}{'ratio':>8}")
    for name in names or chosen:
        job = chosen[name].job(compile_glsl((KERNELS / f"{name}.comp").read_text()))
        oclgrind.source = (KERNELS / f"{name}.cl").read_text()
        # Oclgrind 21.10 cannot run the rotations that its own optimiser makes.
        os.environ["OCLGRIND_BUILD_OPTIONS"] = "-cl-opt-disable" if name == "sha256" else ""
        ours, theirs = seconds(check, job), seconds(oclgrind, job)
        ratios.append(theirs / ours)
        print(f"{name:14}{ours * 1e3:10.1f}{theirs * 1e3:13.1f}{ratios[-1]:8.1f}", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.1f}, least {min(ratios):.1f}")


if __name__ == "__main__":
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        sys.exit(__doc__)
    main(*sys.argv[1:])
