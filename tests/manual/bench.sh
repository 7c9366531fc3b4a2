# shellcheck shell=bash
fresh
gpufs() { command gpufs "$@" --time 1 --size 1; }
block 'device vulkan'
said '^hand_off_64MiB '
said '^device +vulkan'
block 'bench link'
said '^write_ratio '
said '^encrypted_round_trip '

export GPUFS_TOKEN=0123456789abcdef
echo "ann $GPUFS_TOKEN" >tokens
command gpufs serve --listen 127.0.0.1:5640 --tokens tokens &
await command gpufs ls --connect 127.0.0.1:5640
rehearse gpubox gpubox 127.0.0.1 ' --time 2000' ''
said '^mapped +no'
