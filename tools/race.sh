#!/usr/bin/env bash
# Runs "go VERB ARGS..." with the race detector.
set -euo pipefail

# These only compute: they decode, rewrite and compile modules. Instrumented,
# they are most of the time that a server under test takes.
flags=(-race)
for package in github.com/tetratelabs/wazero/internal/{wasm,leb128,engine}/... github.com/sandhost/sandhost/host/internal/meter; do
	flags+=("-gcflags=$package=-race=false")
done
CGO_ENABLED=1 exec go "$1" "${flags[@]}" "${@:2}"
