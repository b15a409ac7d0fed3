// Package fuzz runs schemathesis against the server's own /openapi.json.
package fuzz

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// Random requests run random commands and write random paths, so no sandbox
// has a network, or can be given one. Random names must reach no registry.
const config = `
sandbox.network.mode = "none"
sandbox.limits.disk = "1 GiB"
sandboxes.max_network.mode = "none"
sandboxes.max = 16
images.pull = false
plugins.jupyter.config.max_sessions = 4
plugins.nodejs.config.max_sessions = 4
`

func TestSchemathesisFindsNoServerError(t *testing.T) {
	if _, err := os.Stat(harness.Tools("venv", "bin", "schemathesis")); err != nil {
		harness.Missing(t, `schemathesis, which "make test" installs where Python 3.10 or later is installed`)
	}
	s := harness.Start(t, harness.Options{Isolation: harness.Namespace, Config: config})
	s.Get(t, "/v1/sandboxes/default").OK(harness.J{"isolation": "namespace", "network.mode": "none"})
	s.Post(t, "/v1/sandboxes", harness.J{"network": harness.J{"mode": "public"}}).Fails(403, "max_network")
	s.Post(t, "/v1/images/pull", harness.J{"image": "127.0.0.1:1/x"}).Fails(403, "images.pull")
	if t.Failed() {
		t.Fatal("the server is not confined enough to be fuzzed")
	}
	script, _ := filepath.Abs("fuzz.py")
	python := exec.CommandContext(t.Context(), harness.Tools("venv", "bin", "python"), script, s.URL)
	python.Dir, python.Env = t.TempDir(), append(os.Environ(), "NO_PROXY=127.0.0.1", "no_proxy=127.0.0.1")
	output, err := python.CombinedOutput()
	if t.Logf("%s", output); err != nil {
		t.Error("schemathesis:", err)
	}
	if log := s.Log(); strings.Contains(log, "panic") || strings.Contains(log, "crashed") {
		t.Error("the server or a plugin panicked")
	}
}
