#!/usr/bin/env python3
"""Times the Python package beside its peers, which take turns in one process. Every result is checked.

python_peers.sh installs them. VK_DRIVER_FILES picks the driver that `vulkan` and wgpu-py use.
"""

import argparse
import contextlib
import statistics
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpufs

sys.path.append(str(Path(__file__).resolve().parent.parent / "examples/python"))

Runners = dict[str, Callable[[], Any]]
Timer = Callable[[], float]

SAXPY = """
    @group(0) @binding(0) var<storage> x: array<f32>;
    @group(0) @binding(1) var<storage, read_write> y: array<f32>;
    @group(0) @binding(2) var<uniform> a: f32;
    @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) { y[id.x] += a * x[id.x]; }
"""
# It never reads y, so where that is larger than the caches it may be written around them.
SCALE = SAXPY.replace("+=", "=")
# A loop might never end, so such a shader runs on another thread than the one that takes Ctrl-C.
LOOPING = SAXPY.replace("y[id.x] += a * x[id.x];", "for (var k = 0.0; k < a; k += 1) { y[id.x] += x[id.x]; }")
SMALL = 256
LARGE = 16 << 20


def race(title: str, runners: Runners, rounds: int, repeats: int = 1, timer: Timer = time.perf_counter) -> None:
    """Prints each one's median time and its best, and how those compare with the first's."""
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, run in runners.items():
            times[name].append(timeit.timeit(run, timer=timer, number=repeats) / repeats)
            # The last one's threads may still be spinning.
            time.sleep(0.02)
    first = next(iter(times.values()))
    print(title)
    for name, each in times.items():
        figures = (f"{1e3 * of(each):10.4f} ms {of(each) / of(first):6.2f}" for of in (statistics.median, min))
        print("  {:32} median {}    best {}".format(name, *figures))


