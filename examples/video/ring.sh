#!/usr/bin/env bash
# A ring's writer or reader with nothing but the files of a mount. docs/ring.md has the protocol.
#
#   examples/video/ring.sh MOUNT write NAME WIDTH HEIGHT FILE...     each file is a frame of grey bytes
#   examples/video/ring.sh MOUNT read NAME >frames.raw
set -euo pipefail
gpu=$1 verb=$2 name=$3 end=$((1 << 62))

exec 3<>"$gpu/ctl"
echo autofree >&3 # so that the other side learns of our death

ask() { echo "$*" >&3 && read -r reply <&3; }
peek() { dd if="$gpu/$1/buffer" iflag=skip_bytes,count_bytes skip="$2" count="$3" bs=1M status=none; }
poke() { dd of="$gpu/$1/buffer" oflag=seek_bytes seek="$2" conv=notrunc iflag=fullblock bs=1M status=none; }
slot() { echo $((4096 + $1 % slots * ((bytes + 4095) / 4096 * 4096))); }

if [[ $verb == write ]]; then
    slots=2 bytes=$(($4 * $5)) count=0
    ask n b 4096 host && own=$reply
    printf '%s\n' 'gpufs-ring 1' "slots $slots" "frame_bytes $bytes" 'format gray' "width $4" "height $5" | poke "$own" 0
    printf 'resident\nname %s\n' "$name" >"$gpu/$own/ctl"
    until peek "$own" 1024 128 | tr -d '\0' | grep -q .; do sleep 0.02; done
    ask n x "$(peek "$own" 1024 128 | tr -d '\0')" && reader=$reply
    printf '\1' | poke "$reader" 0
    for frame in "${@:6}"; do
        echo wait $((count + 1 - slots)) >"$gpu/$reader/ctl"
        poke "$reader" "$(slot $count)" <"$frame"
        echo $((++count)) >"$gpu/$own/marker"
    done
    echo $((end + count)) >"$gpu/$own/marker"
else
    until echo lookup "$name" 2>/dev/null >&3; do read -r _ <&3 && sleep 0.02; done
    read -r address <&3
    ask n x "$address" && writer=$reply
    value() { peek "$writer" 0 1024 | tr -d '\0' | sed -n "s/^$1 //p"; }
    slots=$(value slots) bytes=$(value frame_bytes) count=0
    [[ $slots$bytes =~ ^[0-9]+$ ]] # They are another's text, and a shell's arithmetic would run it.
    size=$((4096 + slots * ((bytes + 4095) / 4096 * 4096)))
    ask n b $size host && own=$reply
    echo resident >"$gpu/$own/ctl"
    echo "$size $(cat "$gpu/$own/ctl")" | poke "$writer" 1024
    while true; do
        echo wait $((count + 1)) >"$gpu/$writer/ctl"
        echo wait eq $((end + count)) 0 2>/dev/null >"$gpu/$writer/ctl" && break
        peek "$own" "$(slot $count)" "$bytes"
        echo $((++count)) >"$gpu/$own/marker"
    done
fi
