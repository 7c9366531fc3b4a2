#!/usr/bin/env bash
# A shell script and a shader as a DirectGMA device: a sink to one program, and a source to another.
#     ./opencl sink 0xffffff | ./filter.sh invert.spv | ./gl source
set -euo pipefail
frames=12 slots=2 inputs=() outputs=()

for ((slot = 0; slot < slots; slot++)); do
    read -r size surface marker
    outputs+=("$(gpufs ctl ctl n x "$size" "$surface" "$marker")")
    inputs+=("$(gpufs ctl ctl n b "$size")")
    echo "$size $(gpufs ctl "${inputs[slot]}" resident)"
done

shader=$(gpufs ctl ctl n s) pool=$(gpufs ctl ctl n p 1)
gpufs write "$shader/shader" <"$1"
gpufs ctl ctl s "$pool" 0 2
printf 'b %s\nc\n' "$pool" | gpufs write "$shader/ctl"

for ((frame = 1; frame <= frames; frame++)); do
    input=${inputs[frame % slots]} output=${outputs[frame % slots]}
    ((frame <= slots)) || read -r _
    gpufs ctl "$input" wait "$frame" 60000
    printf 'b %s %s 0 %s\n' "$input" "$pool" 0 "$output" "$pool" 1 | gpufs write ctl
    gpufs ctl "$shader" r main $(((size / 4 + 63) / 64))
    echo "$frame" | gpufs write "$output/marker"
    echo free
done

cat >/dev/null
printf 'd %s\n' "${inputs[@]}" "${outputs[@]}" "$shader" "p $pool" | gpufs write ctl
