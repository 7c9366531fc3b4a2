"""Shaders that several tests use."""

import subprocess
import sys
import textwrap

import gpufs

SAXPY = gpufs.Kernel("""
    @group(0) @binding(0) var<uniform> a: f32;
    @group(0) @binding(1) var<storage> x: array<f32>;
    @group(0) @binding(2) var<storage, read_write> y: array<f32>;
    @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) { y[id.x] += a * x[id.x]; }
""")

# It tells that it has begun, and goes on until it is told to end.
SPIN = gpufs.Kernel("""
    @group(0) @binding(0) var<storage, read_write> flags: array<atomic<u32>, 2>;
    @compute @workgroup_size(1) fn main() { atomicStore(&flags[0], 1u); while atomicLoad(&flags[1]) == 0u {} }
""")


def glsl(declarations: str, body: str, size: str = "local_size_x = 4", **options) -> gpufs.Kernel:
    main = f"void main() {{ uint i = gl_GlobalInvocationID.x; {body} }}"
    return gpufs.Kernel(f"#version 450\nlayout({size}) in;\n{declarations}\n{main}", **options)


def python(script: str, *arguments: object, **options) -> str:
    """Runs it in a new interpreter, which must succeed."""
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout
