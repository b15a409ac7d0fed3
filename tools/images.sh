#!/usr/bin/env bash
# Makes what the tests of images use, in .tools/images. It needs root, debootstrap, dpkg-dev and busybox-static.
#   debian.tar   a flat tar of a small Debian with sudo, Python and CA certificates
#   busybox.tar  a flat tar with only BusyBox
#   apt/         a flat repository with more packages for that Debian, which tests serve on loopback
set -euo pipefail
cd "$(dirname "$0")/.."

finished=$(realpath .tools)/images
images=$finished.new
version=$(sha256sum <tools/images.sh)
[[ $(cat "$finished/version" 2>/dev/null) != "$version" ]] || exit 0

# debootstrap mounts /proc in the tree. In a mount namespace, a failure leaves nothing mounted.
if [[ ${1:-} != --inside ]]; then
	exec unshare --mount --propagation private tools/images.sh --inside
fi

rm -rf --one-file-system "$images"
tree=$images/busybox
mkdir -p "$tree"/{bin,etc,root} "$images"/{debian,apt}
mkdir -m 1777 "$tree/tmp"
cp /bin/busybox "$tree/bin"
chroot "$tree" /bin/busybox --install /bin
echo 'root:x:0:0:root:/root:/bin/sh' >"$tree/etc/passwd"
echo 'root:x:0:' >"$tree/etc/group"
tar --create --numeric-owner --file "$images/busybox.tar" -C "$tree" .
rm -rf "$tree"

tree=$images/debian
debootstrap --variant=minbase bookworm "$tree"
# As in Debian's own images, installing a package starts no service.
printf '#!/bin/sh\nexit 101\n' >"$tree/usr/sbin/policy-rc.d"
chmod +x "$tree/usr/sbin/policy-rc.d"
echo force-unsafe-io >"$tree/etc/dpkg/dpkg.cfg.d/fast"
chroot "$tree" env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive bash -eu <<'INSIDE'
apt-get install --yes --no-install-recommends ca-certificates curl python3 sudo
apt-get clean
apt-get install --yes --no-install-recommends --download-only git iputils-ping nginx nodejs postgresql python3-ipykernel python3-pytest
INSIDE
mv "$tree"/var/cache/apt/archives/*.deb "$images/apt"
(cd "$images/apt" && dpkg-scanpackages . >Packages)
rm -rf "$tree"/var/lib/apt/lists/* "$tree"/var/cache/apt/*.bin "$tree"/usr/share/{doc,locale}/*
tar --create --numeric-owner --xattrs --one-file-system --file "$images/debian.tar" -C "$tree" .
rm -rf --one-file-system "$tree"
echo "$version" >"$images/version"
rm -rf "$finished"
mv "$images" "$finished"
