#!/usr/bin/env bash
# Makes .tools/venv, with the SDK, pytest and the Python linters, unless it is current.
set -euo pipefail
cd "$(dirname "$0")/.."

venv=.tools/venv
# A virtual environment holds its own path, so a moved checkout needs a new one.
wanted=$(pwd -P && cat tools/requirements.txt tools/requirements-sdk.txt)
if [[ -f $venv/installed && $(<"$venv/installed") == "$wanted" ]] && "$venv/bin/python" -c ''; then
	exit
fi

find_python() {
	local python
	# The last ones are those that "sandhost setup" found off PATH.
	for python in python3 python3.{14,13,12,11,10} .tools/data/python/3.*/bin/python3; do
		if "$python" -c 'import ensurepip, sys; sys.exit(sys.version_info < (3, 10))' 2>/dev/null; then
			echo "$python"
			return
		fi
	done
	echo "$venv needs Python 3.10 or later, with venv (apt-get install python3-venv, or brew install python)" >&2
	return 1
}

rm -rf "$venv"
python=$(find_python)
echo "Creating $venv from $python"
"$python" -I -m venv "$venv"
pip=("$venv/bin/python" -m pip install --disable-pip-version-check --no-input --no-compile)
"${pip[@]}" -r tools/requirements.txt
"${pip[@]}" --no-deps -r tools/requirements-sdk.txt
# Written last, as the sign of an environment that is whole.
echo "$wanted" >"$venv/installed"
