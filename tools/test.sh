#!/usr/bin/env bash
# Runs "go test" with these arguments, once "make test-tools" has run.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ -z ${RACE:-} ]]; then
	RACE=1
	if ! problem=$(go build -race runtime/race 2>&1); then
		RACE=0
		printf 'Testing without the race detector, which needs a C compiler:\n%s\n' "$problem" >&2
	fi
fi

# Go's test cache cannot see a change in the server or in an interpreter.
flags=(-count=1)
export SANDHOST_BIN=$PWD/bin/sandhost
case $RACE in
0) ;;
1)
	echo "Building the server with the race detector"
	flags+=(-race)
	export SANDHOST_RACE_BIN=$PWD/.tools/bin/sandhost-race
	go build -race -o "$SANDHOST_RACE_BIN" ./cmd/sandhost
	;;
*)
	echo "RACE is 0 or 1, not $RACE" >&2
	exit 2
	;;
esac

# This fills the cache that every test's server reads, or many would compile the
# same module at once. No local sandbox.toml has a say.
echo "Compiling the plugins"
XDG_CACHE_HOME=$PWD/.tools/cache bin/sandhost check --config /dev/null --data-dir .tools/data

# The closing summary gives the reason for each skip.
exec .tools/bin/gotestsum --format pkgname --format-hide-empty-pkg -- "${flags[@]}" "$@"
