#!/usr/bin/env python3
"""Writes and reads a warm 1 GiB buffer through a mount, and shows the server's memory beyond that buffer."""

import argparse
import os
import re
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from devices import Job, Mount, compile_glsl
from servers import mounted

BYTES = 1 << 30
ROUNDS = 4


def figure(
    name: str, move: Callable[[int, list[memoryview], int], int], file: int, data: memoryview, call: int
) -> None:
    times = []
    for _ in range(ROUNDS):
        start, at = time.perf_counter(), 0
        while at < BYTES:
            at += move(file, [data[at : at + call]], at)
        times.append(time.perf_counter() - start)
    print(f"{name:32} {BYTES / min(times) / 2**30:6.2f} GiB/s", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gpufs", help="the program")
    gpufs = parser.parse_args().gpufs
    source = np.arange(BYTES // 4, dtype=np.uint32)
    back = np.empty_like(source)
    with mounted(gpufs) as (root, server):
        for kind in ("device", "host"):
            (root / "ctl").write_text(f"n b {BYTES} {kind.removeprefix('device')}\n")
            file = os.open(root / "0/buffer", os.O_RDWR)
            for call, size in ((BYTES, "one call"), (128 << 10, "128 KiB calls")):
                back.fill(0)
                figure(f"{kind} write, {size}", os.pwritev, file, source.data.cast("B"), call)
                figure(f"{kind} read, {size}", os.preadv, file, back.data.cast("B"), call)
                if not np.array_equal(source, back):
                    raise SystemExit("the buffer did not give back what was written to it")
            os.close(file)
            # So that the server's memory includes the compiler's.
            device = Mount(str(root))
            device.load(Job(compile_glsl(Path(__file__).with_name("kernels").joinpath("sha256.comp").read_text()), []))
            device.free()
            peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{server}/status").read_text())[0]
            (root / "ctl").write_text("d 0\n")
        print(f"{'peak memory beyond the buffer':32} {(int(peak) * 1024 - BYTES) / 2**20:6.0f} MiB")


if __name__ == "__main__":
    main()
