package workspace_test

import (
	"testing"

	"github.com/sandhost/sandhost/workspace"
	"github.com/sandhost/sandhost/workspace/fstest"
)

func conformanceSubjects() map[string]fstest.Subject {
	type files = map[string]string
	return map[string]fstest.Subject{
		"disk": {CleansPaths: true, New: func(t *testing.T, f files) (workspace.FS, string) {
			return fstest.Fill(t, workspace.Disk(), t.TempDir(), f)
		}},
		"memory": {Unprivileged: true, New: func(t *testing.T, f files) (workspace.FS, string) {
			return fstest.Fill(t, emptyMemory(), "/top", f)
		}},
		"clone": {Unprivileged: true, New: func(t *testing.T, f files) (workspace.FS, string) {
			m := emptyMemory()
			fstest.Fill(t, m, "/top", f)
			t.Cleanup(func() { checkUnchanged(t, m, f) })
			return m.Clone(), "/top"
		}},
		"overlay": {Unprivileged: true, New: func(t *testing.T, f files) (workspace.FS, string) {
			lower, dir := fstest.Fill(t, openedFolder(t, t.TempDir()), "/top", f)
			t.Cleanup(func() { checkUnchanged(t, lower, f) })
			return workspace.NewOverlay(lower, workspace.MemoryLimits{}), dir
		}},
		"folder": {New: func(t *testing.T, f files) (workspace.FS, string) {
			return fstest.Fill(t, openedFolder(t, t.TempDir()), "/top", f)
		}},
		"mounts": {Unprivileged: true, New: func(t *testing.T, f files) (workspace.FS, string) {
			fsys, err := workspace.NewMounts(emptyMemory(), map[string]workspace.FS{"/mnt/top": emptyMemory()})
			succeed(t, err)
			return fstest.Fill(t, fsys, "/mnt/top", f)
		}},
	}
}

func TestConformance(t *testing.T) {
	for name, subject := range conformanceSubjects() {
		t.Run(name, func(t *testing.T) { fstest.Run(t, subject) })
	}
}

func FuzzConformance(f *testing.F) {
	f.Fuzz(func(t *testing.T, seed uint64) {
		for _, subject := range conformanceSubjects() {
			subject.Random(t, seed)
		}
	})
}
