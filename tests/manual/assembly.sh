# shellcheck shell=bash
fresh
block 'gpufs dis square.spv'
said OpIMul

cp square.spv a.spv
block --raw-id
same "$(gpufs dis --raw-id b.spv)" "$(gpufs dis --raw-id a.spv)"

sed 's/OpIMul/OpIMull/' examples/square.spvasm >a.spvasm
block a.spvasm

fresh_mount
sed 's/LocalSize 1/LocalSize 64/' ~/examples/square.spvasm >~/narrow.spvasm
load ~/narrow.spvasm
block wider.spvasm
grep -qx 'workgroup_size 256 1 1' 1/info
