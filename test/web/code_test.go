package web_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestCodePane(t *testing.T) {
	harness.NeedPython(t, "")
	t.Parallel()
	browse(t, "code.js", harness.Options{Config: "plugins.policy.config.hold = ['deploy-prod']"})
}
