#!/usr/bin/env python3
"""A photo filter: sharpens a picture with an unsharp mask. It needs Pillow."""

import argparse
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import gpufs

SHADER = Path(__file__).with_suffix(".wgsl")
along_rows, down_columns = gpufs.Kernel(SHADER, "along_rows"), gpufs.Kernel(SHADER, "down_columns")


def gaussian(sigma: float) -> NDArray[np.float32]:
    radius = int(3 * sigma + 0.5)
    weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
    return np.array(weights / weights.sum(), np.float32)


class Sharpener:
    """For pictures of one size, whose bytes are red, green, blue and alpha."""

    def __init__(self, shape: tuple[int, ...], sigma: float):
        self.weights = gaussian(sigma)
        self.rows = gpufs.zeros(shape, host=False)
        self.result = gpufs.zeros(shape, np.uint8)

    def __call__(self, photo: NDArray[np.uint8], amount: float) -> NDArray[np.uint8]:
        radius = len(self.weights) // 2
        along_rows(photo, self.weights, self.rows, radius=radius, amount=amount)
        down_columns(photo, self.weights, self.rows, self.result, radius=radius, amount=amount)
        return self.result.numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input")
    parser.add_argument("output")
    parser.add_argument("--sigma", type=float, default=2.0, help="the size of the details to bring out, in pixels")
    parser.add_argument("--amount", type=float, default=1.5, help="how much; -1 blurs")
    parser.add_argument("--device")
    args = parser.parse_args()
    if not 0 < args.sigma <= 100:
        parser.error("--sigma must be above 0, and at most 100")
    gpufs.use(args.device)
    original = Image.open(args.input)
    photo = np.asarray(original.convert("RGBA"))
    result = Image.fromarray(Sharpener(photo.shape, args.sigma)(photo, args.amount))
    result.convert("RGBA" if original.has_transparency_data else "RGB").save(args.output)


if __name__ == "__main__":
    main()
