#!/bin/sh
# Adds up four numbers with nothing but a shell, on a mounted tree. It prints 100.
#
#   mkdir gpu; gpufs mount gpu &
#   examples/session.sh gpu
set -eu
gpu=${1:?usage: session.sh MOUNT}

# Replies queue up on an open ctl file, and with `autofree` all that it makes goes away when the script ends.
exec 3<>"$gpu/ctl"
echo autofree >&3
new() {
    echo n "$@" >&3
    read -r id <&3
    echo "$id"
}

values=$(new b)
total=$(new b 4)
printf '\012\0\0\0\024\0\0\0\036\0\0\0\050\0\0\0' >"$gpu/$values/buffer" # 10, 20, 30 and 40

pool=$(new p 1)
echo s "$pool" 0 2 >&3
echo b "$values" "$pool" 0 0 >&3
echo b "$total" "$pool" 0 1 >&3

shader=$(new s)
glslangValidator --quiet -V --target-env vulkan1.1 -o "$gpu/$shader/shader" "$(dirname "$0")/sum.comp"
echo c >"$gpu/$shader/ctl"
echo b "$pool" >"$gpu/$shader/ctl"
echo r main >"$gpu/$shader/ctl"

od -An -td4 "$gpu/$total/buffer" | tr -d ' '
