"""A program whose threads all compile at once, with little address space."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.long

PROGRAM = """
import resource
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier

import numpy as np

import gpufs

THREADS = 12
together = Barrier(THREADS)


def work(k):
    source = f'''@group(0) @binding(0) var<storage, read_write> v: array<u32>;
        @compute @workgroup_size(1) fn main() {{ var a = v[0]; {"a += 1u;" * 100 * (k + 1)} v[0] = a; }}'''
    v = np.zeros(1, np.uint32)
    together.wait()
    gpufs.Kernel(source, device=device)(v)
    return int(v[0])


used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + (ROOM << 20),) * 2)
device = gpufs.Device("cpu")
with ThreadPoolExecutor(THREADS) as threads:
    print(*threads.map(work, range(THREADS)))
"""


@pytest.mark.parametrize("mebibytes", [600, 1000, 2500])
def test_threads_compile_wgsl_in_turn(mebibytes):
    command = [sys.executable, "-c", f"ROOM = {mebibytes}{PROGRAM}"]
    done = subprocess.run(
        command, capture_output=True, text=True, timeout=120, env=os.environ | {"GPUFS_CACHE": "none"}
    )
    assert done.stdout.split() == [str(100 * (k + 1)) for k in range(12)], done.stderr[-2000:]
