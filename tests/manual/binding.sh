# shellcheck shell=bash
fresh
text 'struct Params' >move.wgsl
block 'gpufs run'
