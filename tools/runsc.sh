#!/usr/bin/env bash
# Builds the runsc that tools/runsc/go.mod pins into .tools/bin, unless that version is there,
# and links it into bin/, where bin/sandhost finds it. Only Linux has any use for it.
set -euo pipefail
cd "$(dirname "$0")/.."
[[ $(uname) == Linux ]] || exit 0

binary=.tools/bin/runsc
version=$(awk '$1 == "gvisor.dev/gvisor" { print $2 }' tools/runsc/go.mod)
if [[ ! -x $binary || $(go version -m "$binary" | awk '$1 == "mod" { print $3 }') != "$version" ]]; then
	echo "Building $binary $version, which happens once"
	CGO_ENABLED=0 go -C tools/runsc build -trimpath -buildvcs=false -ldflags='-s -w' -o "$PWD/$binary" gvisor.dev/gvisor/runsc
fi
mkdir -p bin
ln -sf "../$binary" bin/runsc
