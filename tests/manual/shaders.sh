# shellcheck shell=bash
fresh_mount
compile ~/double <<END
#version 450
#extension GL_EXT_buffer_reference : require
$(text buffer_reference)
END
load ~/double.spv
echo b -1 0 0 0 >ctl
block 'set words'
echo r main 4 >1/ctl
same "$(words 0/buffer)" '4 6 8 10'
block GPUFS_MATRIX_SHAPES
