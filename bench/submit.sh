#!/usr/bin/env bash
# Usage: bench/submit.sh GPUFS MANIFEST...
# Times a Vulkan submit of one empty dispatch, with its fence, on our driver and on each of these drivers.
set -euo pipefail
(($# > 1)) || { echo 'usage: bench/submit.sh GPUFS MANIFEST...' >&2; exit 2; }
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cc -O2 "$(dirname "$0")/submit.c" -o "$work/submit" -lvulkan
printf '#version 450\nvoid main() {}\n' | glslangValidator --quiet -V --stdin -S comp -o "$work/empty.spv"

ours=$("$1" exec -- "$work/submit" "$work/empty.spv")
echo "gpufs $ours us"
for manifest in "${@:2}"; do
    VK_DRIVER_FILES=$manifest "$work/submit" "$work/empty.spv" |
        awk -v name="$(basename "$manifest")" -v ours="$ours" '{ printf "%s %s us, %.1f times ours\n", name, $1, $1 / ours }'
done
