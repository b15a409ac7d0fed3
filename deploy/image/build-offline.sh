#!/usr/bin/env bash
# Builds the image "sandhost" with buildah and no image registry: the base is
# made by debootstrap, and gets this machine's Go and micromamba for the stages
# that need them. Run it as root. Arguments go to "buildah build".
set -euo pipefail
cd "$(dirname "$0")/../.."

for program in buildah debootstrap go micromamba runc; do
	command -v "$program" >/dev/null || { echo "$0 needs $program on PATH" >&2 && exit 1; }
done

has() { buildah inspect --type image "localhost/$1" >/dev/null 2>&1; }

# derive IMAGE FROM [SOURCE TARGET]... makes an image of another and some files.
derive() {
	local image=$1 container
	container=$(buildah from --pull-never "$2")
	for ((at = 3; at < $#; at += 2)); do
		buildah copy --quiet "$container" "${@:at:2}" >/dev/null
	done
	buildah config --env PATH=/usr/local/go/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin "$container"
	buildah commit --quiet --rm "$container" "localhost/$image"
}

if ! has sandhost-base; then
	root=$(mktemp -d)
	trap 'rm -rf --one-file-system "$root"' EXIT
	chmod 755 "$root"
	debootstrap --variant=minbase bookworm "$root"
	rm -rf "$root"/var/cache/apt/archives/*.deb "$root"/var/lib/apt/lists/* "$root"/etc/{hostname,resolv.conf}
	derive sandhost-base scratch "$root" /
fi
go_image=sandhost-$(go env GOVERSION)
has "$go_image" || derive "$go_image" localhost/sandhost-base "$(go env GOROOT)" /usr/local/go
has sandhost-mamba || derive sandhost-mamba localhost/sandhost-base "$(realpath "$(command -v micromamba)")" /usr/bin/micromamba

# The Docker format is the one that keeps a health check, and runc, unlike crun, works
# where both versions of cgroup are mounted. Go's caches are this machine's.
buildah build --runtime runc --pull-never --layers --format docker --network host --tag localhost/sandhost \
	--build-arg BASE_IMAGE=localhost/sandhost-base \
	--build-arg GO_IMAGE="localhost/$go_image" \
	--build-arg MAMBA_IMAGE=localhost/sandhost-mamba \
	--secret id=ca,src="${SSL_CERT_FILE:-/etc/ssl/certs/ca-certificates.crt}" \
	--volume "$(go env GOMODCACHE):/root/go/pkg/mod" \
	--volume "$(go env GOCACHE):/root/.cache/go-build" \
	"$@" .
