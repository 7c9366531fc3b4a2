#!/usr/bin/env python3
"""An n-body run: two galaxies pass through each other, and a picture shows how they end up. It needs Pillow."""

import argparse
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

import gpufs

SHADER = Path(__file__).with_suffix(".wgsl")
kick, drift, expose, develop = (gpufs.Kernel(SHADER, entry) for entry in ("kick", "drift", "expose", "develop"))
TIME = {"step": 0.02, "softening": 0.08}
EXPOSED_STEPS = 12


def start(stars: int) -> tuple[NDArray[Any], NDArray[np.float32]]:
    """Two discs of that many stars, each of which circles a heavy first one."""
    random = np.random.default_rng(1)
    radius, angle = 0.15 + 0.85 * random.random((2, stars)), 2 * np.pi * random.random((2, stars))
    outward = np.stack([np.cos(angle), np.sin(angle), random.normal(0, 0.02, angle.shape)], axis=-1)
    speed = np.sqrt((1 + 0.1 * radius) * radius**2 / (radius**2 + TIME["softening"] ** 2) ** 1.5)
    radius[:, 0] = speed[:, 0] = 0
    side = np.array([1, -1]).reshape(2, 1, 1)
    bodies = np.zeros((2, stars), kick.dtype("bodies"))
    bodies["position"] = radius[..., None] * outward + side * [2.0, 0.9, 0]
    bodies["mass"], bodies["mass"][:, 0] = 0.1 / stars, 1
    velocities = np.zeros((2, stars, 4), np.float32)
    velocities[..., :3] = speed[..., None] * np.cross([0, 0, 1], outward) + side * [-0.42, 0, 0]
    return bodies.reshape(-1), velocities.reshape(-1, 4)


def run(stars: int, steps: int, side: int) -> tuple[NDArray[Any], NDArray[np.uint8]]:
    """The bodies at the end, and the picture."""
    bodies, velocities = (gpufs.array(values, host=False) for values in start(stars))
    film, pixels = gpufs.zeros((side, side, 2), np.uint32, host=False), gpufs.zeros((side, side, 4), np.uint8)
    with gpufs.Queue() as queue:
        for step in range(steps):
            queue.run(kick, bodies, velocities, time=TIME)
            queue.run(drift, bodies, velocities, time=TIME)
            if step >= steps - EXPOSED_STEPS:
                queue.run(expose, bodies, film, side=side, span=9, invocations=len(bodies))
        queue.run(develop, film, pixels)
    return bodies.numpy(), pixels.numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("--stars", type=int, default=4096, help="in each galaxy")
    parser.add_argument("--steps", type=int, default=240)
    parser.add_argument("--device")
    args = parser.parse_args()
    gpufs.use(args.device)
    Image.fromarray(run(args.stars, args.steps, 720)[1]).save(args.output)


if __name__ == "__main__":
    main()
