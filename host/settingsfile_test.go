package host

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestRestoringSettingsThatDidNotExist(t *testing.T) {
	path := filepath.Join(t.TempDir(), "sandbox.toml")
	file := settingsFile{path: path, target: path}
	if err := errors.Join(file.write("[plugins.a]"), file.restore()); err != nil {
		t.Fatal(err)
	}
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("the file is still there: %v", err)
	}
}
