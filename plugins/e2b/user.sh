# shellcheck shell=sh disable=SC2016 # the profile that this writes expands its own variables
# Gives an image the user "user", with sudo and /home/user, as E2B's templates have. It runs as root.
set -e
PATH=/usr/sbin:/usr/bin:/sbin:/bin:$PATH
# own is chown for the home, which a server with one uid, or a read-only mount, cannot give away.
own() {
	uids=0
	while read -r _ _ count; do uids=$((uids + count)); done </proc/self/uid_map
	if [ $uids != 1 ] && [ -w /home/user ]; then chown "$@" /home/user; fi
}
has() {
	while IFS=: read -r name _ id _ || [ -n "$name" ]; do
		if [ "$name" = "$2" ] || [ "$id" = "$2" ]; then return 0; fi
	done <"$1"
	return 1
}
add() {
	while read -r unended; do :; done <"$1"
	printf '%s\n' ${unended:+''} "$2" >>"$1"
}
[ -d /etc ] || mkdir /etc
[ -e /etc/passwd ] || echo 'root:x:0:0::/root:/bin/sh' >/etc/passwd
[ -e /etc/group ] || echo 'root:x:0:' >/etc/group
if ! has /etc/passwd user; then
	uid=1000
	while has /etc/passwd $uid || has /etc/group $uid; do uid=$((uid + 1)); done
	if has /etc/group user; then gid=$id; else gid=$uid && add /etc/group "user:x:$gid:"; fi
	if [ -x /bin/bash ]; then shell=/bin/bash; else shell=/bin/sh; fi
	[ ! -e /etc/shadow ] || has /etc/shadow user || add /etc/shadow 'user:*:1:0:::::'
	mkdir -p /home/user /etc/sudoers.d
	[ ! -d /etc/skel ] || cp -Rn /etc/skel/. /home/user || true # some versions fail for a file that they skip
	# What the server has mounted below the home keeps its owners.
	below=-R
	while read -r _ point _; do
		case $point in /home/user/*) below= ;; esac
	done </proc/self/mounts
	own $below "$uid:$gid"
	(umask 0337 && echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user)
	# This is last, so that the next try starts over after a failure.
	add /etc/passwd "user:x:$uid:$gid::/home/user:$shell"
elif [ -O /home/user ]; then
	own user # the image lacked it, so the server made it for root
fi
if [ -d /etc/profile.d ] && [ ! -e /etc/profile.d/zzz-e2b-path.sh ]; then
	printf '%s\n' \
		'# Puts back the PATH that a command was given, which /etc/profile has reset.' \
		'PATH=${E2B_COMMAND_PATH:-$PATH}' \
		'unset E2B_COMMAND_PATH' >/etc/profile.d/zzz-e2b-path.sh
fi
