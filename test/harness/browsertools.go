package harness

import (
	"os"
	"path/filepath"
	"testing"
)

// BrowserTools returns the folder in which "make test" has set up the browser plugin's packages.
func BrowserTools(t testing.TB) string {
	t.Helper()
	Need(t, "node", "chromium")
	folder := Tools("data", "browser")
	if _, err := os.Stat(filepath.Join(folder, "installed.json")); err != nil {
		Missing(t, `the browser's packages, which "make test" installs with npm`)
	}
	return folder
}
