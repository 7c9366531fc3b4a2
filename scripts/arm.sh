#!/usr/bin/env bash
# Builds gpufs for 64-bit Arm, and tests it under emulation. It needs Debian on x86-64, and installs the rest.
# Usage: scripts/arm.sh [compiler] [queues] [amber]      With no argument it runs all three.
set -euo pipefail
cd "$(dirname "$0")/.."
amber=${GPUFS_TEST_AMBER:-../shared/tools/amber.py}
if (($# == 0)); then
    set -- compiler queues amber
    if [[ ! -f $amber && -z ${GPUFS_TEST_AMBER-} ]]; then
        echo 'The Amber cases are skipped. Set GPUFS_TEST_AMBER to their runner.' >&2
        set -- compiler queues
    fi
fi
for part; do
    [[ $part =~ ^(compiler|queues|amber)$ ]] || { echo 'usage: scripts/arm.sh [compiler] [queues] [amber]' >&2; exit 2; }
    [[ $part != amber || -f $amber ]] || { echo "arm.sh: there is no $amber; set GPUFS_TEST_AMBER to the cases' runner" >&2; exit 2; }
done
[[ ${GPUFS_HAS_ARM_TOOLS-} ]] || GPUFS_HAS_ARM_TOOLS=1 exec scripts/arm_tools.sh scripts/arm.sh "$@"

target=aarch64-unknown-linux-gnu
# Its compiler may not be the usual one, and then the two would keep rebuilding each other's macros.
folder=$(realpath -m "${CARGO_TARGET_DIR:-target}/arm")
export CARGO_TARGET_DIR=$folder CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false GPUFS_CACHE=none

# The tests ask for a Rust toolchain's libLLVM besides version 15. This machine's is for x86, so Debian's stands in.
mkdir -p "$folder/rustup/toolchains/debian/lib"
ln -sf "$QEMU_LD_PREFIX"/usr/lib/aarch64-linux-gnu/libLLVM.so.22.1 "$folder/rustup/toolchains/debian/lib"
QEMU_SET_ENV+=,RUSTUP_HOME=$folder/rustup
# Given a name, gpufs fails rather than interpret.
export GPUFS_LLVM=libLLVM.so.22.1

flags=(--locked --workspace --target "$target")
# The interpreter and our passes take most of the emulator's time unless they are optimised.
for crate in codegen ir spirv; do flags+=(--config "profile.dev.package.gpufs-$crate.opt-level=1"); done

run_tests() {
    printf '\n== %s\n' "$*${GPUFS_TEST_BACKENDS:+ on $GPUFS_TEST_BACKENDS}"
    cargo test "${flags[@]}" --test "$1" -- "${@:2}" || failed+=("$1")
}

compiler() {
    # The emulator's /proc/self/maps joins pages that differ only in whether they are executable.
    run_tests llvm --skip constants_are_not_executable
    run_tests device
    run_tests shaders precision/
    # The emulator has room for the translated code of one libLLVM. Naming it also leaves out Vulkan, which has no driver here.
    local runs=('llvm 22' 'llvm 15') run
    [[ -z ${GPUFS_TEST_BACKENDS-} ]] || runs=("$GPUFS_TEST_BACKENDS")
    for run in "${runs[@]}"; do
        GPUFS_TEST_BACKENDS=$run GPUFS_TEST_ONE_PROCESS=${GPUFS_TEST_ONE_PROCESS-1} run_tests shaders --skip long/ --skip precision/
    done
}

queues() {
    run_tests shm
    # The model checker has a machine of its own, which is the same on any processor.
    run_tests aql --skip model::
    # The emulator lacks futex_waitv, so sleepers wake now and then, as before Linux 5.16.
    run_tests tree queues:: markers:: --skip is_never_woken
    run_tests api queues:: markers::
}

amber() { amber_on_mount || failed+=(amber); }

amber_on_mount() (
    printf '\n== the Amber cases\n'
    tree=$(mktemp -d) || exit
    GPUFS='' qemu-aarch64 "$folder/$target/debug/gpufs" mount "$tree" --device cpu &
    trap 'kill $! && wait $! || true; rmdir "$tree"' EXIT
    until [[ -e $tree/info ]]; do kill -0 $! && sleep 0.1 || exit; done
    grep -x 'backend llvm 22 neon' "$tree/info" || { echo 'The compiler is not in use.' >&2 && exit 1; }
    python3 "$amber" --timeout 900 "mount:$tree"
)

tests=(llvm device shaders shm aql tree api)
cargo build "${flags[@]}" --lib --bins "${tests[@]/#/--test=}"
failed=()
for part; do "$part"; done
((${#failed[@]} == 0)) || { echo "arm.sh: these failed: ${failed[*]}" >&2; exit 1; }
