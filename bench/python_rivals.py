"""The filter and the solver of examples/python, as one would write them with SciPy and with Numba, in float32."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
import numpy as np
import scipy.ndimage
import scipy.sparse.linalg
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function")


def compiled(function: Function) -> Function:
    result: Function = numba.njit(parallel=True, fastmath=True)(function)
    return result


def scipy_sharpen(photo: Array, sigma: float, amount: float) -> Array:
    blurred = scipy.ndimage.gaussian_filter(photo, sigma, output=np.float32, mode="nearest", truncate=3, axes=(0, 1))
    return np.asarray(np.clip(photo + amount * (photo - blurred) + 0.5, 0, 255), np.uint8)


@compiled
def numba_sharpen(photo: Array, weights: Array, amount: Any, rows: Array, result: Array) -> Array:
    """The innermost loops run along whole rows, so that they become vector code."""
    height, width, radius = photo.shape[0], photo.shape[1], len(weights) // 2
    source, across, out = photo.reshape(height, -1), rows.reshape(height, -1), result.reshape(height, -1)
    for y in numba.prange(height):
        padded = np.empty(4 * (width + 2 * radius), np.float32)
        for at in range(4 * radius):
            padded[at], padded[4 * (width + radius) + at] = photo[y, 0, at % 4], photo[y, width - 1, at % 4]
        middle, row = padded[4 * radius :], across[y]
        for at in range(4 * width):
            middle[at], row[at] = source[y, at], 0
        for tap in range(len(weights)):
            weight, shifted = weights[tap], padded[4 * tap :]
            for at in range(4 * width):
                row[at] += weight * shifted[at]
    for y in numba.prange(height):
        blurred = np.zeros(4 * width, np.float32)
        for tap in range(len(weights)):
            weight, row = weights[tap], across[min(max(y + tap - radius, 0), height - 1)]
            for at in range(4 * width):
                blurred[at] += weight * row[at]
        for at in range(4 * width):
            colour = np.float32(source[y, at])
            sharp = colour + amount * (colour - blurred[at]) + np.float32(0.5)
            out[y, at] = min(max(sharp, np.float32(0)), np.float32(255))
    return result


def scipy_solver(b: Array) -> Callable[[], tuple[Array, int]]:
    matrix = -scipy.sparse.linalg.LaplacianNd(b.shape, boundary_conditions="dirichlet", dtype=b.dtype).tosparse()
    diagonals = matrix.todia().astype(b.dtype)

    def solve() -> tuple[Array, int]:
        steps: list[object] = []
        x, _ = scipy.sparse.linalg.cg(diagonals, b.reshape(-1), rtol=1e-5, callback=steps.append)
        return x.reshape(b.shape), len(steps)

    return solve


@compiled
def numba_solve(b: Array) -> tuple[Array, int]:
    side = len(b)
    x, r, q, p = np.zeros_like(b), b.copy(), np.zeros_like(b), np.zeros((side + 2, side + 2), np.float32)
    p[1:-1, 1:-1] = b
    residual = np.float32((b * b).sum())
    goal, iterations = residual * 1e-10, 0
    while residual > goal:
        product, left = np.float32(0), np.float32(0)
        for i in numba.prange(side):
            for j in range(side):
                here = p[i + 1, j + 1]
                q[i, j] = np.float32(4) * here - p[i, j + 1] - p[i + 2, j + 1] - p[i + 1, j] - p[i + 1, j + 2]
                product += here * q[i, j]
        step = residual / product
        for i in numba.prange(side):
            for j in range(side):
                x[i, j] += step * p[i + 1, j + 1]
                r[i, j] -= step * q[i, j]
                left += r[i, j] * r[i, j]
        keep = left / residual
        for i in numba.prange(side):
            for j in range(side):
                p[i + 1, j + 1] = r[i, j] + keep * p[i + 1, j + 1]
        residual, iterations = left, iterations + 1
    return x, iterations
