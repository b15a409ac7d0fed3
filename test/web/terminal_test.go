package web_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestTerminal(t *testing.T) {
	harness.Need(t, "vim")
	t.Parallel()
	browse(t, "terminal.js", harness.Options{Isolation: harness.Namespace, Config: `
		sandbox = { use_cgroup = false, filters = [] }
		templates.guarded.filters = ["policy"]
		plugins.policy.config.hold = ["deploy"]`})
}
