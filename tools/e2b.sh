#!/usr/bin/env bash
# Installs E2B's SDKs for test/e2b, unless they are current: the Python ones
# into .tools/e2b and .tools/e2b-old, and the npm ones into test/e2b/node_modules.
set -euo pipefail
cd "$(dirname "$0")/.."

tools/venv.sh

# install FOLDER PACKAGE... makes a virtual environment with those packages.
install() {
	local venv=$1 wanted
	shift
	# A virtual environment holds its own path, so a moved checkout needs a new one.
	wanted="$(cd .tools && pwd -P) $*"
	if [[ -f $venv/installed && $(<"$venv/installed") == "$wanted" ]] && "$venv/bin/python" -c ''; then
		return
	fi
	rm -rf "$venv"
	.tools/venv/bin/python -I -m venv --without-pip "$venv"
	.tools/venv/bin/python -m pip --python "$venv/bin/python" install --quiet --disable-pip-version-check --no-input --no-compile "$@"
	echo "$wanted" >"$venv/installed"
}

pytest=$(grep '^pytest==' tools/requirements.txt)
install .tools/e2b e2b==2.68.0 e2b-code-interpreter==2.11.15 "$pytest"
install .tools/e2b-old e2b==2.45.1 "$pytest"

if [[ ! test/e2b/node_modules/.package-lock.json -nt test/e2b/package-lock.json ]]; then
	npm ci --prefix test/e2b --no-audit --no-fund
fi
