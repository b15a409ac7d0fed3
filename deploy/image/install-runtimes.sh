#!/usr/bin/env bash
# The Dockerfile's first stage: installs the Pythons and Node from conda-forge
# into /opt, and puts links to their commands in /links. Their own bin folders
# stay off PATH, where they would hide Debian's openssl, xz and tput.
set -euo pipefail

pythons=(3.10 3.11 3.12)
default=/opt/python3.12
read -ra packages <<<"$PYTHON_PACKAGES"
case $JUPYTERLAB in
true) lab=(jupyterlab) ;;
false) lab=() ;;
*)
	echo "JUPYTERLAB is true or false, not $JUPYTERLAB" >&2
	exit 2
	;;
esac

export MAMBA_ROOT_PREFIX=/tmp/mamba
create() {
	micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@"
}

rm -rf /opt/conda # the base image's empty environment
mkdir /links
for version in "${pythons[@]}"; do
	prefix=/opt/python$version
	if [[ $prefix == "$default" ]]; then
		create "$prefix" "python=$version" pip ipykernel "${packages[@]}" "${lab[@]}"
	else
		create "$prefix" "python=$version" pip ipykernel "${packages[@]}"
	fi
	ln -s "$prefix/bin/python$version" /links
	ln -s "$prefix/bin/pip" "/links/pip$version"
done
ln -s "$default"/bin/{python,python3,pip,pip3,ipython,jupyter} /links

if ((${#lab[@]})); then
	ln -s "$default/bin/jupyter-lab" /links
	# Sandhost finds the kernels by itself, but JupyterLab needs to be told.
	for version in "${pythons[@]}"; do
		if [[ /opt/python$version != "$default" ]]; then
			"/opt/python$version/bin/python" -m ipykernel install --prefix "$default" --name "python$version" --display-name "Python $version"
		fi
	done
fi

create /opt/node "nodejs=$NODE_VERSION"
ln -s /opt/node/bin/{node,npm,npx} /links
# The installation is root's, so "npm install -g" goes to the home folder, as pip does.
mkdir -p /opt/node/etc
# shellcheck disable=SC2016 # npm expands it
echo 'prefix=${HOME}/.local' >/opt/node/etc/npmrc

rm -rf "$MAMBA_ROOT_PREFIX" /opt/*/share/{man,doc,info}
find /opt -name '*.a' -delete
