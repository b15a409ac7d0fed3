#!/usr/bin/env bash
# Runs the image that build-offline.sh made, as root, and tries what docs/install.md
# and docs/security.md say of it. It needs buildah, runc, jq and Go. It starts
# runc itself, as "buildah run" can neither lift the masks on /proc nor enter a
# running container. Each container has a network of its own, with only loopback.
# shellcheck disable=SC2016 # the requests hold commands for the shell in the container
set -euo pipefail

image=${1:-localhost/sandhost}
scratch=$(mktemp -d)
# This names its cgroup too, and a server beside it would take "sandhost-" and a number for a leftover of its own.
name=image-test-$$
container=$(buildah from --pull-never "$image")
runc() { command runc --root "$scratch/state" "$@"; }
clean_up() {
	runc delete --force "$name" 2>/dev/null || true
	buildah rm "$container" >/dev/null
	rm -rf --one-file-system "$scratch"
}
trap clean_up EXIT
root=$(buildah mount "$container")
buildah inspect --type image "$image" | jq .Docker.config >"$scratch/image.json"
mapfile -t health_check < <(jq -r '.Healthcheck.Test[1:][]' "$scratch/image.json")
added_capabilities=$(sed -n 's/^ *cap_add: \[\(.*\)\]$/\1/p' "$(dirname "$0")/../../compose.yaml")

# describe GUARDS [NAME=VALUE]... writes the runtime's configuration. GUARDS may
# name "seccomp" and "masks", the parts of Docker's defaults that bear on namespaces.
# The container has a read-only root, and the volumes in $scratch. It can gain no capability,
# unless GUARDS names "sudo": then it can gain those of compose.yaml.
describe() {
	jq --arg root "$root" --arg scratch "$scratch" --arg guards "$1" --arg added "$added_capabilities" '
		def memory($path; $options): {destination: $path, type: "tmpfs", source: "tmpfs", options: $options};
		def volume($path; $folder; $mode): {destination: $path, type: "bind", source: "\($scratch)/\($folder)", options: ["rbind", $mode]};
		{
			ociVersion: "1.0.0", root: {path: $root, readonly: true},
			process: {
				args: (.Entrypoint + .Cmd), env: (.Env + $ARGS.positional), cwd: .WorkingDir, noNewPrivileges: ($guards | contains("sudo") | not),
				capabilities: (if $guards | contains("sudo") then {bounding: ($added | split(", ") | map("CAP_" + .))} else {} end),
				user: (.User | split(":") | map(tonumber) | {uid: .[0], gid: .[1]})
			},
			mounts: [
				{destination: "/proc", type: "proc", source: "proc"},
				{destination: "/sys", type: "sysfs", source: "sysfs", options: ["ro"]},
				memory("/dev"; ["mode=755"]), memory("/dev/shm"; ["mode=1777"]), memory("/tmp"; ["mode=1777"]),
				{destination: "/dev/pts", type: "devpts", source: "devpts", options: ["newinstance", "ptmxmode=0666"]},
				volume("/var/lib/sandhost"; "data"; "rw"), volume("/home/gem"; "home"; "rw"), volume("/etc/sandhost"; "config"; "ro")
			],
			linux: ({namespaces: [{type: ("pid", "network", "ipc", "uts", "mount")}]}
				+ if $guards | contains("masks") then {maskedPaths: ["/proc/kcore", "/proc/keys"], readonlyPaths: ["/proc/sys"]} else {} end
				+ if $guards | contains("seccomp") then {seccomp: {defaultAction: "SCMP_ACT_ALLOW", syscalls: [
					{names: ["unshare", "mount", "pivot_root"], action: "SCMP_ACT_ERRNO"},
					{names: ["clone3"], action: "SCMP_ACT_ERRNO", errnoRet: 38},
					{names: ["clone"], action: "SCMP_ACT_ERRNO", args: [{index: 0, value: 268435456, valueTwo: 268435456, op: "SCMP_CMP_MASKED_EQ"}]}
				]}} else {} end)
		}' "$scratch/image.json" --args "${@:2}" >"$scratch/config.json"
}

run() { runc run --bundle "$scratch" "$name" </dev/null; }
inside() { runc exec "$name" "$@" </dev/null; }
post() { inside curl --silent --show-error --header "Authorization: Bearer $token" "localhost:8080$1" --data "$2"; }

fail() {
	printf 'FAILED: %s\n' "$*" >&2
	cat "$scratch/log" >&2 2>/dev/null
	exit 1
}

# expect WHAT TEXT COMMAND... looks for TEXT in what the command prints, whatever its exit code.
expect() {
	local output
	output=$("${@:3}" 2>&1) || true
	[[ $output == *"$2"* ]] || fail "$1: want \"$2\" in: $output"
	echo "ok: $1"
}

# await WHAT COMMAND... repeats a command until it succeeds, for a minute at most.
await() {
	local deadline=$((SECONDS + 60))
	until "${@:2}" >/dev/null 2>&1; do
		((SECONDS < deadline)) || fail "$1"
		sleep 0.2
	done
	echo "ok: $1"
}

no_zombies() { inside sh -c '! ps -e -o stat=,comm= | grep -E "^Z|sleep"'; }
has_perl() { post /v1/code/execute '{"language": "perl", "code": "print 6*7"}' | grep '"stdout":"42"'; }

