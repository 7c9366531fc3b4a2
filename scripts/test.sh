#!/usr/bin/env bash
# Installs what the tests need, if it is missing, and then runs every check and the quick tests. --long runs every test.
# On Debian and Ubuntu it needs only Rust. Elsewhere, install the equivalents of `packages` first.
set -euo pipefail
cd "$(dirname "$0")/.."
[[ $* =~ ^(--long)?$ ]] || { echo 'usage: scripts/test.sh [--long]' >&2; exit 2; }
long=$*
# shellcheck source=scripts/tools.sh
source scripts/tools.sh

packages=(
    diod ffmpeg fuse3 g++ gcc glslang-tools glslc iproute2 libc6-dev libegl-dev libegl-mesa0 libepoxy-dev libgl-dev
    libgl1-mesa-dri libgles-dev libglew-dev libglfw3-dev libglx-mesa0 libhsa-runtime-dev libllvm15 libvulkan-dev libvulkan1
    mandoc mesa-vulkan-drivers ocl-icd-opencl-dev pkg-config pocl-opencl-icd python3-venv shellcheck spirv-tools strace
    vulkan-tools vulkan-validationlayers xvfb ${long:+busybox-static dpkg-dev drawterm-9front pandoc qemu-system-x86}
)

install_rust_tools() {
    cargo fmt --version >/dev/null 2>&1 || step rustup component add rustfmt
    cargo clippy --version >/dev/null 2>&1 || step rustup component add clippy
}

# The project's own files that match these `find` tests.
sources() {
    find . \( -path './.*' -not -path './.ci*' -o -name target \) -prune -o -type f \( "$@" \) -print | sort
}

install_rust_tools
# Installing mostly waits, so the build goes on beside it. All that needs is a linker.
command -v cc >/dev/null || install_packages "${packages[@]}"
# `cargo test` alone would leave out libgpufs, which the Python tests need.
cargo build --quiet --locked --workspace --all-targets &
build=$!
install_packages "${packages[@]}"
install_python_tools
if [[ $long ]]; then
    step scripts/guest_kernel.sh "${XDG_CACHE_HOME:-$HOME/.cache}/gpufs-peers/guest"
    step cargo install --quiet --locked --debug --root .venv cargo-deb@3.8.0
fi
mapfile -t shell_sources < <(sources -name '*.sh' -o -path ./.ci/run)
mapfile -t python_sources < <(sources -name '*.py' -not -path '*/tests/*')

step cargo fmt --all --check
step shellcheck "${shell_sources[@]}"
step .venv/bin/python -m ruff check
step .venv/bin/python -m ruff format --check
((${#python_sources[@]} == 0)) || step .venv/bin/python -m mypy "${python_sources[@]}"
step scripts/man.sh --check
step mandoc -Tlint -Wwarning man/*.[1-9]
step wait "$build"
# Nothing is linked here, so libFuzzer itself need not be compiled.
CUSTOM_LIBFUZZER_PATH=$PWD/Cargo.lock step cargo clippy --locked --workspace --all-targets --features libfuzzer -- -D warnings

# Every test compiles its shaders afresh, and leaves nothing in the user's cache.
export GPUFS_CACHE=none
# The tests expect `cpu` to be the default, so where there is a GPU they see only lavapipe.
if [[ $("${CARGO_TARGET_DIR:-target}/debug/gpufs" devices) != cpu* ]]; then
    VK_DRIVER_FILES=$(printf '%s:' /usr/share/vulkan/icd.d/lvp_icd*.json)
    export VK_DRIVER_FILES
fi
# Building it alone would choose other features than the tests do, and compile much of it again.
export GPUFS_BIN=${CARGO_TARGET_DIR:-target}/debug/gpufs
# Any message of the validation layer aborts the process that causes it.
rust_tests=(env GPUFS_VULKAN_VALIDATE=1 cargo test --locked --workspace --no-fail-fast)
# Many tests mostly wait, so several files run at once.
python_tests=(.venv/bin/python -m pytest --numprocesses 3 --dist loadfile)

if [[ $long ]]; then
    step "${rust_tests[@]}"
    # The tree's tests again: on Vulkan as it comes, and as on a GPU with memory of its own and few extensions.
    for without in '' mapping,push_descriptors,robustness2,export,aliasing; do
        GPUFS_TEST_DEVICE=vulkan GPUFS_VULKAN_WITHOUT=$without step "${rust_tests[@]}" --test tree
    done
    # These would starve the others: the soak test, and those that build.
    alone=(tests/test_soak.py tests/test_crates.py tests/python/test_packages.py)
    step "${python_tests[@]}" "${alone[@]/#/--ignore=}"
    step .venv/bin/python -m pytest "${alone[@]}"
else
    # The Rust tests whose names start so are long. docs/testing.md says what else the quick tests leave out.
    slow=(generated/ long/ precision/ arithmetic/ floats/ library/ shapes/ damaged:: passes::math::)
    GPUFS_TEST_BACKENDS=optimised LOOM_MAX_PREEMPTIONS=1 step "${rust_tests[@]}" --tests -- "${slow[@]/#/--skip=}"
    step "${python_tests[@]}" -m 'not long'
    count=$("${rust_tests[@]}" --tests -- --list 2>/dev/null | grep -c "${slow[@]/#/-e^}")
    echo "$count long Rust tests were left out too: scripts/test.sh --long runs every test, in full."
fi
