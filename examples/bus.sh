#!/bin/sh
# Hands a frame from one process to another over the bus, with only echo, cat, printf and dd, on a mounted tree.
# It prints "hello over the bus".
#
#   mkdir gpu; gpufs mount gpu &
#   examples/bus.sh gpu
set -eu
gpu=${1:?usage: bus.sh MOUNT}

# The producer knows nothing but a name. It could be another user, or the driver of a frame grabber.
produce() {
    exec 3<>"$gpu/ctl"
    echo lookup "$1" >&3
    read -r _ surface marker <&3
    # dd takes decimal offsets, and with seek_bytes it counts them in bytes. Addresses fit the shell's arithmetic.
    echo hello over the bus | dd of="$gpu/bus" oflag=seek_bytes seek=$((surface)) status=none
    # Four little-endian bytes, in one write, set the marker to 1.
    printf '\001\000\000\000' | dd of="$gpu/bus" oflag=seek_bytes seek=$((marker)) status=none
}

# The consumer owns the buffer, and puts it on the bus.
exec 3<>"$gpu/ctl"
echo autofree >&3
echo n b 19 >&3
read -r frame <&3
echo name "frame$$" >"$gpu/$frame/ctl"
echo resident >"$gpu/$frame/ctl"

produce "frame$$" &
echo wait 1 10000 >"$gpu/$frame/ctl" # until the marker is at least 1, for at most ten seconds
cat "$gpu/$frame/buffer"
wait
