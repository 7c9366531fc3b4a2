"""More kernels, of kinds that suite.py lacks. Run them with --suite."""

import numpy as np
from case import Builder, Case, Rng, cover, floats, repeat


def transpose(rng: Rng, scale: int) -> Case:
    width, height = 2080, 2016
    matrix = floats(rng, -1, 1, height, width)
    groups = (width // 32, height // 32, scale)
    return Case(repeat(scale, matrix), [np.ascontiguousarray(matrix.T)], groups, (width, height), scale)


def life(rng: Rng, scale: int) -> Case:
    width, height = 2000, 2000
    board = rng.integers(0, 2, (height, width), np.uint32)
    around = sum(np.roll(board, (dy, dx), (0, 1)) for dy in (-1, 0, 1) for dx in (-1, 0, 1)) - board
    after = ((around == 3) | (around == 2) & (board == 1)).astype(np.uint32)
    return Case(repeat(scale, board), [after], (cover(width, 8), cover(height, 8), scale), (width, height), scale)


def softmax(rng: Rng, scale: int) -> Case:
    rows, columns = 4096, 1000
    logits = floats(rng, -4, 4, rows, columns)
    powers = np.exp(logits.astype(np.float64))
    chances = (powers / powers.sum(1, keepdims=True)).astype(np.float32)
    return Case(repeat(scale, logits), [chances], (rows * scale, 1, 1), (columns,), scale, 1e-6)


def matvec(rng: Rng, scale: int) -> Case:
    rows, columns = 4096, 2048
    a, x = floats(rng, -1, 1, rows, columns), floats(rng, -1, 1, columns)
    y = (a @ x.astype(np.float64)).astype(np.float32)
    return Case(repeat(scale, a) + repeat(1, x), [y], (rows * scale // 64, 1, 1), (rows * scale, columns), scale, 1e-3)


def matvec_q4(rng: Rng, scale: int) -> Case:
    rows, columns = 4096, 4096
    packed = rng.integers(0, 256, (rows, columns // 2), np.uint8)
    scales, x = floats(rng, 0, 0.1, rows, columns // 32), floats(rng, -1, 1, columns)
    weights = np.stack([packed & 15, packed >> 4], -1).reshape(rows, columns) - np.float32(8)
    y = ((weights * scales.repeat(32, 1)) @ x.astype(np.float64)).astype(np.float32)
    return Case(repeat(scale, packed, scales) + repeat(1, x), [y], (rows * scale, 1, 1), (columns,), scale, 1e-3)


def bitonic(rng: Rng, scale: int) -> Case:
    groups = 2048
    keys = rng.integers(0, 1 << 32, (groups, 256), np.uint32)
    return Case(repeat(scale, keys), [np.sort(keys)], (groups * scale, 1, 1), (), scale)


def kmeans(rng: Rng, scale: int) -> Case:
    n, clusters = 262_144, 64
    points, centres = floats(rng, -1, 1, n, 8), floats(rng, -1, 1, clusters, 8).astype(np.float64)
    nearest = ((centres * centres).sum(1) - 2 * points @ centres.T).argmin(1).astype(np.uint32)
    inputs = repeat(scale, points) + repeat(1, centres.astype(np.float32))
    return Case(inputs, [nearest], (n * scale // 64, 1, 1), (n * scale, clusters), scale, outliers=1e-4)


KERNELS: list[Builder] = [transpose, life, softmax, matvec, matvec_q4, bitonic, kmeans]
