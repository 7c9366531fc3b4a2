#!/usr/bin/env bash
# Times the hand-over of 64 MiB between GL, a shader and OpenCL, each on its first device. It fails if a driver works on a
# copy, or a hand-over is not 50 times as fast as a unix socket. Usage: bench/directgma.sh [BUILD_FOLDER]
set -euo pipefail
root=$(dirname "$0")/..
built=$(realpath "${1:-$root/target/release}")
folder=$(mktemp -d)
server=
trap '[[ -z $server ]] || kill "$server"; wait; rm -r "$folder"' EXIT

cc -O2 -I"$root/include" -I"$root/examples/directgma" "$root/bench/directgma.c" -o "$folder/bench" \
    -lOpenCL -lEGL -lOpenGL -L"$built" -Wl,-rpath,"$built" -lgpufs
glslangValidator --quiet -V "$root/examples/directgma/invert.comp" -o "$folder/invert.spv"
export GPUFS=$folder/socket
"$built/gpufs" serve --listen "$GPUFS" 2>"$folder/log" &
server=$!
until [[ -S $GPUFS ]]; do
    kill -0 "$server" || { cat "$folder/log" >&2 && exit 1; }
    sleep 0.05
done
status=0
OPENCL_LAYERS=$built/libgpufs_opencl.so LD_PRELOAD=$built/libgpufs_gl.so GPUFS_DIRECTGMA_TIMEOUT=60 GPUFS_STATS=1 \
    "$folder/bench" "$folder/invert.spv" 2>"$folder/said" || status=$?
cat "$folder/said" >&2
if grep -q 'through a copy' "$folder/said"; then
    echo 'A driver has a copy, which these times leave out.' >&2
    exit 1
fi
exit "$status"
