# shellcheck shell=bash
fresh
block 'umask 077'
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
block 'users add'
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