def wgpu_call(x: Any) -> tuple[str, Callable[[], None], Callable[[], Any]]:
    """The least that it must do: all is bound beforehand, and nothing is written or read."""
    import wgpu

    adapter = next(each for each in wgpu.gpu.enumerate_adapters_sync() if each.info["backend_type"] == "Vulkan")
    device, usage = adapter.request_device_sync(), wgpu.BufferUsage
    contents = [(x, usage.STORAGE), (0 * x, usage.STORAGE | usage.COPY_SRC), (np.array([2], np.float32), usage.UNIFORM)]
    buffers = [device.create_buffer_with_data(data=data, usage=kind) for data, kind in contents]
    stage = {"module": device.create_shader_module(code=SAXPY), "entry_point": "main"}
    pipeline = device.create_compute_pipeline(layout="auto", compute=stage)
    entries = [{"binding": index, "resource": {"buffer": buffer}} for index, buffer in enumerate(buffers)]
    group = device.create_bind_group(layout=pipeline.get_bind_group_layout(0), entries=entries)

    def call() -> None:
        encoder = device.create_command_encoder()
        compute = encoder.begin_compute_pass()
        compute.set_pipeline(pipeline)
        compute.set_bind_group(0, group)
        compute.dispatch_workgroups(SMALL // 64)
        compute.end()
        device.queue.submit([encoder.finish()])
        # Its public ways to wait go through a thread, and take longer.
        device._poll_wait()

    return adapter.info["device"], call, lambda: np.frombuffer(device.queue.read_buffer(buffers[1]), np.float32)


def small_call(devices: list[str]) -> None:
    x, kernel = np.arange(SMALL, dtype=np.float32), gpufs.Kernel(SAXPY)
    driver, call, read = wgpu_call(x)
    runners: Runners = {"wgpu-py": call}
    results = [read]
    for name in devices:
        y = gpufs.zeros(SMALL, device=name)
        runners[f"gpufs {name}, buffers"] = partial(kernel, gpufs.array(x, device=name), y, a=2)
        runners[f"gpufs {name}, NumPy's arrays"] = partial(gpufs.Kernel(SAXPY, device=name), x, own := 0 * x, a=2)
        results += [y.numpy, own.view]
    for run, result in zip(runners.values(), results, strict=True):
        run()
        np.testing.assert_array_equal(result(), 2 * x)
    race(f"a call on {SMALL} numbers, and the wait for it; wgpu-py is on {driver}", runners, 15, 300)


def arrays_beside_buffers(title: str, source: str, count: int, repeats: int, timer: Timer) -> None:
    """Both arrays have `count` numbers."""
    kernel, x = gpufs.Kernel(source, device="cpu"), np.arange(count, dtype=np.float32)
    pairs: dict[str, Any] = {
        "buffers": (gpufs.array(x, device="cpu"), gpufs.zeros(count, device="cpu")),
        "NumPy's arrays": (x, np.zeros_like(x)),
    }
    with contextlib.suppress(ImportError):
        import torch

        pairs["PyTorch's tensors"] = torch.tensor(x), torch.zeros(count)
    for source_array, result in pairs.values():
        kernel(source_array, result, a=2)
        np.testing.assert_array_equal(np.from_dlpack(result), 2 * x)
    race(title, {name: partial(kernel, *pair, a=2) for name, pair in pairs.items()}, 100, repeats, timer)


def in_place(_: list[str]) -> None:
    """On `cpu`, and with no peer. A busy machine stretches a long round, so those go by all threads' processor time."""
    for title, source in {"y += a * x": SAXPY, "the same by a loop": LOOPING}.items():
        arrays_beside_buffers(f"{title}, on {SMALL} numbers", source, SMALL, 100, time.perf_counter)
    for title, source in {"y += a * x": SAXPY, "y = a * x": SCALE}.items():
        arrays_beside_buffers(f"{title}, on 64 MiB, in processor time", source, LARGE, 1, time.process_time)


def on(device: str, job: Callable[[], Any]) -> Any:
    gpufs.use(device)
    return job()


def photo_filter(devices: list[str]) -> None:
    import python_rivals as rivals
    import sharpen

    photo, sigma, amount = np.random.default_rng(1).integers(0, 256, (2000, 3000, 4), np.uint8), 2.0, 1.5
    runners: Runners = {"SciPy": partial(rivals.scipy_sharpen, photo, sigma, amount)}
    room = np.empty(photo.shape, np.float32), np.empty_like(photo)
    runners["Numba"] = partial(rivals.numba_sharpen, photo, sharpen.gaussian(sigma), np.float32(amount), *room)
    for name in devices:
        runners[f"gpufs {name}"] = partial(on(name, partial(sharpen.Sharpener, photo.shape, sigma)), photo, amount)
    expected, *others = (run() for run in runners.values())
    for result in others:
        assert np.abs(result.astype(np.int16) - expected).max() <= 1
    race("sharpening 3000 x 2000 pixels", runners, 5)


def solver(devices: list[str]) -> None:
    import poisson
    import python_rivals as rivals

    b = poisson.charges(512)
    runners: Runners = {"SciPy": rivals.scipy_solver(b), "Numba": partial(rivals.numba_solve, b)}
    runners |= {f"gpufs {name}": partial(on, name, partial(poisson.solve, b)) for name in devices}
    results = [run() for run in runners.values()]
    for x, _ in results:
        np.testing.assert_allclose(x, results[0][0], atol=2e-3 * np.abs(x).max())
    race(f"Poisson's equation on 512 x 512 cells, in {[count for _, count in results]} iterations", runners, 3)


PARTS = {"call": small_call, "arrays": in_place, "filter": photo_filter, "solver": solver}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=PARTS, action="append", help="may be repeated")
    parser.add_argument("--device", action="append", help="may be repeated [default: cpu and vulkan]")
    args = parser.parse_args()
    for part in args.only or PARTS:
        PARTS[part](args.device or ["cpu", "vulkan"])


if __name__ == "__main__":
    main()