exercise() {
	local server version url
	printf '[plugins.hello]\npath = "./hello"\n' >"$scratch/config/sandbox.toml"
	run 2>"$scratch/log" &
	server=$!
	await "the health check passes" inside "${health_check[@]}"
	expect "the server is process 1" "/usr/local/bin/sandhost serve" inside ps -o args= 1
	expect "a token is needed" 401 inside curl --silent --output /dev/null --write-out '%{http_code}' localhost:8080/v1/sandbox
	expect "bash runs as 1000, without the token" '"stdout":"1000:1000 0\n"' post /v1/bash/exec '{"command": "echo $(id -u):$(id -g) ${#AUTH_TOKEN}"}'
	expect "a terminal" '"output":"42"' post /v1/shell/exec '{"command": "printf $((6*7))"}'
	for version in 3.10 3.11 3.12; do
		expect "the kernel python$version" "\"text\":\"$version\\n\"" post /v1/jupyter/execute \
			"{\"kernel_name\": \"python$version\", \"timeout\": 120, \"code\": \"import sys, ssl, sqlite3; print('%d.%d' % sys.version_info[:2])\"}"
		expect "pip$version" "(python $version)" post /v1/bash/exec "{\"command\": \"pip$version --version\"}"
	done
	expect "Node" '"stdout":"42\n"' post /v1/nodejs/execute '{"code": "console.log(6*7)"}'
	expect "npm installs globally into the home folder" '"stdout":"/home/' post /v1/bash/exec '{"command": "npm prefix -g"}'
	expect "a plugin from the volume" '"stdout":"42\n"' post /v1/hello/execute '{"code": "echo $((6*7))"}'
	expect "xterm.js is embedded" 200 inside curl --silent --output /dev/null --write-out '%{http_code}' localhost:8080/assets/xterm.js
	if [[ -L $root/usr/local/bin/jupyter-lab ]]; then
		url=$(inside sandhost url jupyter)
		expect "JupyterLab has each kernel, on the second listener" '"python3.10"' inside curl --silent --show-error "${url}api/kernelspecs"
		[[ $url == *:8081/* ]] || fail "$url is not on the second listener"
	fi
	printf '[runtimes.perl]\ncommand = ["perl", "{file}"]\n' >>"$scratch/config/sandbox.toml"
	runc kill "$name" HUP
	await "SIGHUP takes in the volume's new sandbox.toml" has_perl
	inside sh -c 'sleep 0.1 >/dev/null 2>&1 &'
	await "orphans are reaped" no_zombies
	"$@"
	runc kill "$name" TERM
	wait "$server" || fail "SIGTERM ended the server with $?"
	echo "ok: SIGTERM ends it with 0"
}

fork_a_sandbox() {
	expect "a named sandbox" '"success":true' post /v1/sandboxes '{"name": "first"}'
	expect "writes a file" '"exit_code":0' post /sandboxes/first/v1/bash/exec '{"command": "echo kept >file"}'
	expect "and is forked" '"success":true' post /v1/sandboxes/first/fork '{"name": "second"}'
	expect "with that file" '"stdout":"kept\n"' post /sandboxes/second/v1/bash/exec '{"command": "cat file"}'
	expect "without a cgroup, its limits are enforced" '"unenforced":{}' post /v1/sandboxes '{"name": "third"}'
}

use_sudo() { expect "sudo needs no password" '"stdout":"0\n"' post /v1/bash/exec '{"command": "sudo id -u"}'; }

use_other_users() {
	expect "an image of its own system" '"success":true' inside bash -c 'tar -c -C / bin lib lib64 usr/bin usr/lib usr/lib64 etc/passwd etc/group 2>/dev/null |
		curl --silent --show-error --header "Authorization: Bearer $AUTH_TOKEN" --request POST --upload-file - "localhost:8080/v1/images/import?name=own"'
	expect "a sandbox of it" '"success":true' post /v1/sandboxes '{"name": "rooted", "image": "own"}'
	expect "has other users" '"stdout":"1234\n"' post /sandboxes/rooted/v1/bash/exec '{"command": "touch /file; chown 1234 /file; stat -c %u /file"}'
}

token=token-of-$name
install -d -o 1000 -g 1000 "$scratch"/{data,home}
install -d "$scratch/config"
cp "$root/etc/sandhost/sandbox.toml" "$scratch/config"
"$root/usr/local/bin/sandhost" plugin new "$scratch/config/hello" >/dev/null
"$root/usr/local/bin/sandhost" plugin build "$scratch/config/hello"

echo "--- the first run"
describe "seccomp masks"
expect "without a token it says how to give one" "docker run -e AUTH_TOKEN=" run
describe "seccomp masks" "AUTH_TOKEN=$token"
expect "without namespaces it names the weaker level" "docker run -e SANDHOST_ISOLATION=none" run
describe masks "AUTH_TOKEN=$token"
expect "with masks on /proc it says how to lift them" "systempaths=unconfined" run

echo "--- isolation none, under the guards"
describe "seccomp masks" "AUTH_TOKEN=$token" SANDHOST_PORTS_LISTEN=:8081 SANDHOST_ISOLATION=none
exercise true

echo "--- isolation namespace, without them"
describe "" "AUTH_TOKEN=$token" SANDHOST_PORTS_LISTEN=:8081
exercise fork_a_sandbox

echo "--- with the capabilities of compose.yaml"
describe "seccomp masks sudo" "AUTH_TOKEN=$token" SANDHOST_PORTS_LISTEN=:8081 SANDHOST_ISOLATION=none
exercise use_sudo
describe sudo "AUTH_TOKEN=$token" SANDHOST_PORTS_LISTEN=:8081
exercise use_other_users
