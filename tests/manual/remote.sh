# shellcheck shell=bash
fresh
block 'users add laptop'
rehearse gpubox gpubox 127.0.0.1

# Lavapipe stands in for the GPU, and a client that asks for a listing stands in for llama-bench.
mkdir bin
cat >bin/llama-bench <<'END'
#!/bin/sh
[ -z "$GPUFS" ] || gpufs ls >/dev/null
echo '[{"samples_ts": [1000]}, {"samples_ts": [100]}]'
END
chmod +x bin/llama-bench
head -c 100000 /dev/zero >model.gguf
PATH=$PWD/bin:$PATH rehearse bench/remote.py model.gguf 'model.gguf --rounds 1'
said '^encrypted TCP +1000 +1.00 +100.0 +1.00 +10.00$'
said '^round trips for each further token: '
