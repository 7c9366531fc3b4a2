# shellcheck shell=bash
fresh
block square.spv

block autofree
same "$(wc -c <"${id:?}/buffer")" 1048576

fresh_mount
echo n b 2M >ctl
gpufs run ~/examples/mandelbrot.wgsl -o pixels="$HOME/photo.bit:16x8"
block picture.bit
same "$(wc -c <~/picture.bit)" $((60 + 640 * 480 * 4))
cmp 0/image ~/photo.bit

fresh_mount
compile ~/weights <<'END'
#version 450
layout(binding = 2) buffer Weights { float weights[]; };
void main() { weights[0] = 1; }
END
load ~/weights.spv
echo s 0 0 3 >ctl
block 'cat 1/ctl'
