package abi_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// pluginTest runs "sandhost plugin test", and asserts its exit code and parts of its output.
func pluginTest(t *testing.T, path string, code int, texts ...string) string {
	t.Helper()
	cmd := harness.Command(t, t.TempDir(), "plugin", "test", path)
	output, err := cmd.CombinedOutput()
	if cmd.ProcessState.ExitCode() != code {
		t.Errorf("want exit code %d, got %v:\n%s", code, err, output)
	}
	harness.Contains(t, string(output), texts...)
	return string(output)
}

func conforms(t *testing.T, folder string) {
	t.Helper()
	if output := pluginTest(t, folder, 0, "ok    runs handler"); strings.Contains(output, "skip  ") {
		t.Errorf("a check was skipped:\n%s", output)
	}
}

func TestBundledPluginsConform(t *testing.T) {
	modules, _ := filepath.Glob(filepath.Join(harness.Root(), "plugins", "bundle", "dist", "*", "plugin.wasm"))
	if len(modules) == 0 {
		t.Fatal(`there are no bundled plugins; run "make"`)
	}
	for _, module := range modules {
		t.Run(filepath.Base(filepath.Dir(module)), func(t *testing.T) {
			t.Parallel()
			conforms(t, filepath.Dir(module))
		})
	}
}

func TestPluginTestCommand(t *testing.T) {
	dir := t.TempDir()
	module := filepath.Join(dir, "plugin.wasm")
	pluginTest(t, module, 1, "no such file", "a .wasm file")
	pluginTest(t, dir, 1, "has no plugin.toml")

	bare := filepath.Join(dir, "bare.wasm")
	harness.CopyFile(t, filepath.Join(harness.Root(), "plugins", "bundle", "dist", "code", "plugin.wasm"), bare)
	pluginTest(t, bare, 0, "skip  has a valid manifest", "ok    refuses an unknown handler")

	harness.WriteFile(t, filepath.Join(dir, "plugin.toml"), "name = 'p'\nabi = 1\n")
	pluginTest(t, dir, 1, "build the plugin first")
	harness.WriteFile(t, module, "text")
	pluginTest(t, module, 1, "ok    has a valid manifest", "not a WebAssembly module", "1 of 2 checks failed")

	harness.Need(t, "go")
	harness.WriteFile(t, filepath.Join(dir, "go.mod"), "module p\n")
	harness.WriteFile(t, filepath.Join(dir, "p_test.go"), "package p\nimport \"testing\"\nfunc TestP(t *testing.T) { t.Error(\"its own complaint\") }\n")
	pluginTest(t, dir, 1, "FAIL  passes go test", "its own complaint", "2 of 3 checks failed")
}
