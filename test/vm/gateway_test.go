//go:build deploy

package vm

import (
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// reachSSH talks to the machine's sshd by a name, and is then refused another port and another name.
const reachSSH = `head -c 7 </dev/tcp/host.localhost/22; echo
(: </dev/tcp/host.localhost/23) 2>&1
(: </dev/tcp/other.example/22) 2>&1
refusals() { printf 'GET /v1/network/refusals HTTP/1.0\r\nHost: 127.0.0.1:8080\r\n\r\n' >&3; cat <&3; } 3<>/dev/tcp/127.0.0.1/8080
for _ in {1..30}; do refusals | grep -o host.localhost:23 && break; sleep 1; done`

// gateway must come first, while the kernel has yet to load the modules for a plain user.
func gateway(t *testing.T, m *machine) {
	if loaded := m.run(t, "root", "cat /proc/modules"); strings.Contains(loaded, "nft_tproxy") {
		t.Fatalf("the modules are loaded already:\n%s", loaded)
	}
	m.run(t, "ada", `printf '[sandbox.network]\nmode = "allow"\nprivate = ["host.localhost:22"]\n' >/tmp/gateway.toml`)
	term := m.login(t, "ada")
	term.send(t, "sandhost serve --config /tmp/gateway.toml\n")
	term.await(t, "listening")
	harness.Contains(t, bash(t, term.api, "default", reachSSH), "SSH-2.0", "Connection refused", "Name or service not known", "host.localhost:23")
	interrupt(t, m, term)
	harness.Contains(t, m.run(t, "ada", "sandhost doctor || true"), "DNS and TCP work with no proxy")
}
