# shellcheck shell=bash
fresh
# The system's PoCL is the one peer.
mkdir vendors
cp /etc/OpenCL/vendors/pocl.icd vendors
echo "echo pocl=opencl:$PWD/vendors" >bench/peers.sh
rehearse bench/report.py '--json twelve' '--rounds 1 --only matmul --json twelve' \
    '--json more' '--rounds 1 --only transpose --json more'
said '^\| .transpose. \|'
grep -q matmul docs/speed.svg

# What perf would read the kernels' names from.
perf() {
    if [[ $1 == record ]]; then
        "${@:2}" &
        wait $!
        mv "/tmp/perf-$!.map" perf.map
    else
        cat perf.map
    fi
}
rehearse 'perf record' 4096x4096 64x64
said " $(text 'perf record' | sed -n 's/^perf report *# //p')\$"
