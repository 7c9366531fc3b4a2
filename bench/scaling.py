#!/usr/bin/env python3
"""Holds one server with N threads against N servers with one thread each, on kernels that are bound by arithmetic."""

import argparse
import os
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from devices import Mount
from more import kmeans
from run import spirv_of
from servers import mounted
from suite import mandelbrot, matmul, nbody, sha256

SECONDS = 0.4
ROUNDS = 3
SCALE = 8


def runs_a_second(device: Mount) -> float:
    start, runs = time.perf_counter(), 0
    while (elapsed := time.perf_counter() - start) < SECONDS:
        device.run()
        runs += 1
    return runs / elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpufs", help="the program")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), metavar="N")
    parser.add_argument("--spirv", type=Path, metavar="DIR", help="keep SPIR-V here, for a machine with no glslang")
    options = parser.parse_args()
    count = options.threads
    with ExitStack() as stack:
        folder = options.spirv or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        roots = [stack.enter_context(mounted(options.gpufs, "--threads", str(n)))[0] for n in [count] + [1] * count]
        together, *apart = (Mount(str(root)) for root in roots)
        pool = stack.enter_context(ThreadPoolExecutor(count))
        print(f"{'jobs a second':14} {f'{count} threads':>12} {f'{count} processes':>14} {'ratio':>6}")
        for build in (mandelbrot, nbody, matmul, sha256, kmeans):
            spirv = spirv_of(Path(__file__).with_name("kernels").joinpath(f"{build.__name__}.comp").read_text(), folder)
            job = build(np.random.default_rng(1), SCALE).job(spirv)
            for device in (together, *apart):
                device.load(job)
            rounds = [(runs_a_second(together), sum(pool.map(runs_a_second, apart))) for _ in range(ROUNDS)]
            threads, processes = map(max, zip(*rounds, strict=True))
            print(f"{build.__name__:14} {threads:12.1f} {processes:14.1f} {threads / processes:6.2f}", flush=True)
            for device in (together, *apart):
                device.free()


if __name__ == "__main__":
    main()
