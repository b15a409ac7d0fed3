#!/usr/bin/env bash
# Tests the packages in $PKGS with these flags of "go test", once "make test-tools"
# has run. One failure does not stop the rest. With MATRIX=all, the executors are
# also tested at the other isolation levels and as the other user. MATRIX=rest is
# the same, without the runs that would only repeat "make test".
set -euo pipefail
MATRIX=${MATRIX:-0}
cd "$(dirname "$0")/.."

if [[ -z ${RACE:-} ]]; then
	RACE=1
	if ! problem=$(CGO_ENABLED=1 go build -race runtime/race 2>&1); then
		RACE=0
		printf 'Testing without the race detector, which needs a C compiler:\n%s\n' "$problem" >&2
	fi
fi

# As the server is built, so that they share what has been compiled.
export CGO_ENABLED=0 SANDHOST_BIN=$PWD/bin/sandhost
race_server=
case $RACE in
0) race_test=(go test) ;;
1 | all)
	echo "Building the server with the race detector"
	# No package can be left out with -gcflags: generic code is shared, and false races follow.
	race_test=(env CGO_ENABLED=1 go test -race) race_server=$PWD/.tools/bin/sandhost-race
	CGO_ENABLED=1 go build -race -o "$race_server" ./cmd/sandhost
	;;
*)
	echo "RACE is 0, 1 or all, not $RACE" >&2
	exit 2
	;;
esac

# This fills the cache that every test's server reads, or many would compile the
# same module at once. No local sandbox.toml has a say.
echo "Compiling the plugins"
XDG_CACHE_HOME=$PWD/.tools/cache bin/sandhost check --config /dev/null --data-dir .tools/data

read -ra patterns <<<"${PKGS:-./...}"
packages=$(go list "${patterns[@]}")
# These take long, and what they measure is the same at any level and as any user.
bulk='TestNodejs/Flood|TestOutputLimits|DoNotPileUp|BoundedNumberOfCommands'
# "make test" with no PKGS leaves load, fuzzing and other people's clients to "make test-all".
slow_packages='/(test/(fuzz|overload|soak|sdk|vercel|e2b|frameworks|images|network|web|browser|gvisor|memory|pausing)|wasicmd)$'
slow_tests="$bulk|AThousandCommands|TwoHundred|TwentyTimes|TestRustExample"
# The suites whose server has the race detector, if that is on.
raced_packages='/test/(shell|sandboxes|virtual)$'
quick=()
if [[ $MATRIX == 0 && ${patterns[*]} == ./... ]]; then
	packages=$(grep -Ev "$slow_packages" <<<"$packages")
	quick=(-skip "$slow_tests")
fi
units=() plain=() executors=() confined=() gvisor=() gvisor_as_nobody=()
for package in $packages; do
	case ${package#github.com/sandhost/sandhost/} in
	test/bash | test/files | test/shell | test/jupyter | test/nodejs) plain+=("$package") executors+=("$package") confined+=("$package") ;;
	test/sandboxes | test/images | test/imagestore | test/network | test/browser) plain+=("$package") confined+=("$package") ;;
	test/gvisor | test/pausing | runtimes/gvisor) gvisor+=("$package") gvisor_as_nobody+=("$package") ;;
	# This one compiles a plugin, for which the user nobody has no cache.
	test/memory) gvisor+=("$package") ;;
	workspace | runtimes/namespace) units+=("$package") confined+=("$package") ;;
	# An end-to-end test needs the race detector in the server, and the rest run on one goroutine.
	test/* | runtimes/vsh/internal/* | runtimes/vsh/sqlite | host/conformance) plain+=("$package") ;;
	*) units+=("$package") ;;
	esac
done

# Go's test cache cannot see a change in the server or in an interpreter, and
# "make lint" does the vetting.
flags=(-json -count=1 -vet=off "$@")
failures=()

# run TITLE COMMAND... shows a run's results, and the reason for each skip.
run() {
	echo "--- $1, ${SECONDS}s in"
	.tools/bin/gotestsum --format pkgname --format-hide-empty-pkg --raw-command -- "${@:2}" || failures+=("$1")
}

if ((${#units[@]})); then
	run "unit tests" "${race_test[@]}" "${units[@]}" "${flags[@]}"
fi
if [[ $MATRIX == rest && $RACE != all ]]; then
	whole=() partly=()
	for package in "${plain[@]}"; do
		if [[ $package =~ $slow_packages || $package =~ $raced_packages ]]; then whole+=("$package"); else partly+=("$package"); fi
	done
	plain=("${whole[@]}")
	run "the slow tests of the other suites" env SANDHOST_RACE_BIN="$race_server" go test -p 3 "${partly[@]}" -run "$slow_tests" "${flags[@]}"
fi
if ((${#plain[@]})); then
	run "end to end" env SANDHOST_RACE_BIN="$race_server" go test -p 3 "${plain[@]}" ${quick[@]+"${quick[@]}"} "${flags[@]}"
fi
# gVisor's threads spin while they wait, so many sandboxes at once starve one another.
few_at_once=(-p 1 -parallel 2)
if ((${#gvisor[@]})); then
	run "gVisor" go test "${few_at_once[@]}" "${gvisor[@]}" "${flags[@]}"
fi

if ((${#executors[@]})) && [[ $MATRIX != 0 && $(uname) == Linux ]]; then
	unconfined=(env SANDHOST_TEST_ISOLATION=none)
	as_self=(go test -p 3 -skip "$bulk")
	on_gvisor=(env SANDHOST_TEST_ISOLATION=gvisor)
	as_nobody=(go test -p 3 -exec "'$PWD/tools/as-nobody.sh'" -skip "$bulk|AThousandCommands|AsRoot|TwoHundred")
	if ((EUID != 0)); then
		echo "SKIP: the executors as root; run the tests as root for both users"
	elif [[ -z ${CI:-} ]] && ! tools/as-nobody.sh true; then
		echo "SKIP: the executors as a plain user, which needs unshare, setpriv and the right to mount"
	else
		if ((${#confined[@]})); then
			run "confined, as nobody" "${as_nobody[@]}" "${confined[@]}" "${flags[@]}"
		fi
		run "executors as nobody, isolation none" "${unconfined[@]}" "${as_nobody[@]}" "${executors[@]}" "${flags[@]}"
		run "gVisor and the executors on it, as nobody" "${on_gvisor[@]}" "${as_nobody[@]}" "${few_at_once[@]}" \
			${gvisor_as_nobody[@]+"${gvisor_as_nobody[@]}"} "${executors[@]}" "${flags[@]}"
	fi
	run "executors on gVisor" "${on_gvisor[@]}" "${as_self[@]}" "${few_at_once[@]}" "${executors[@]}" "${flags[@]}"
	run "executors, isolation none" "${unconfined[@]}" "${as_self[@]}" "${executors[@]}" "${flags[@]}"
fi

if ((${#failures[@]})); then
	printf 'FAILED: %s\n' "${failures[@]}" >&2
	exit 1
fi
