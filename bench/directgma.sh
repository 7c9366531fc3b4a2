#!/usr/bin/env bash
# Times the hand-over of a 64 MiB OpenCL buffer, on the first platform. It fails if that is not 50 times as fast as a
# unix socket. Usage: bench/directgma.sh [BUILD_FOLDER]
set -euo pipefail
root=$(dirname "$0")/..
built=$(realpath "${1:-$root/target/release}")
folder=$(mktemp -d)
server=
trap '[[ -z $server ]] || kill "$server"; wait; rm -r "$folder"' EXIT

cc -O2 -I"$root/include" -I"$root/examples/directgma" "$root/bench/directgma.c" -o "$folder/bench" -lOpenCL
export GPUFS=$folder/socket
"$built/gpufs" serve --device cpu --listen "$GPUFS" 2>"$folder/log" &
server=$!
until [[ -S $GPUFS ]]; do
    kill -0 "$server" || { cat "$folder/log" >&2 && exit 1; }
    sleep 0.05
done
OPENCL_LAYERS=$built/libgpufs_opencl.so "$folder/bench"
