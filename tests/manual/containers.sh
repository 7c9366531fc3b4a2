# shellcheck shell=bash
fresh
mount -t tmpfs none /run
gpufs serve &
await gpufs ls

# A container is a bind mount and a variable.
docker() {
    same "$1 $2 $4 $6" 'run -v -e IMAGE'
    local outside inside options
    IFS=: read -r outside inside options <<<"$3"
    mkdir "root$inside" -p
    mount --bind -o "$options" "$outside" "root$inside"
    env "${5/=/=$PWD/root}" gpufs read info
}
rehearse 'docker run'
said '^user web$'
said '^max_memory_bytes 4294967296$'

# test_guest.py takes both ways in a real guest. Here the first goes by the user's socket, and the second is looked up.
in_guest() { grep -F -- "mount $1 $2 $3 trans=tcp," "$ROOT/tests/guest.sh" | grep -F -- "${4##*,}" | grep -F " $5 "; }
mkdir gpu
rehearse 'mount -t 9p' 'mount -t' 'in_guest -t' ' /gpu' ' gpu' "'vsock!host!564'" '/run/boxes/web/gpufs.sock &'
await grep -qx 'user web' gpu/info
