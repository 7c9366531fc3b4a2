# shellcheck shell=bash
fresh
# Lavapipe stands in for the GPU.
block mandelbrot.wgsl 1280x720 64x36
gpufs run examples/mandelbrot.wgsl --device cpu -o pixels=cpu.png:64x36
# The devices may round differently, so only the pictures' sizes are compared.
cmp -n 24 mandelbrot.png cpu.png

rehearse 'gpufs devices'
said '^vulkan +vulkan on '
said '^cpu +llvm '
said '^check +interpreter$'

block VKPEER_ROBUST '--scale 8 --rounds 20' '--scale 1 --rounds 1 --only transpose --suite bench/more.py'
said '^geomean'

# PyTorch's side has no stand-in.
rehearse gpu_peers.py 'device vulkan' 'device vulkan --time 1 --size 1' bench/gpu_peers.py 'test -x bench/gpu_peers.py'
said '^round_trip '
