#!/bin/sh
# Builds DirectGMA for Windows programs under Wine, as the folder gpufs-wine beside libgpufs.so. It needs winegcc and
# Wine's headers. Usage: scripts/build_wine.sh [FOLDER_OF_LIBGPUFS]
set -eu
root=$(realpath "$(dirname "$0")/..")
libraries=${1:-${CARGO_TARGET_DIR:-$root/target}/release}

[ -f "$libraries/libgpufs.so" ] || {
    echo "There is no $libraries/libgpufs.so: run \`cargo build --release --workspace\` first." >&2
    exit 1
}
command -v winegcc >/dev/null || {
    echo 'There is no winegcc. On Debian and Ubuntu, install wine64-tools and libwine-dev.' >&2
    exit 1
}
libraries=$(realpath "$libraries")
out=$libraries/gpufs-wine
# winegcc leaves its temporary files in the current folder.
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
cd "$scratch"
# Debian's winegcc splits its arguments at spaces, so it gets only these names.
ln -s "$root/include" "$root/wine" .
ln -s "$libraries" lib

compile() {
    # shellcheck disable=SC2086 # CFLAGS is a list of words.
    winegcc -m64 -O2 -Wall -fno-strict-aliasing ${CFLAGS-} "$@"
}

compile -shared -o atidxx64.dll -Iinclude wine/dll/*.spec wine/dll/*.c -Llib -lgpufs -Wl,-rpath,\$ORIGIN/..
compile -o launcher.exe wine/launcher.c -lshlwapi

# Wine knows a Winelib DLL by its contents, and looks for it by the name that the program gives.
install -D -m 644 atidxx64.dll.so "$out/atidxx64.dll"
install -m 644 launcher.exe.so "$out"
install "$root/wine/wine.sh" "$out/wine"
install -D -m 644 -t "$out/include" "$root"/wine/include/*.h "$root/include/gpufs_sdi9.h" "$root/include/gpufs_sdi11.h"
