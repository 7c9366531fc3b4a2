# shellcheck shell=bash
fresh
block 'gpufs serve'
gpufs read error | grep max_memory_bytes
gpufs ctl ctl n b 1M
