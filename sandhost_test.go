package sandhost

import (
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
)

// isLeftover reports whether a build or a tool has made a file or folder.
func isLeftover(name string) bool {
	return strings.HasPrefix(name, ".") || slices.Contains([]string{"plugin.wasm", "go.work", "__pycache__", "node_modules"}, name)
}

func TestPluginSourcesHaveEverySourceFileAndNoLeftover(t *testing.T) {
	onDisk := os.DirFS("plugins")
	manifests, _ := fs.Glob(onDisk, "*/plugin.toml")
	if len(manifests) == 0 {
		t.Fatal("found no plugin")
	}
	for _, manifest := range manifests {
		err := fs.WalkDir(onDisk, path.Dir(manifest), func(file string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			_, absent := fs.Stat(PluginSources(), file)
			if got, want := absent == nil, !slices.ContainsFunc(strings.Split(file, "/"), isLeftover); got != want {
				t.Errorf("plugins/%s: embedded is %v, want %v; see the go:embed lines in sandhost.go", file, got, want)
			}
			return nil
		})
		if err != nil {
			t.Fatal(err)
		}
	}
}
