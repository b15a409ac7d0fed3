#!/usr/bin/env bash
# Sets up Python, then serves. The arguments are those of "sandhost serve".
set -euo pipefail
cd "$(dirname "$0")/.."

# Setup must fill the data directory that the server will read.
setup=(bin/sandhost setup)
previous=
for arg; do
	case $previous in
	--config | -config | --data-dir | -data-dir) setup+=("$previous" "$arg") ;;
	esac
	case $arg in
	--config=* | -config=* | --data-dir=* | -data-dir=*) setup+=("$arg") ;;
	esac
	previous=$arg
done

"${setup[@]}" || echo 'warning: serving without a full Python set-up; see "bin/sandhost doctor"' >&2
exec bin/sandhost serve "$@"
