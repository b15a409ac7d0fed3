package workspace_test

import (
	"errors"
	"maps"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/workspace"
)

func TestMain(m *testing.M) {
	syscall.Umask(0o022) // the tests expect the modes that this mask leaves
	m.Run()
}

func succeed(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func emptyMemory() *workspace.Memory { return workspace.NewMemory(workspace.MemoryLimits{}) }

func openedFolder(t *testing.T, dir string) *workspace.Folder {
	t.Helper()
	folder, err := workspace.OpenFolder(dir)
	succeed(t, err)
	t.Cleanup(func() { _ = folder.Close() })
	return folder
}

func contentOf(fsys workspace.FS, name string) string {
	data, _, err := workspace.ReadAll(fsys, name, 1<<20)
	if err != nil {
		return err.Error()
	}
	return string(data)
}

func writeTo(fsys workspace.FS, name, content string) error {
	return workspace.WriteFiles(fsys, map[string]string{name: content})
}

func checkUnchanged(t *testing.T, fsys workspace.FS, want map[string]string) {
	got := map[string]string{}
	var visit func(dir string)
	visit = func(dir string) {
		entries, err := workspace.ReadDir(fsys, "/top/"+dir)
		succeed(t, err)
		if len(entries) == 0 {
			got[dir] = ""
		}
		for _, entry := range entries {
			if name := dir + entry.Name(); entry.IsDir() {
				visit(name + "/")
			} else {
				got[name] = contentOf(fsys, "/top/"+name)
			}
		}
	}
	if visit(""); !maps.Equal(got, want) {
		t.Errorf("the original became %q", got)
	}
}
