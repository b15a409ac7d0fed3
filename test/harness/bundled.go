package harness

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Bundled returns the names of the bundled plugins that are on by default, which filters are not.
func Bundled(t testing.TB) []string {
	t.Helper()
	manifests, _ := filepath.Glob(filepath.Join(BundledDir("*"), "plugin.toml"))
	if len(manifests) == 0 {
		t.Fatal(`no plugin is built; run "make plugins"`)
	}
	manifests = slices.DeleteFunc(manifests, func(manifest string) bool { return strings.Contains(ReadFile(t, manifest), "\n[filter]\n") })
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

// modules has the result of each build, by its package.
var modules sync.Map

// BuildModule returns the module of a plugin's package, such as "./test/plugins/rogue".
// It is the same bytes for every suite, so only the first server to load it compiles it.
func BuildModule(t testing.TB, pkg string) []byte {
	t.Helper()
	build, _ := modules.LoadOrStore(pkg, sync.OnceValues(func() ([]byte, error) { return buildModule(pkg) }))
	module, err := build.(func() ([]byte, error))()
	if err != nil {
		t.Fatal(err)
	}
	return module
}

func buildModule(pkg string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "module")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	out := filepath.Join(dir, "plugin.wasm")
	build := exec.Command("go", "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", out, pkg)
	build.Dir, build.Env = Root(), append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("building %s: %w\n%s", pkg, err, output)
	}
	return os.ReadFile(out)
}

// Rogue returns a new folder with the plugin of test/plugins/rogue, which misbehaves on request.
func Rogue(t testing.TB) string {
	t.Helper()
	module := BuildModule(t, "./test/plugins/rogue")
	dir := t.TempDir()
	WriteFile(t, filepath.Join(dir, "plugin.wasm"), string(module))
	CopyFile(t, filepath.Join(Root(), "test", "plugins", "rogue", "plugin.toml"), filepath.Join(dir, "plugin.toml"))
	return dir
}
