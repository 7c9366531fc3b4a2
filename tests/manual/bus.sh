# shellcheck shell=bash
fresh_mount
head -c 1M /dev/urandom >~/frame.bin
block 'name frame' &
consumer=$!
await grep -qx 'waiting 1' 0/info
block 'lookup frame'
wait $consumer
cmp ~/frame.bin 0/buffer

head -c 1M /dev/urandom >~/frame.bin
echo 0 >0/marker
block 'n x'
cmp ~/frame.bin 0/buffer
same "$(<0/marker)" 1
