#!/usr/bin/env python3
"""PyTorch and a shader take turns on one tensor, with no copy: in host memory, and then in an NVIDIA GPU's own."""

import gc

import torch

import gpufs

COUNT = 1 << 22
add = gpufs.Kernel("""
    @group(0) @binding(0) var<storage, read_write> values: array<f32>;
    var<immediate> amount: f32;
    @compute @workgroup_size(256) fn main(@builtin(global_invocation_id) id: vec3u) { values[id.x] += amount; }
""")


def take_turns(buffer: gpufs.Buffer) -> None:
    tensor = torch.from_dlpack(buffer)
    for _ in range(100):
        tensor += 1
    add(tensor, amount=0.5)
    # A queue refuses what it would have to copy.
    with gpufs.Queue(buffer.device) as queue:
        queue.run(add, tensor[COUNT // 2 :], amount=1)
    tensor *= 2
    assert (buffer[0], buffer[-1]) == (201, 203), buffer[...]
    del buffer
    gc.collect()
    assert tensor.double().sum() == 202 * COUNT
    print(f"a tensor on {tensor.device} is the buffer itself")


def main() -> None:
    add(own := torch.zeros(4, 4), amount=2)
    assert own.sum() == 32
    print("a tensor of PyTorch's own works too")
    take_turns(gpufs.zeros(COUNT))
    if torch.cuda.is_available():
        add(own := torch.zeros(4, 4, device="cuda"), amount=2)
        assert own.sum() == 32
        print("one that CUDA allocated is copied on the GPU, and back")
        take_turns(gpufs.zeros(COUNT, host=False, device="vulkan"))


if __name__ == "__main__":
    main()
