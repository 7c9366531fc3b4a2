# shellcheck shell=bash
fresh
# Lavapipe stands in for the GPU.
rehearse 'gpufs devices'
said '^vulkan +vulkan on '
said '^cpu +llvm '
said '^check +interpreter$'

block VKPEER_ROBUST '--scale 8 --rounds 20' '--scale 1 --rounds 1 --only transpose --suite bench/more.py'
said '^geomean'

# PyTorch's side has no stand-in.
rehearse gpu_peers.py 'device vulkan' 'device vulkan --time 1 --size 1' bench/gpu_peers.py 'test -x bench/gpu_peers.py'
said '^round_trip '
