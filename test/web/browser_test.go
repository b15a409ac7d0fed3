package web_test

import (
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestBrowserPane(t *testing.T) {
	t.Parallel()
	browse(t, "browser.js", harness.Options{Browser: true, Isolation: harness.Namespace, Config: "plugins.browser.config = { timeout = '90s', height = 800 }\nsandbox.network.mode = 'none'"})
}
