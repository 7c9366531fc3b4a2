#!/usr/bin/env python3
"""A pipeline of three processes: a camera films a red square, a shader converts each frame, and a tracker finds it.

Frames lie in two rings that all three share, and none is copied. Markers count the frames that each stage is done with.
"""

import argparse
import multiprocessing
from pathlib import Path

import numpy as np

import gpufs

WIDTH, HEIGHT, SLOTS, SQUARE = 640, 360, 3, 16
GREY, RED = [128, 100, 128, 100], [102, 63, 240, 63]
# A stage gives up if its neighbour is silent for this many seconds.
TIMEOUT = 30


def film(raw: gpufs.Buffer, converted: gpufs.Marker, frames: int) -> None:
    for frame in range(frames):
        converted.wait(frame - SLOTS + 1, timeout=TIMEOUT)
        pairs, left = raw[frame % SLOTS], 4 * frame % (WIDTH - SQUARE)
        pairs.view(np.uint32)[:] = np.array(GREY, np.uint8).view(np.uint32)
        pairs[100 : 100 + SQUARE, left // 2 : (left + SQUARE) // 2] = RED
        raw.marker.set(frame + 1)


def convert(raw: gpufs.Buffer, colour: gpufs.Buffer, tracked: gpufs.Marker, frames: int) -> None:
    """The queue does the waiting, so Python has no part in passing a frame on."""
    kernel = gpufs.Kernel(Path(__file__).with_suffix(".wgsl"))
    with gpufs.Queue(raw.device) as queue:
        for frame in range(frames):
            queue.wait(raw.marker, frame + 1)
            queue.wait(tracked, frame - SLOTS + 1)
            queue.run(kernel, raw[frame % SLOTS], colour[frame % SLOTS].reshape(-1).view(np.uint32))
            queue.set(colour.marker, frame + 1)


def track(colour: gpufs.Buffer, tracked: gpufs.Marker, frames: int) -> None:
    for frame in range(frames):
        colour.marker.wait(frame + 1, timeout=TIMEOUT)
        pixels = colour[frame % SLOTS]
        top, left = divmod(int(np.argmax(pixels[..., 0])), WIDTH)
        print(f"frame {frame}: {pixels[top, left].tolist()} at {left}, {top}")
        tracked.set(frame + 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100)
    parser.add_argument("--device")
    args = parser.parse_args()
    gpufs.use(args.device)
    raw = gpufs.zeros((SLOTS, HEIGHT, WIDTH // 2, 4), np.uint8)
    colour = gpufs.zeros((SLOTS, HEIGHT, WIDTH, 4), np.uint8)
    tracked, context = gpufs.Marker(), multiprocessing.get_context("spawn")
    stages = [
        context.Process(target=film, args=(raw, colour.marker, args.frames), daemon=True),
        context.Process(target=convert, args=(raw, colour, tracked, args.frames), daemon=True),
    ]
    for stage in stages:
        stage.start()
    track(colour, tracked, args.frames)
    for stage in stages:
        stage.join()


if __name__ == "__main__":
    main()
