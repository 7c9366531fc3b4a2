#!/bin/sh
# Installs what `cargo build --release --workspace` built: the command, the libraries, their headers and the man pages.
# Usage: scripts/install.sh [PREFIX [BUILD_FOLDER]]
set -eu
root=$(dirname "$0")/..
prefix=${1:-/usr/local}
built=${2:-${CARGO_TARGET_DIR:-$root/target}/release}
libraries="libgpufs.so libgpufs.a libgpufs_opencl.so libgpufs_gl.so libgpufs_adl.so libgpufs_vulkan.so"

for file in gpufs $libraries; do
    [ -f "$built/$file" ] || {
        echo "There is no $built/$file: run \`cargo build --release --workspace\` first." >&2
        exit 1
    }
done

install -D -t "$prefix/bin" "$built/gpufs"
for library in $libraries; do
    install -D -m 644 -t "$prefix/lib" "$built/$library"
done
# scripts/build_wine.sh makes it.
[ ! -d "$built/gpufs-wine" ] || cp -R --remove-destination "$built/gpufs-wine" "$prefix/lib"
install -D -m 644 -t "$prefix/lib/pkgconfig" "$root/crates/faces/capi/gpufs.pc"
install -D -m 644 -t "$prefix/include" "$root"/include/*.h
install -D -m 644 -t "$prefix/include/silk" "$root/include/silk/silk.h"
for page in "$root"/man/*.[1-9]; do
    install -D -m 644 -t "$prefix/share/man/man${page##*.}" "$page"
done
