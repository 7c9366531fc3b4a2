# shellcheck shell=bash
fresh
block '/dev/urandom'
kill $!
wait $!

# The loopback interface stands in for WireGuard's. The two machines' lines run side by side.
wg-quick() { same "$*" 'up wg0'; }
mkdir gpu
token=$GPUFS_TOKEN
unset GPUFS GPUFS_TOKEN
rehearse wg-quick 10.9.0.1 127.0.0.1 ... "$token" \
    '# on the server' "& await env GPUFS_TOKEN=$token gpufs ls --connect 127.0.0.1:5640" '# on the client' '&'
await grep -qx 'user ann' gpu/info

fresh
block 'require-encryption'
kill $!
wait $!

fresh
block 'users add ann'
said '^box '
said '^gpufs_limit.* 5000$'
GPUFS_TOKEN=$(<ann.token) gpufs read info | grep -x 'max_memory_bytes 2147483648'
test ! -e box.sock

# A link to that server's socket stands in for ssh's forwarding.
ssh() {
    same "$4" -L
    ln -s "$XDG_RUNTIME_DIR/${5##*/}" "${5%:*}"
}
rehearse ssh gpubox localhost './gpu.sock' './gpu.sock &'
await test -e gpu/users

fresh
gpufs serve --device cpu --listen "$PWD/runs.sock" &
export GPUFS=$PWD/runs.sock
unset GPUFS_TOKEN
await gpufs ctl users add ann "socket=$PWD/ann.sock"
glslangValidator --quiet -V "$ROOT/tests/shaders/spin.comp" -o spin.spv
as_ann() { GPUFS=$PWD/ann.sock gpufs "$@"; }
printf 'n b 4\nn b 4\nn p 1\nn s\ns 0 0 1\nb 0 0 0 0\n' | as_ann write ctl
as_ann write 2/shader <spin.spv
printf 'b 0\nc\n' | as_ann write 2/ctl
as_ann ctl 2/ctl r main &
run=$!
await sh -c 'gpufs ps | grep -q ^ann'
rehearse 'gpufs ps' 'ann 3' 'ann 2'
said '^ann  *cpu  *2  *main '
wait $run && exit 1
test "$(gpufs read ps)" = ''
