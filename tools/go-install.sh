#!/usr/bin/env bash
# Builds PACKAGE@VERSION into .tools/bin, unless that version is there.
set -euo pipefail
cd "$(dirname "$0")/.."

package=${1%@*} version=${1#*@}
binary=.tools/bin/${package##*/}
if [[ -x $binary && $(go version -m "$binary" | awk '$1 == "mod" { print $3 }') == "$version" ]]; then
	exit
fi
echo "Building $binary $version, which happens once"
CGO_ENABLED=0 GOBIN=$PWD/.tools/bin go install "$1"
