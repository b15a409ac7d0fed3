package harness

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// Browse runs a script of test/web, which drives Chromium, with more variables as KEY=value.
func Browse(t testing.TB, script string, env ...string) {
	t.Helper()
	Need(t, "node", "chromium")
	dir := filepath.Join(Root(), "test", "web")
	if _, err := os.Stat(filepath.Join(dir, "node_modules", "playwright-core")); err != nil {
		Missing(t, `playwright-core, which "make test" installs with npm`)
	}
	chromium, _ := exec.LookPath("chromium")
	cmd := exec.CommandContext(t.Context(), "node", "--test-reporter=spec", script)
	cmd.Dir, cmd.Env = dir, append(append(os.Environ(), "CHROMIUM="+chromium), env...)
	output, err := cmd.CombinedOutput()
	if t.Logf("%s", output); err != nil {
		t.Errorf("%s: %v", script, err)
	}
}
