#!/usr/bin/env bash
# Lints the languages that the arguments name, or all of them. One failure does
# not stop the rest. A linter that is missing is skipped, except in CI.
set -uo pipefail
shopt -s nullglob
cd "$(dirname "$0")/.." || exit

# The linter's cache holds paths. Shared with another checkout, it reports that one's files, without their exemptions.
export GOLANGCI_LINT_CACHE=${GOLANGCI_LINT_CACHE:-$PWD/.tools/lint-cache}

failures=()

# check keeps the output of a failure for the end, where it is seen first.
check() {
	local output
	echo "$*"
	output=$("$@" 2>&1) || failures+=("$*"$'\n'"$output")
}

missing() {
	if [[ -n ${CI:-} ]]; then
		failures+=("CI lacks $1")
	else
		echo "SKIP: needs $1"
	fi
}

# sources PATTERN lists the project's own files of that name.
sources() {
	find . \( -name '.?*' -o -name node_modules -o -name target \) -prune -o -type f -name "$1" -print | sort
}

lint_go() {
	local file guests=(./abi/...)
	for file in plugins/*/main.go examples/*/main.go; do
		if [[ -f ${file%/*}/plugin.toml && ! -f ${file%/*}/go.mod ]]; then
			guests+=("./${file%/*}/...")
		fi
	done
	# With the settings of the builds, these reuse what those have compiled.
	local -x CGO_ENABLED=0
	check go run ./test/typecheck darwin/arm64
	check env GOOS=wasip1 GOARCH=wasm go vet -trimpath "${guests[@]}"
	for file in examples/*/go.mod; do
		check env GOOS=wasip1 GOARCH=wasm go -C "${file%/*}" vet -trimpath ./...
	done
	# It includes go vet.
	check "${LINTER:-.tools/bin/golangci-lint}" run --allow-parallel-runners
}

lint_python() {
	local dir
	if [[ ! -f .tools/venv/installed ]]; then
		missing "Python 3.10 or later, for ruff and mypy"
		return
	fi
	check .tools/venv/bin/ruff check
	check .tools/venv/bin/ruff format --check
	# A folder at a time, because two of them may each have a main.py.
	for dir in $(sources '*.py' | grep -v '^\./test/' | sed 's|/[^/]*$||' | sort -u); do
		if [[ ! -f $dir/requirements.txt ]]; then
			check .tools/venv/bin/mypy --strict "$dir"/*.py
		elif [[ -f .tools/frameworks/installed ]]; then
			check .tools/venv/bin/mypy --strict --python-executable ".tools/frameworks/${dir##*/}/bin/python" "$dir"/*.py
		else
			missing "the frameworks of tools/frameworks.sh, for mypy in $dir"
		fi
	done
}

lint_js() {
	if ! command -v npm >/dev/null; then
		missing "Node.js and npm, to lint JavaScript"
		return
	fi
	if [[ ! tools/js/node_modules/.package-lock.json -nt tools/js/package-lock.json ]]; then
		check npm ci --prefix tools/js
	fi
	check npm run --prefix tools/js check
}

lint_shell() {
	local file scripts=(.ci/run)
	if ! command -v shellcheck >/dev/null; then
		missing "shellcheck on PATH"
		return
	fi
	for file in $(sources '*.sh') $(sources '*.bash'); do
		scripts+=("$file")
	done
	check shellcheck "${scripts[@]}"
}

lint_rust() {
	local manifest PATH=$PWD/.tools/rust/bin:$PATH
	for manifest in kits/rust/Cargo.toml examples/*/Cargo.toml; do
		if ! tools/has-rust.sh; then
			missing "Rust with clippy, rustfmt and the wasm32-unknown-unknown target"
			return
		fi
		check cargo fmt --check --manifest-path "$manifest"
		check cargo clippy --manifest-path "$manifest" --target wasm32-unknown-unknown -- -D warnings
		# The tests and the fake host are compiled only natively.
		check cargo clippy --manifest-path "$manifest" --all-targets -- -D warnings
	done
}

(($#)) || set -- go python js shell rust
for language; do
	case $language in
	go) lint_go ;;
	python) lint_python ;;
	js) lint_js ;;
	shell) lint_shell ;;
	rust) lint_rust ;;
	*) failures+=("$language is not go, python, js, shell or rust") ;;
	esac
done

if ((${#failures[@]})); then
	printf 'FAILED: %s\n' "${failures[@]}" >&2
	exit 1
fi
