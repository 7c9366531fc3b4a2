# shellcheck shell=bash
fresh
text twice_last >pointers.wgsl
same "$(gpufs run pointers.wgsl -g 1 -s values=1,2,3 -p values | xargs)" '1 2 6'
text 'override divisor' >divide.wgsl
block 'gpufs run'
