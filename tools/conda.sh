#!/usr/bin/env bash
# Usage: conda.sh NAME PACKAGE...
# Installs these packages of conda-forge into .tools/NAME.
set -euo pipefail
cd "$(dirname "$0")/.."

prefix=$PWD/.tools/$1
shift
mkdir -p .tools

# One at a time: micromamba rewrites its cached index in place, and another
# that is reading it then fails with "mapping pread".
if command -v flock >/dev/null; then
	exec 9>.tools/conda.lock
	flock 9
fi
micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
