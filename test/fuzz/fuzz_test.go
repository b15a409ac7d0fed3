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

const confinedVariable = "SANDHOST_TEST_CONFINED"

// Random requests run random commands and write random paths. So the test
// starts itself again in bubblewrap, where the machine is read-only, /tmp is
// private, and no other process or network is in sight.
func TestSchemathesisFindsNoServerError(t *testing.T) {
	if os.Getenv(confinedVariable) != "" {
		fuzz(t)
		return
	}
	harness.Need(t, "bwrap")
	if _, err := os.Stat(harness.Tools("venv", "bin", "schemathesis")); err != nil {
		harness.Missing(t, `schemathesis, which "make test" installs where Python 3.10 or later is installed`)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	confine := []string{
		"--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL",
		"--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "--size", "1073741824", "--tmpfs", "/tmp", "--tmpfs", "/run",
	}
	for _, path := range []string{harness.Root(), filepath.Dir(self), filepath.Dir(harness.Binary(t))} {
		confine = append(confine, "--ro-bind", path, path) // any of them may be under /tmp
	}
	if output, err := exec.Command("bwrap", append(confine, "true")...).CombinedOutput(); err != nil {
		harness.Missing(t, "user namespaces for bubblewrap: %s", output)
	}
	inner := exec.CommandContext(t.Context(), "bwrap", append(confine, self, "-test.v", "-test.run", "^"+t.Name()+"$")...)
	inner.Env = append(os.Environ(), confinedVariable+"=1", "TMPDIR=/tmp", "SANDHOST_BIN="+harness.Binary(t))
	output, err := inner.CombinedOutput()
	if t.Logf("%s", output); err != nil || !strings.Contains(string(output), "--- PASS") {
		t.Error("the confined run failed:", err)
	}
}

func fuzz(t *testing.T) {
	s := harness.Start(t, harness.Options{Config: "plugins.jupyter.config.max_sessions = 4\nplugins.nodejs.config.max_sessions = 4"})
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
