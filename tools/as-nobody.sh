#!/usr/bin/env bash
# Lets root run a test's command as the user nobody. The folders above the Pythons
# and this checkout, and parts of .tools, may be closed to that user. So the command
# gets mounts of its own, in which it sees what it needs of them.
# No mode or owner changes on the machine.
# There nobody also has subordinate ids, unless NOBODY_SUBIDS is 0.
set -euo pipefail

if [[ ${1:-} != --inside ]]; then
	scratch=$(mktemp -d)
	trap 'rm -rf --one-file-system "$scratch"' EXIT
	unshare --mount --propagation private "$0" --inside "$scratch" "$@"
	exit
fi
scratch=$2
shift 2
root=$(cd "$(dirname "$0")/.." && pwd -P)
tools=$(realpath "$root/.tools")
nobody=65534
export PYENV_ROOT=${PYENV_ROOT:-$HOME/.pyenv}

# show_only DIR PATH... covers DIR with an open folder, which has those of its entries that lead to a PATH.
show_only() {
	local dir=$1 cover path entry
	shift
	cover=$(mktemp -d -p "$scratch")
	mount -t tmpfs -o mode=755 tmpfs "$cover"
	for path; do
		entry=${path#"$dir"/}
		entry=${entry%%/*}
		if [[ $path == "$dir"/?* && -d $dir/$entry && ! -e $cover/$entry ]]; then
			mkdir "$cover/$entry"
			mount --rbind "$dir/$entry" "$cover/$entry"
		fi
	done
	mount --move "$cover" "$dir"
}

# The cache must be the user's to write. Its newest modules are those of this build.
mkdir -p "$scratch"/{home,cache/sandhost/modules}
find "$tools/cache/sandhost/modules" -mindepth 1 -maxdepth 1 -newer "$root/bin/sandhost" -exec cp -r -t "$scratch/cache/sandhost/modules" {} +
# "go test -exec" has its binary in a closed folder too.
if [[ $1 == *.test ]]; then
	cp "$1" "$scratch"
	set -- "$scratch/${1##*/}" "${@:2}"
fi
chown -R $nobody:$nobody "$scratch"
mount --bind "$scratch/cache" "$tools/cache"

for file in subuid subgid; do
	if [[ ${NOBODY_SUBIDS:-1} != 0 ]]; then echo nobody:1900000000:65536; fi >"$scratch/$file"
	chmod 644 "$scratch/$file"
	mount --bind "$scratch/$file" /etc/$file
done

IFS=: read -ra programs <<<"$PATH"
mapfile -t pythons < <(realpath --quiet "$tools"/data/python/3*/bin/python3 || true)
needed=("$root" "$tools" "$scratch" "$PYENV_ROOT" "${RUSTUP_HOME:-$HOME/.rustup}" "${programs[@]}" "${pythons[@]}")
show_only "$tools/data" "$tools/data/python" "$tools/data/browser"
for path in "${needed[@]}"; do
	while path=${path%/*} && [[ $path == /* ]]; do
		if [[ -d $path && $(stat -L -c %A "$path") != *[xt] ]]; then
			show_only "$path" "${needed[@]}"
		fi
	done
done

cd "$PWD"
export HOME=$scratch/home USER=nobody LOGNAME=nobody
exec setpriv --reuid $nobody --regid $nobody --clear-groups "$@"
