# shellcheck shell=bash
# The reader has the Python package, and an empty folder in place of a checkout.
fresh
mkdir -p package/gpufs empty
ln -s "$ROOT"/python/gpufs/*.py package/gpufs
ln -s "$BUILT/libgpufs_python.so" package/gpufs/_native.abi3.so
export PYTHONPATH=$PWD/package
cd empty || exit

# The first block is also a part of a later one, so no words find it alone.
printed=$(grep -lx 'gpufs devices' "$SCRATCH"/*.block)
printed=${printed%.block}.out
bash "${printed%.out}.block" >"$printed"
said '^cpu '
said '^check '

text 'var<uniform> gain' >scale.wgsl
block $'scale.wgsl\ntrue'
block values=1,2,3
block halves.csv
text 'import gpufs' >scale.py
python scale.py >"$(place 'import gpufs').out"

text 'var<workgroup>' >totals.wgsl
block '--device cpu'
block 'echo $?'
block 'sed -i'

block 'users add me'
block 'cat me.token'
said '^cpu '
block "kill \$server"
wait "${server:?}"

# Loopback stands in for the network, and lavapipe for the GPU.
rehearse 'users add laptop' 0.0.0.0 127.0.0.1
GPUFS_STATS=1 rehearse gpubox gpubox 127.0.0.1 2>traffic
same "$(grep -c 'round trips' traffic)" 2
