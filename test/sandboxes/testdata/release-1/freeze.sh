#!/usr/bin/env bash
# Made the archives beside it, with the binary of commit 9807473:
#
#     freeze.sh SANDHOST FOLDER
#
# They are what that release stored, so never make them again with a later binary.
# Root made them; a plain user's differ only in their owners. It needs curl, jq and
# GNU tar, and a FOLDER outside /tmp, or its path would be a mount point in each layer.
set -euo pipefail
sandhost=$1 out=$(realpath "$2")
scratch=$(mktemp -d -p "$out")
cd "$scratch"

mkdir -p rootfs/{bin,etc/old} home
echo system >rootfs/etc/release
echo old >rootfs/etc/old/file
echo old >rootfs/etc/deleted
for name in bash rm mkdir; do
	program=$(type -P "$name")
	cp "$program" rootfs/bin/
	ldd "$program" | grep -o '/[^ ]*' | xargs cp --parents -t rootfs
done
printf '[templates.light]\nisolation = "virtual"\n[templates.own]\nrootfs = "%s"\n' "$PWD/rootfs" >sandbox.toml

env -i PATH=/usr/bin:/bin HOME="$PWD/home" "$sandhost" serve --listen 127.0.0.1:0 --data-dir data 2>log &
server=$!
trap 'kill "$server" 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT
until url=$(grep -om1 'http://127.0.0.1:[0-9]*' log); do
	kill -0 "$server"
	sleep 0.1
done

api() { curl --silent --show-error --fail-with-body --noproxy '*' "$url$1" "${@:2}"; }
post() { api "$1" -d "$2" >/dev/null; }
run() { api "/sandboxes/$1/v1/bash/exec" -d "$(jq -n --arg command "set -e; $2" '{$command}')" | jq -e '.data.exit_code == 0' >/dev/null; }

run default 'echo default >file; echo default >~/note'

post /v1/sandboxes '{"name": "origin", "env": {"KEPT": "yes"}, "labels": {"k": "v"}}'
run origin 'mkdir -p replaced/deep removed empty; echo old >replaced/deep/old; echo old >removed/old; echo old >deleted; echo old >to-folder
	echo 1 >edited; echo linked >file; ln file hard; ln -s file link; mkfifo fifo; echo "echo runs" >run; chmod 751 run; touch -d @1000000000 run
	truncate -s 1M sparse; echo end >>sparse; echo home >~/note; echo tmp >/tmp/note'
post /v1/sandboxes/origin/snapshot '{"name": "first"}'

# Its marks end up in a snapshot that is deleted, but still built on.
post /v1/sandboxes/origin/fork '{"name": "child"}'
run child 'rm -r deleted replaced to-folder; mkdir replaced to-folder; echo new >replaced/new; echo new >to-folder/new; echo 2 >>edited'
post /v1/sandboxes/child/snapshot '{"name": "deleted"}'
post /v1/sandboxes '{"name": "grandchild", "snapshot": "deleted"}'
api /v1/snapshots/deleted -X DELETE >/dev/null
api /v1/sandboxes/child -X DELETE >/dev/null

# These marks are in a sandbox's own layer, made by the kernel and by the virtual shell.
post /v1/sandboxes/grandchild/fork '{"name": "light", "template": "light"}'
for name in grandchild light; do
	run "$name" 'rm -r removed to-folder; mkdir to-folder; echo newer >to-folder/newer; echo 3 >>edited'
done
post /v1/sandboxes/grandchild/snapshot '{"name": "last"}'
api /v1/sandboxes/grandchild/export >"$out/export.tar.gz"
api '/v1/snapshots/import?name=imported' --data-binary "@$out/export.tar.gz" >/dev/null

# Only an export over a root filesystem has the marks.
post /v1/sandboxes '{"name": "rooted", "template": "own"}'
run rooted 'echo changed >/etc/release; rm -r /etc/deleted /etc/old; mkdir /etc/old; echo new >/etc/old/new'
api /v1/sandboxes/rooted/export >"$out/rooted.tar.gz"

kill "$server"
wait "$server"
tar --create --gzip --sparse --xattrs --xattrs-include='user.*' --numeric-owner --sort=name --file "$out/data.tar.gz" --directory data .
