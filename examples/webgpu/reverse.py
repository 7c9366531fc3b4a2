#!/usr/bin/env python3
"""A plain wgpu-py program, which knows nothing of gpufs. It reverses 64 numbers; with --racy it lacks its barrier."""

import sys

import numpy as np
from wgpu.backends.wgpu_native.extras import set_instance_extras
from wgpu.utils.compute import compute_with_buffers

SHADER = """
@group(0) @binding(0) var<storage> numbers: array<u32>;
@group(0) @binding(1) var<storage, read_write> reversed: array<u32>;
var<workgroup> tile: array<u32, 64>;

@compute @workgroup_size(64)
fn main(@builtin(local_invocation_index) i: u32) {
    tile[i] = numbers[i];
    workgroupBarrier();
    reversed[i] = tile[63 - i];
}
"""

# Else wgpu may pick OpenGL, and leaves names and lines out of its shaders.
set_instance_extras(backends=["Vulkan"], flags=["Debug"])


def reverse(shader: str = SHADER) -> list[int]:
    return list(compute_with_buffers({0: np.arange(64, dtype=np.uint32)}, {1: (64, "I")}, shader, n=1)[1])


if __name__ == "__main__":
    print(reverse(SHADER.replace("workgroupBarrier();", "") if "--racy" in sys.argv else SHADER)[:3])
