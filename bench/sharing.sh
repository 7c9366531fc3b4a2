#!/usr/bin/env bash
# Measures a shared server: over a link, beside another user's endless shaders, between two users, and with many users
# or objects.
# Usage: bench/sharing.sh [BUILD_FOLDER [link|beside|between|users|objects]...]. It needs the right to make network namespaces.
set -euo pipefail
[[ ${GPUFS_BENCH_APART-} ]] || GPUFS_BENCH_APART=1 exec unshare --net "$0" "$@"
root=$(realpath "$(dirname "$0")/..")
built=$(realpath "${1:-$root/target/release}")
parts=("${@:2}")
((${#parts[@]})) || parts=(link beside between users objects)
PATH=$built:$PATH
cd "$(mktemp -d)"
trap 'jobs -p | xargs -r kill 2>/dev/null || true; wait; rm -r "$PWD"' EXIT
export GPUFS=$PWD/socket

cc -O2 -pthread -I"$root/include" "$root/bench/sharing.c" -o sharing -L"$built" -lgpufs -Wl,-rpath,"$built"
for shader in tally spin; do glslangValidator --quiet -V "$root/tests/shaders/$shader.comp" -o $shader.spv; done

serve() {
    gpufs serve --device cpu --listen "$GPUFS" "$@" 2>log &
    server=$!
    until gpufs ls >/dev/null 2>&1; do
        kill -0 "$server" || { cat log >&2 && exit 1; }
        sleep 0.05
    done
}

link() {
    unshare --net sleep 600 &
    local holder=$! there=(nsenter "--net=/proc/$!/ns/net")
    until [[ $(readlink "/proc/$holder/exe") == */sleep ]]; do sleep 0.01; done
    ip link add wire type veth peer name wire netns "$holder"
    ip addr add 192.0.2.1/24 dev wire
    ip link set wire up
    ip link set lo up
    "${there[@]}" sh -ec 'ip addr add 192.0.2.2/24 dev wire; ip link set wire up'
    ./sharing peer &
    serve --no-auth --listen 192.0.2.1:564
    local -x GPUFS=192.0.2.1:564
    printf 'n b 4\nn s\nn p 1\ns 0 0 1\nb 0 0 0 0\n' | gpufs write ctl >/dev/null
    gpufs write 1/shader <tally.spv
    printf 'b 0\nc\n' | gpufs write 1/ctl
    "${there[@]}" ./sharing link 192.0.2.1
}

beside() {
    serve
    for user in ann bob; do gpufs ctl users add $user "socket=$PWD/$user"; done
    for runs in 0 1 200; do ./sharing beside ./ann ./bob $runs; done
}

between() {
    serve
    for user in ann bob; do gpufs ctl users add $user "socket=$PWD/$user"; done
    ./sharing between ./ann ./bob
}

# Each compiles a shader, runs it through a queue, and stays.
users() {
    GPUFS_CACHE=none serve
    for user in u{0..199}; do gpufs ctl users add "$user" "socket=$PWD/$user"; done
    coproc ./sharing arrivals 200
    head -n1 <&"${COPROC[0]}"
    for pid in $server $(pgrep -P "$server"); do cat "/proc/$pid/smaps_rollup" "/proc/$pid/status"; done |
        awk '/^(Pss|VmPTE):/ { kib += $2 } END { printf "the server and its workers take %.0f MB\n", kib / 977 }'
    kill "$COPROC_PID"
}

objects() {
    local count start made listed kib
    resident() { awk '/^RssAnon/ { print $2 }' "/proc/$(gpufs read info | sed -n 's/^worker //p')/status"; }
    for count in 1000 10000 100000; do
        serve
        kib=$(resident) start=${EPOCHREALTIME/./}
        seq $count | sed 's/.*/n b 64/' | gpufs write ctl >/dev/null
        made=${EPOCHREALTIME/./} kib=$(($(resident) - kib))
        gpufs ls >/dev/null
        listed=${EPOCHREALTIME/./}
        seq -f 'd %.0f' 0 $((count - 1)) | gpufs write ctl
        echo "$count buffers: $kib KiB; made in $(((made - start) / 1000)) ms, listed in $(((listed - made) / 1000)) ms," \
            "deleted in $(((${EPOCHREALTIME/./} - listed) / 1000)) ms"
        kill "$server"
        wait "$server"
    done
    server=
}

for part in "${parts[@]}"; do
    "$part"
    [[ -z $server ]] || { kill "$server" && wait "$server"; }
done
