#!/usr/bin/env bash
# Installs the agent frameworks for test/frameworks, unless they are current. Each example's
# requirements.txt gets an environment of its own in .tools/frameworks, as their pins conflict.
# It needs the Python 3.12 that "make pythons" sets up, which is the oldest that Harbor runs on.
set -euo pipefail
cd "$(dirname "$0")/.."

target=$(realpath .tools)/frameworks
frameworks=(openai-agents smolagents harbor)
# A virtual environment holds its own path, so a moved checkout needs a new one.
wanted=$(echo "$target" && cat tools/frameworks.sh examples/{openai-agents,smolagents,harbor}/requirements.txt)
if [[ -f $target/installed && $(<"$target/installed") == "$wanted" ]] && "$target/harbor/bin/python" -c ''; then
	exit
fi

python=.tools/data/python/3.12/bin/python
if [[ ! -x $python ]]; then
	echo 'the frameworks need Python 3.12; install it, and run "make pythons"' >&2
	exit 1
fi
python=$(realpath "$python")
pip=(.tools/data/python/3.12/bin/python -m pip --quiet --disable-pip-version-check --no-input)

rm -rf "$target"
# uv takes seconds for these, and pip minutes.
"${pip[@]}" install --root-user-action ignore --target "$target/uv" uv==0.14.0
# The smolagents example installs this in its sandbox, and the test has no internet.
"${pip[@]}" download --no-deps --dest "$target/wheels" tabulate==0.9.0

uv=("$target/uv/bin/uv" --quiet --system-certs --cache-dir "$target/cache")
# uv does not read pip's settings.
index=${PIP_INDEX_URL:-$("${pip[@]}" --verbose config get global.index-url 2>/dev/null || true)}
[[ -z $index ]] || export UV_DEFAULT_INDEX=$index
# Harbor calls models through LiteLLM, 250 MB that its oracle agent never imports.
echo litellm >"$target/excluded"
for framework in "${frameworks[@]}"; do
	"${uv[@]}" venv --python "$python" "$target/$framework"
	"${uv[@]}" pip install --python "$target/$framework" --excludes "$target/excluded" --requirements "examples/$framework/requirements.txt"
done
rm -rf "${target:?}"/{uv,cache,excluded}
echo "$wanted" >"$target/installed"
