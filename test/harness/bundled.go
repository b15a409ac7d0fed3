package harness

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// Bundled returns the names of the bundled plugins.
func Bundled(t testing.TB) []string {
	t.Helper()
	manifests, _ := filepath.Glob(filepath.Join(BundledDir("*"), "plugin.toml"))
	if len(manifests) == 0 {
		t.Fatal(`no plugin is built; run "make plugins"`)
	}
	for i, manifest := range manifests {
		manifests[i] = filepath.Base(filepath.Dir(manifest))
	}
	return manifests
}

// BundledDir returns the folder of a bundled plugin as it is built.
func BundledDir(name string) string { return filepath.Join(Root(), "plugins", "bundle", "dist", name) }

// BundledAs returns the files of a bundled plugin, under another version.
func BundledAs(t testing.TB, name, version string) map[string]string {
	t.Helper()
	manifest, err := os.ReadFile(filepath.Join(BundledDir(name), "plugin.toml"))
	module, failed := os.ReadFile(filepath.Join(BundledDir(name), "plugin.wasm"))
	if err = errors.Join(err, failed); err != nil {
		t.Fatal(err)
	}
	renamed := regexp.MustCompile(`(?m)^version = .*`).ReplaceAllLiteralString(string(manifest), fmt.Sprintf("version = %q", version))
	return map[string]string{"plugin.toml": renamed, "plugin.wasm": string(module)}
}
