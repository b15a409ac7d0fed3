package e2b_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestOtherLanguages(t *testing.T) {
	harness.Need(t, "node")
	// A copy of the nodejs plugin, under other names, stands for an operator's own.
	dir, original := t.TempDir(), harness.BundledDir("nodejs")
	rename := strings.NewReplacer(`aliases = ["js", "node", "nodejs"]`, "", "nodejs", "other", `"javascript"`, `"other"`)
	harness.WriteFile(t, filepath.Join(dir, "plugin.toml"), rename.Replace(harness.ReadFile(t, original, "plugin.toml")))
	harness.WriteFile(t, filepath.Join(dir, "plugin.wasm"), harness.ReadFile(t, original, "plugin.wasm"))
	c := start(t, harness.Options{Config: fmt.Sprintf("[plugins.other]\npath = %q\n", dir)})
	t.Run("of another plugin", func(t *testing.T) { c.runPython(t, "sync", "other_language") })
	t.Run("R", func(t *testing.T) {
		if err := exec.CommandContext(t.Context(), "R", "--slave", "-e", "library(IRkernel)").Run(); err != nil {
			harness.Missing(t, "R with IRkernel: %v", err)
		}
		c.runPython(t, "sync", "r")
	})
}
