package harness

import (
	"errors"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"
)

// WriteFile writes a file and its parent folders.
func WriteFile(t testing.TB, path, content string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

// ReadFile returns a file's content.
func ReadFile(t testing.TB, elem ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(elem...))
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

// CopyFile copies a file's content, and makes the folders above the copy.
func CopyFile(t testing.TB, from, to string) {
	t.Helper()
	WriteFile(t, to, ReadFile(t, from))
}

// TempDir returns a new folder by its path without symlinks, which is how a server names it.
func TempDir(t testing.TB) string {
	t.Helper()
	dir, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		// What other users of an image have written, a plain user can remove only with its subordinate ids.
		if os.Geteuid() != 0 && os.RemoveAll(dir) != nil {
			_ = exec.Command("unshare", "--map-auto", "--map-root-user", "rm", "-rf", dir).Run() // package testing reports what is left
		}
	})
	return dir
}

// ProjectVolume writes files into a folder as the kubelet does a ConfigMap's.
// Each is a symlink through "..data", which a rename points at a new folder.
func ProjectVolume(t testing.TB, dir string, files map[string]string) {
	t.Helper()
	data, version := filepath.Join(dir, "..data"), time.Now().Format("..2006_01_02_15_04_05.000000000")
	previous, _ := os.Readlink(data) // at first there is none
	for name, content := range files {
		WriteFile(t, filepath.Join(dir, version, name), content)
	}
	err := errors.Join(os.Symlink(version, data+"_tmp"), os.Rename(data+"_tmp", data))
	for name := range files {
		if failed := os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)); !errors.Is(failed, fs.ErrExist) {
			err = errors.Join(err, failed)
		}
	}
	if previous != "" {
		err = errors.Join(err, os.RemoveAll(filepath.Join(dir, previous)))
	}
	if err != nil {
		t.Fatal(err)
	}
}
