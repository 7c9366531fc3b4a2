#!/usr/bin/env python3
"""Four image kernels in one WebGPU program, on gpufs's Vulkan driver and on another, and an image filter in `stream`.

A time is one warm submit, to its completion. Drivers take turns, each in a process of its own, and every result is
checked against NumPy's.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

HERE = Path(__file__).resolve().parent
WIDTH, HEIGHT = 1920, 1080
Array = NDArray[Any]
# The texture that holds the result, its level, and what it should hold.
Result = tuple[Any, int, Array]


class Program:
    """The dispatches of one kernel."""

    def __init__(self, device: Any, name: str):
        self.device, self.dispatches = device, list[tuple[Any, Any, tuple[int, int]]]()
        self.module = device.create_shader_module(code=(HERE / f"images/{name}.wgsl").read_text())
        self.sampler = device.create_sampler(mag_filter="linear", min_filter="linear")

    def texture(self, texels: Array, levels: int = 1) -> Any:
        *depth, height, width, _ = texels.shape
        size, format = (width, height, *(depth or [1])), "rgba8unorm" if texels.dtype == "u1" else "rgba16float"
        usage = "TEXTURE_BINDING|STORAGE_BINDING|COPY_DST|COPY_SRC"
        dimension = "3d" if depth else "2d"
        made = self.device.create_texture(
            size=size, format=format, usage=usage, dimension=dimension, mip_level_count=levels
        )
        layout = {"bytes_per_row": 4 * width * texels.itemsize, "rows_per_image": height}
        self.device.queue.write_texture({"texture": made}, texels, layout, size)
        return made

    def add(self, size: tuple[int, int], resources: dict[int, Any], entry: str = "main") -> None:
        pipeline = self.device.create_compute_pipeline(
            layout="auto", compute={"module": self.module, "entry_point": entry}
        )
        entries = [{"binding": binding, "resource": resource} for binding, resource in resources.items()]
        group = self.device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)
        self.dispatches.append((pipeline, group, (-(-size[0] // 8), -(-size[1] // 8))))

    def time(self) -> float:
        encoder = self.device.create_command_encoder()
        for pipeline, group, groups in self.dispatches:
            work = encoder.begin_compute_pass()
            work.set_pipeline(pipeline)
            work.set_bind_group(0, group)
            work.dispatch_workgroups(*groups)
            work.end()
        commands = encoder.finish()

        def submit() -> None:
            self.device.queue.submit([commands])
            self.device._poll_wait()

        return timeit.timeit(submit, number=1)

    def check(self, texture: Any, level: int, expected: Array) -> None:
        height, width, _ = expected.shape
        place, layout = {"texture": texture, "mip_level": level}, {"bytes_per_row": 4 * width}
        got = np.frombuffer(self.device.queue.read_texture(place, layout, (width, height, 1)), "u1")
        if (error := abs(got.reshape(expected.shape) - expected).max()) > 3:
            raise SystemExit(f"a result is off by {error:.1f} of 255")


def picture(width: int, height: int) -> Array:
    """Smooth colours with some noise, as a photograph has."""
    y, x = np.mgrid[:height, :width]
    waves = np.stack([np.sin(x / 97 + y / 211), np.sin(x / 171 - y / 83), np.sin(x / 59) * np.cos(y / 131), 0 * x], -1)
    pixels: Array = (128 + 110 * waves + np.random.default_rng(1).integers(-12, 13, waves.shape)).astype("u1")
    return pixels


def interpolated(values: Array, axis: int, count: int) -> Array:
    size = values.shape[axis]
    at = ((np.arange(count) + 0.5) * size / count - 0.5).clip(0, size - 1)
    first, weight = at.astype(int), (at % 1).reshape([-1 if it == axis else 1 for it in range(3)])
    blend: Array = values.take(first, axis) * (1 - weight) + values.take(first + 1, axis, mode="clip") * weight
    return blend


def resize(program: Program) -> Result:
    pixels = picture(1280, 720)
    source, result = program.texture(pixels), program.texture(np.zeros((HEIGHT, WIDTH, 4), "u1"))
    program.add((WIDTH, HEIGHT), {0: source.create_view(), 1: program.sampler, 2: result.create_view()})
    return result, 0, interpolated(interpolated(pixels, 1, WIDTH), 0, HEIGHT)


def blur(program: Program) -> Result:
    pixels = picture(WIDTH, HEIGHT)
    source, between, result = (program.texture(pixels) for _ in range(3))
    program.add((WIDTH, HEIGHT), {0: source.create_view(), 2: between.create_view()}, "across")
    program.add((WIDTH, HEIGHT), {0: between.create_view(), 2: result.create_view()}, "down")
    blurred = np.pad(pixels, [(4, 4), (4, 4), (0, 0)], "edge").astype("f4")
    for _ in range(8):
        blurred = (blurred[1:, 1:] + blurred[1:, :-1] + blurred[:-1, 1:] + blurred[:-1, :-1]) / 4
    return result, 0, blurred


def grade(program: Program) -> Result:
    def graded(red: Array, green: Array, blue: Array, alpha: Array) -> Array:
        return np.stack([red * red * (3 - 2 * red), (green + red * blue) / 2, blue * (2 - blue), alpha], -1)

    pixels, (blue, green, red) = picture(WIDTH, HEIGHT), np.mgrid[:33, :33, :33] / 32
    table = program.texture(graded(red, green, blue, red).astype("f2"))
    source, result = program.texture(pixels), program.texture(pixels)
    resources = [source.create_view(), program.sampler, result.create_view(), table.create_view()]
    program.add((WIDTH, HEIGHT), dict(enumerate(resources)))
    return result, 0, 255 * graded(*np.moveaxis(pixels / np.float32(255), -1, 0))


def mips(program: Program) -> Result:
    pixels = picture(2048, 2048)
    chain = program.texture(pixels, levels=12)
    views = [chain.create_view(base_mip_level=level, mip_level_count=1) for level in range(12)]
    for level in range(1, 12):
        program.add((2048 >> level, 2048 >> level), {0: views[level - 1], 2: views[level]})
    return chain, 4, pixels.reshape(128, 16, 128, 16, 4).mean((1, 3))


KERNELS: list[Callable[[Program], Result]] = [resize, blur, grade, mips]


def measure() -> dict[str, float]:
    """On the one driver that this process sees."""
    import wgpu
    from wgpu.backends.wgpu_native.extras import set_instance_extras

    set_instance_extras(backends=["Vulkan"])
    device, times = wgpu.gpu.request_adapter_sync().request_device_sync(), {}
    for kernel in KERNELS:
        program = Program(device, kernel.__name__)
        result = kernel(program)
        times[kernel.__name__] = 1e3 * min(program.time() for _ in range(12))
        program.check(*result)
    return times


def compare(gpufs: Path, peer: str, rounds: int) -> None:
    child = [sys.executable, __file__, "--measure"]
    commands = {"gpufs": [str(gpufs), "exec", "--device=cpu", "--", *child], "peer": child}
    best = {name: dict[str, float]() for name in commands}
    for _ in range(rounds):
        for name, command in commands.items():
            times = json.loads(subprocess.check_output(command, env=os.environ | {"VK_DRIVER_FILES": peer}))
            best[name] = {kernel: min(ms, best[name].get(kernel, ms)) for kernel, ms in times.items()}
    ratios = {kernel: best["peer"][kernel] / ms for kernel, ms in best["gpufs"].items()}
    print(f"{'ms':10}{'gpufs':>9}{'peer':>9}{'ratio':>9}")
    for kernel, ratio in ratios.items():
        print(f"{kernel:10}{best['gpufs'][kernel]:9.2f}{best['peer'][kernel]:9.2f}{ratio:9.2f}")
    print(f"{'geomean':28}{statistics.geometric_mean(ratios.values()):9.2f}")


def stream(gpufs: Path, rounds: int, frames: int = 300) -> None:
    """From a file in the page cache to /dev/null, less the time of a video with one frame."""
    frame = b"FRAME\n" + picture(WIDTH, HEIGHT * 3 // 2)[..., 0].tobytes()
    with tempfile.TemporaryDirectory() as folder:
        videos = {count: Path(folder, f"{count}.y4m") for count in (1, frames + 1)}
        for count, path in videos.items():
            path.write_bytes(f"YUV4MPEG2 W{WIDTH} H{HEIGHT} F30:1 C420mpeg2\n".encode() + frame * count)

        def seconds(shader: Path, video: Path) -> float:
            start = time.perf_counter()
            command = [gpufs, "stream", shader, "--device=cpu", "--quiet", "-i", video]
            subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)
            return time.perf_counter() - start

        for name in "video/sharpen.comp", "edges.comp":
            short, long = (
                min(seconds(HERE.parent / "examples" / name, it) for _ in range(rounds)) for it in videos.values()
            )
            print(f"stream examples/{name}: {frames / (long - short):.0f} frames a second of 1080p yuv420p")


def main() -> None:
    if sys.argv[1:] == ["--measure"]:
        return print(json.dumps(measure()))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpufs", type=Path, help="the program, with its Vulkan driver beside it")
    parser.add_argument("peer", help="the other driver's manifest, as `bench/peers.sh lavapipe` prints it")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    compare(args.gpufs.resolve(), args.peer, args.rounds)
    stream(args.gpufs.resolve(), args.rounds)


if __name__ == "__main__":
    main()
