#!/usr/bin/env bash
# Runs a command with the tools that build for 64-bit Arm and run the result, having installed those that are missing.
# It is for Debian on x86-64. The command gets cargo's variables for the target, and QEMU_LD_PREFIX, a root of Arm's libraries.
# Example: scripts/arm_tools.sh cargo build --target aarch64-unknown-linux-gnu
set -euo pipefail
(($#)) || { echo 'usage: scripts/arm_tools.sh COMMAND...' >&2; exit 2; }

target=aarch64-unknown-linux-gnu
cache=$(realpath -m "${XDG_CACHE_HOME:-$HOME/.cache}/gpufs-peers/arm")
host_packages=(fuse3 gcc gcc-aarch64-linux-gnu glslang-tools libc6-dev libc6-dev-arm64-cross python3 qemu-user spirv-tools)
arm_packages=(libllvm15 libllvm22)
conda_rust=1.94.0
preload=/lib/arm_exec.so
preload_source=$(dirname "$0")/arm_exec.c

# qemu-user recommends a package that registers it with the kernel, which nothing here needs.
install_host_packages() {
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq)
    ((EUID == 0)) || apt=(sudo "${apt[@]}")
    "${apt[@]}" update
    "${apt[@]}" install -y --no-install-recommends "${host_packages[@]}"
}

# With lists of its own and no record of installed packages, apt fetches all that these need, and leaves the machine alone.
unpack_arm_packages() (
    work=$(mktemp -d "$cache/apt.XXXXXX")
    trap 'rm -rf "$work"' EXIT
    mkdir -p "$work"/{lists,archives}/partial
    touch "$work/status"
    echo '#clear APT::Update::Post-Invoke; #clear APT::Update::Post-Invoke-Success; #clear APT::Architectures;' >"$work/apt.conf"
    apt=(apt-get -qq -c "$work/apt.conf" -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o "APT::Sandbox::User=$(id -un)")
    apt+=(-o "Dir::State=$work" -o "Dir::State::status=$work/status" -o "Dir::Cache=$work" -o "Dir::Log=$work")
    "${apt[@]}" update
    "${apt[@]}" install -y --download-only --no-install-recommends "${arm_packages[@]}"
    for package in "$work"/archives/*.deb; do dpkg-deb --extract "$package" "$work/root"; done
    # From Debian 13, packages count on this link.
    [[ -e $work/root/lib ]] || ln -s usr/lib "$work/root/lib"
    mv "$work/root" "$1"
)

build_preload() {
    aarch64-linux-gnu-gcc -Wall -Werror -O -shared -fPIC -o "$1$preload" "$preload_source" \
        "-DQEMU=\"$(command -v qemu-aarch64)\"" "-DROOT=\"$1\"" "-DSELF=\"$preload\""
}

# Rust's library for Arm must be of the compiler's own build, so conda-forge's comes with a compiler.
install_conda_rust() {
    command -v micromamba >/dev/null || { echo "arm_tools.sh: run 'rustup target add $target', or install micromamba" >&2; exit 1; }
    micromamba create -y -q -p "$1" --override-channels -c conda-forge "rust=$conda_rust" "rust-std-$target=$conda_rust"
}

{
    mkdir -p "$cache"
    statuses=$(dpkg-query -W -f '${db:Status-Status}\n' "${host_packages[@]}" 2>/dev/null | grep -cx installed) || true
    ((statuses == ${#host_packages[@]})) || install_host_packages
    root=$cache/$(IFS=+ && echo "${arm_packages[*]}")
    [[ -d $root ]] || unpack_arm_packages "$root"
    [[ $root$preload -nt $preload_source ]] || build_preload "$root"
    if [[ ! -d $(rustc --print target-libdir --target $target) ]]; then
        rust=$cache/rust-$conda_rust
        [[ -d $rust/lib/rustlib/$target ]] || install_conda_rust "$rust"
        PATH=$rust/bin:$PATH
    fi
} >&2

export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER=aarch64-linux-gnu-gcc
export CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER=qemu-aarch64
export QEMU_LD_PREFIX=$root QEMU_SET_ENV=LD_PRELOAD=$preload
# A real processor, common in servers, in place of the emulator's own, which has every feature.
export QEMU_CPU=${QEMU_CPU:-neoverse-n1}
exec "$@"
