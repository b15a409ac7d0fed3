#!/usr/bin/env bash
# Installs into .tools what the manifests in deploy/ are checked with.
set -euo pipefail
cd "$(dirname "$0")/.."

agent_sandbox=sigs.k8s.io/agent-sandbox@v1.0.13
packages=(kubernetes-server=1.34 kubernetes-client=1.34 kubernetes-helm=4.2 etcd=3.4)

# Only its CRDs are needed. It is fetched outside this module, which does not depend on it.
if [[ $(cat .tools/agent-sandbox/version 2>/dev/null) != "$agent_sandbox" ]]; then
	go -C / mod download "$agent_sandbox"
	rm -rf .tools/agent-sandbox
	mkdir -p .tools/agent-sandbox
	install -m 644 "$(go env GOMODCACHE)/$agent_sandbox"/k8s/crds/*.yaml .tools/agent-sandbox
	echo "$agent_sandbox" >.tools/agent-sandbox/version
fi

if [[ $(cat .tools/kubernetes/version 2>/dev/null) != "${packages[*]}" ]]; then
	rm -rf .tools/kubernetes
	tools/conda.sh kubernetes "${packages[@]}"
	echo "${packages[*]}" >.tools/kubernetes/version
fi
