#!/usr/bin/env python3
"""A stencil over a Dask array: heat spreads over an insulated plate. It needs Dask, with `distributed`."""

import argparse
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from distributed import Client

import gpufs
import gpufs.dask

step = gpufs.Kernel(Path(__file__).with_suffix(".wgsl"))


def spread(plate: Any, steps: int) -> Any:
    for _ in range(steps):
        plate = gpufs.dask.map_chunks(step, plate, halo=1, boundary="nearest", rate=0.2)
    return plate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=8192)
    parser.add_argument("--steps", type=int, default=4)
    parser.add_argument("--scheduler", help="the address of a cluster [default: two processes here]")
    args = parser.parse_args()
    plate = da.random.default_rng(1).random((args.side, args.side), dtype=np.float32, chunks=min(args.side // 2, 2048))
    local = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with Client(args.scheduler) if args.scheduler else Client(**local):
        later = spread(plate, args.steps)
        figures = da.compute(*(f(heat, dtype=np.float64) for heat in (plate, later) for f in (da.mean, da.std)))
    print("before: mean {:.5f}, deviation {:.3f}\nafter:  mean {:.5f}, deviation {:.3f}".format(*figures))


if __name__ == "__main__":
    main()
