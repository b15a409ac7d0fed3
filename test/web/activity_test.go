package web_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestActivityPane(t *testing.T) {
	harness.NeedPython(t, "")
	harness.Need(t, "node", "curl")
	t.Parallel()
	browse(t, "activity.js", harness.Options{Isolation: harness.Namespace, Config: "plugins.jupyter.config.spare = false"})
}
