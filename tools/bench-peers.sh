#!/usr/bin/env bash
# Installs the programs that the benchmark measures Sandhost beside, unless they
# are there. One that cannot be installed only costs the benchmark its rows.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

ttyd=1.7.7
jupyter_server=2.21.3

install_ttyd() {
	[[ $(.tools/ttyd/bin/ttyd --version 2>/dev/null) == *" $ttyd"* ]] && return
	command -v micromamba >/dev/null || return
	tools/conda.sh ttyd "ttyd=$ttyd"
}

# It gets the Python of the kernels, and an environment of its own.
install_jupyter_server() {
	local venv=.tools/jupyter-server version
	"$venv/bin/python" -c "import jupyter_server, sys; sys.exit(jupyter_server.__version__ != '$jupyter_server')" 2>/dev/null && return
	version=$(<.tools/data/python/default) || return
	".tools/data/python/$version/bin/python" -I -m venv --clear "$venv" &&
		"$venv/bin/python" -m pip install --quiet --disable-pip-version-check --no-input "jupyter_server==$jupyter_server" || return
	# This optional checker builds a parser when imported, which would be most of the server's start.
	"$venv/bin/python" -m pip uninstall --quiet --yes rfc3987-syntax
}

install_ttyd || echo "warning: ttyd could not be installed; it needs micromamba" >&2
install_jupyter_server || echo "warning: jupyter_server could not be installed" >&2
