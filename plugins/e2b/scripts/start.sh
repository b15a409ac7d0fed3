# shellcheck shell=sh disable=SC2154 # the plugin sets start, ready and limit above this text
# Starts $start in the background, and exits once $ready succeeds, or after $limit seconds. Either command may be empty.
shell=$(command -v bash || echo /bin/sh)
deadline=$(($(date +%s) + limit))
try=

fail() {
	[ -z "$try" ] || kill -9 "$try" 2>/dev/null
	echo "$1" >&2
	exit 1
}

check_start() {
	if [ -n "$started" ] && ! kill -0 "$started" 2>/dev/null; then
		wait "$started" || fail "the start command failed with exit status $?"
		started=
	fi
}

"$shell" -c "$start" &
started=$!
while :; do
	# In the background, so that a try that hangs also ends at the deadline.
	"$shell" -c "$ready" &
	try=$!
	while sleep 0.02; kill -0 "$try" 2>/dev/null; do
		check_start
		[ "$(date +%s)" -le "$deadline" ] || fail "the ready command was still running after $limit seconds"
	done
	wait "$try"
	status=$?
	try=
	check_start
	[ "$status" = 0 ] && exit 0
	if [ "$status" = 127 ] || [ "$(date +%s)" -ge "$deadline" ]; then
		fail "the ready command did not succeed; its last exit status was $status"
	fi
	sleep 0.1
done
