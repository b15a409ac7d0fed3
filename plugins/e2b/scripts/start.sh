# Starts $start in the background, and exits once $ready succeeds. Either may be empty.
shell=$(command -v bash || echo /bin/sh)
deadline=$(($(date +%s) + 600))
"$shell" -c "$start" &
started=$!
while :; do
	"$shell" -c "$ready"
	status=$?
	if [ -n "$started" ] && ! kill -0 "$started" 2>/dev/null; then
		wait "$started" || {
			echo "the start command failed with exit status $?" >&2
			exit 1
		}
		started=
	fi
	[ "$status" = 0 ] && exit 0
	if [ "$status" = 127 ] || [ "$(date +%s)" -ge "$deadline" ]; then
		echo "the ready command did not succeed; its last exit status was $status" >&2
		exit 1
	fi
	sleep 0.1
done
