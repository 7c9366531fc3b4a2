#!/bin/busybox sh
# shellcheck shell=dash
# The first process of the guest in test_guest.py. It prints a line for each way in that works.
/bin/busybox --install -s /bin
mount -t proc proc /proc
mount -t devtmpfs dev /dev
for module in netfs fscache 9pnet 9pnet_fd 9p e1000 fuse vsock vmw_vsock_virtio_transport_common vsock_loopback; do
    [ ! -e "/modules/$module.ko" ] || insmod "/modules/$module.ko"
done
ip addr add 10.0.2.15/24 dev eth0
ip link set eth0 up

expect() { [ "$1" = "$2" ] || { echo "expected '$2', got '$1'" && exit 1; }; }

# The paper's session: session NAME USER OBJECTS
session() (
    set -e
    cd "/$1"
    expect "$(grep '^user ' info)" "user $2"
    echo n b 16 >ctl
    expect "$(cat ctl)" 0
    echo n s >ctl
    expect "$(cat ctl)" 1
    cat /square.spv >1/shader
    cat /numbers.bin >0/buffer
    echo n p 2 >ctl
    echo s 0 0 2 >ctl
    echo b 0 0 0 0 >ctl
    echo b 0 >1/ctl
    expect "$(xargs <desc)" "DescPool 0 Set 0 0 0 1 -1 Set 1"
    echo c >1/ctl
    echo r main >1/ctl
    cp 0/buffer /result.bin
    expect "$(od -An -tu4 /result.bin | xargs)" "4 9 16 25"
    if echo r nosuch 2>/dev/null >1/ctl; then expect "a run" "an error"; fi
    grep -q nosuch 1/ctl
    exec 3<>ctl
    echo n b >&3
    read -r id <&3
    expect "$id" 2
    cp /bin/busybox 2/buffer
    cmp /bin/busybox 2/buffer
    # Cut by awk's buffer and by the kernel's messages.
    seq "$3" | awk '{ print "n b" }' >ctl
    expect "$(echo [0-9]* | wc -w)" $(($3 + 3))
    seq 10 $(($3 + 2)) | awk '{ print "d", $1 }' >ctl
    expect "$(echo [0-9]*)" "0 1 2 3 4 5 6 7 8 9"
    # A long script's last line, which has no newline, is run before the next read.
    { yes 'spec 9 0' | head -n 40 && printf 'compile\nrun main'; } >/script
    cat /script >1/ctl
    expect "$(od -An -tu4 0/buffer | xargs)" "16 81 256 625"
    echo "works: $1"
)

await() { until [ -e "$1" ]; do sleep 0.1; done; }

mkdir /9P2000 /9P2000.L /fuse /vsock
mount -t 9p -o trans=tcp,port=564,version=9p2000 10.0.2.100 /9P2000
session 9P2000 vm 10000
mount -t 9p -o trans=tcp,port=565,version=9p2000.L,aname=cpu:ann-0123456789abcdef 10.0.2.100 /9P2000.L
session 9P2000.L ann 2000

GPUFS_TOKEN=bob-0123456789abcdef gpufs mount /fuse --connect 10.0.2.100:566 &
await /fuse/ctl
session fuse bob 1000

# Here the guest is both ends.
gpufs serve --device check --listen 'vsock!any!564' --listen /ready.sock --tokens /tokens &
await /ready.sock
gpufs ls --connect 'vsock!1!564' 2>&1 | grep -q 'needs a token' &&
    GPUFS_TOKEN=ann-0123456789abcdef gpufs mount /vsock --connect 'vsock!1!564' &
await /vsock/ctl
session vsock ann 10
poweroff -f
