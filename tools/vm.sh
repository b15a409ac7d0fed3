#!/usr/bin/env bash
# Makes the Debian machine that test/vm boots, in .tools/vm: a kernel, its initrd,
# a disk and the SSH key of its users root and ada. It needs root, debootstrap and mke2fs.
set -euo pipefail
cd "$(dirname "$0")/.."

vm=$PWD/.tools/vm
version=$(sha256sum <tools/vm.sh)
[[ $(cat "$vm/version" 2>/dev/null) != "$version" ]] || exit 0

# debootstrap mounts /proc in the tree. In a mount namespace, a failure leaves nothing mounted.
if [[ ${1:-} != --inside ]]; then
	exec unshare --mount --propagation private tools/vm.sh --inside
fi

tree=$vm/tree
rm -rf --one-file-system "$vm"
mkdir -p "$tree"
debootstrap --variant=minbase bookworm "$tree"

printf '#!/bin/sh\nexit 101\n' >"$tree/usr/sbin/policy-rc.d" # starts no service on this machine
chmod +x "$tree/usr/sbin/policy-rc.d"
mount -t proc proc "$tree/proc"
chroot "$tree" env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin DEBIAN_FRONTEND=noninteractive bash -eu <<'INSIDE'
apt-get install --yes --no-install-recommends -o Dpkg::Options::=--force-unsafe-io \
	linux-image-cloud-amd64 systemd-sysv libpam-systemd dbus openssh-server procps python3-ipykernel sqlite3
apt-get clean

useradd --create-home --shell /bin/bash ada
ssh-keygen -q -t ed25519 -N '' -C '' -f /key
install -D -m 644 /key.pub /etc/ssh/authorized_keys
echo 'AuthorizedKeysFile /etc/ssh/authorized_keys' >/etc/ssh/sshd_config.d/test.conf

echo vm >/etc/hostname
echo '127.0.0.1 localhost vm' >/etc/hosts
: >/etc/resolv.conf
printf '[Match]\nType=ether\n[Network]\nDHCP=ipv4\n' >/etc/systemd/network/ether.network
systemctl enable systemd-networkd
INSIDE
umount "$tree/proc"

mv "$tree/key" "$vm/key"
cp "$tree/etc/ssh/ssh_host_ed25519_key.pub" "$vm/host_key.pub"
mv "$tree"/boot/vmlinuz-* "$vm/kernel"
mv "$tree"/boot/initrd.img-* "$vm/initrd"
mke2fs -q -t ext4 -d "$tree" "$vm/disk" 6G
rm -rf --one-file-system "$tree"
echo "$version" >"$vm/version"
