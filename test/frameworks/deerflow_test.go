package frameworks_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

const deerFlowOutput = `skill: 230
ls: /mnt/user-data/outputs/report.md /mnt/user-data/uploads/orders.csv
glob: /mnt/user-data/uploads/orders.csv
tree: /mnt/user-data/outputs/report.md
grep: /mnt/user-data/uploads/orders.csv:3:pear,110
read: apple,120
secret: 7 characters
failure: no secret in /mnt/user-data/workspace [exit code 1]
timeout: [hard_timeout]
long output: 5000 lines
subagents: a b c
download: b'230\ncents in all\n'
`

func runDeerFlow(t *testing.T, home string, env ...string) {
	t.Helper()
	if _, err := os.Stat(harness.Tools("venv", "installed")); err != nil {
		harness.Missing(t, "the agent-sandbox SDK, which tools/venv.sh installs")
	}
	wantText(t, run(t, env, harness.Tools("venv", "bin", "python"), example("deer-flow", "main.py")), "home: "+home+"\n"+deerFlowOutput)
}

func TestDeerFlowsCallsInANamedSandbox(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Isolation: harness.Namespace, Token: token})
	made := s.Post(t, "/v1/sandboxes", harness.J{}).OK()
	runDeerFlow(t, s.Home, "SANDBOX_BASE_URL="+made.Text("data.base_url"), "AUTH_TOKEN="+made.Text("data.token"))
}

// The server runs as in the example's image: unconfined, with no token, and with the thread's folders mounted.
func TestDeerFlowsCallsAsInItsContainer(t *testing.T) {
	t.Parallel()
	harness.NeedNamespaces(t)
	harness.Need(t, "unshare", "mount")
	thread := harness.TempDir(t)
	s := harness.Start(t, harness.Options{
		Isolation: harness.None,
		Config:    harness.ReadFile(t, example("deer-flow", "sandbox.toml")),
		Wrapper:   []string{"/usr/bin/env", "unshare", "--map-root-user", "--mount", "sh", "-c", `mount --bind "$0" /mnt && exec "$@"`, thread},
	})
	runDeerFlow(t, s.Home, "SANDBOX_BASE_URL="+s.URL)

	// deer-flow shows its user the outputs from its own side of the mount.
	wantText(t, harness.ReadFile(t, filepath.Join(thread, "user-data", "outputs", "report.md")), "230\ncents in all\n")
	s.Do(t, "GET", "/v1/sandbox", nil, "Host", "host.docker.internal:8080").OK()
}
