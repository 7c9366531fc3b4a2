#!/usr/bin/env bash
# Unpacks Debian's kernel, and the modules that the tests' guest needs, into a folder. It installs nothing.
# Usage: scripts/guest_kernel.sh FOLDER
set -euo pipefail
folder=$1
[[ ! -e $folder/vmlinuz ]] || exit 0
package=$(apt-cache depends linux-image-amd64 2>/dev/null | awk '/Depends/ { print $2; exit }') || true
if [[ -z $package ]]; then
    echo "This release has no package linux-image-amd64; the tests that need it will say so." >&2
    exit 0
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod 777 "$work"
(cd "$work" && apt-get -qq download "$package")
dpkg-deb --extract "$work"/*.deb "$work/root"
mkdir -p "$folder"
for module in netfs fscache 9pnet 9pnet_fd 9p e1000 fuse vsock vmw_vsock_virtio_transport_common vsock_loopback; do
    find "$work/root" \( -name "$module.ko" -o -name "$module.ko.xz" \) -exec cp {} "$folder" \;
done
find "$folder" -name '*.xz' -exec unxz --force {} +
cp "$work"/root/boot/vmlinuz-* "$folder/vmlinuz"
