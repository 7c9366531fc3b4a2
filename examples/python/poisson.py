#!/usr/bin/env python3
"""An iterative solver: Poisson's equation by conjugate gradients, all chained on one queue.

Python never waits for an iteration. Each dispatch is indirect, and the shader that finds the residual small enough sets
their counts to 0, so those that are queued behind it do nothing.
"""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import gpufs

ENTRIES = ("multiply", "choose_step", "advance", "judge", "turn")
multiply, choose_step, advance, judge, turn = (gpufs.Kernel(Path(__file__).with_suffix(".wgsl"), e) for e in ENTRIES)
CELLS_A_WORKGROUP = 64 * 32


def solve(b: NDArray[np.float32], tolerance: float = 1e-5) -> tuple[NDArray[np.float32], int]:
    """The solution for a square of sources, and how many iterations it took."""
    side, workgroups, residual = len(b), -(-b.size // CELLS_A_WORKGROUP), float(np.square(b, dtype=np.float64).sum())
    x, q, sums = (gpufs.zeros(shape, host=False) for shape in (b.shape, b.shape, workgroups))
    r, p = gpufs.array(b, host=False), gpufs.array(b, host=False)
    state = gpufs.array(np.array((residual, residual * tolerance**2, 0, 0, 0), judge.dtype("state", side=side)))
    counts = gpufs.array([workgroups * (residual > 0), 1, 1, residual > 0, 1, 1], np.uint32)
    many, one = counts.part(0, 3), counts.part(3, 6)
    with gpufs.Queue() as queue:
        for _ in range(5 * side + 10):
            queue.run(multiply, p, q, sums, side=side, groups=many)
            queue.run(choose_step, sums, state, side=side, groups=one)
            queue.run(advance, x, r, p, q, sums, state, side=side, groups=many)
            queue.run(judge, sums, state, counts, side=side, groups=one)
            queue.run(turn, r, p, state, side=side, groups=many)
            # Only a glance, which saves queueing more.
            if counts[0] == 0:
                break
    if counts[0]:
        raise ArithmeticError(f"the residual is still {state['residual'] ** 0.5}")
    return x.numpy(), int(state["iterations"])


def charges(side: int) -> NDArray[np.float32]:
    return np.random.default_rng(1).standard_normal((side, side), np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=512)
    parser.add_argument("--device")
    args = parser.parse_args()
    gpufs.use(args.device)
    potential, iterations = solve(charges(args.side))
    print(f"{iterations} iterations; the potential runs from {potential.min():.2f} to {potential.max():.2f}")


if __name__ == "__main__":
    main()
