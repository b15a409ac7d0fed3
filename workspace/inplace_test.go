package workspace_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/workspace"
)

func setTo(content string) func([]byte) (workspace.Revision, error) {
	return func([]byte) (workspace.Revision, error) { return workspace.Revision{Content: []byte(content)}, nil }
}

// faulty is an FS on which each write to one file first calls a hook, and stops halfway if that fails.
type faulty struct {
	workspace.FS
	name string
	hook func() error
}

type faultyFile struct {
	workspace.File
	hook func() error
}

func (f faulty) OpenFile(name string, flag int, perm fs.FileMode) (workspace.File, error) {
	file, err := f.FS.OpenFile(name, flag, perm)
	if err != nil || name != f.name {
		return file, err
	}
	return faultyFile{file, f.hook}, nil
}

func (f faultyFile) Write(p []byte) (int, error) {
	if err := f.hook(); err != nil {
		n, _ := f.File.Write(p[:len(p)/2])
		return n, err
	}
	return f.File.Write(p)
}

func (f faultyFile) WriteAt(p []byte, offset int64) (int, error) {
	if err := f.hook(); err != nil && len(p) > 0 {
		_, _ = f.File.WriteAt(p[:len(p)/2], offset)
		return 0, err // as package os does
	}
	return f.File.WriteAt(p, offset)
}

func (f faultyFile) Truncate(size int64) error {
	if err := f.hook(); err != nil {
		return err
	}
	return f.File.Truncate(size)
}

func linkedFile(t *testing.T, content string) (name string) {
	t.Helper()
	name = filepath.Join(t.TempDir(), "file")
	succeed(t, os.WriteFile(name, []byte(content), 0o644), os.Link(name, name+".link"))
	return name
}

func TestAWriteInPlaceThatFailsAtAnyStepLosesNothing(t *testing.T) {
	const old = "the old content\n"
	for _, next := range []string{"short", "the NEW content\n", "a content that is much longer than the old one\n"} {
		for kind, write := range map[string]func(workspace.FS, string) error{
			"replace": func(fsys workspace.FS, name string) error {
				return workspace.Replace(fsys, name, strings.NewReader(next), 0o644)
			},
			"edit": func(fsys workspace.FS, name string) error {
				_, _, err := workspace.Edit(fsys, name, setTo(next))
				return err
			},
		} {
			for failing, steps := 1, 1; failing <= steps+1; failing++ {
				name := linkedFile(t, old)
				steps = 0
				err := write(faulty{workspace.Disk(), name, func() error {
					if steps++; steps == failing {
						return syscall.EIO
					}
					return nil
				}}, name)
				want := next
				if err != nil {
					want = old
				}
				left, _ := os.ReadDir(filepath.Dir(name))
				if got := contentOf(workspace.Disk(), name+".link"); got != want || len(left) != 2 {
					t.Errorf("%s to %q, failing at step %d with %v, leaves %q among %v", kind, next, failing, err, got, left)
				}
			}
		}
	}
}

func TestLinesAppendedDuringAnEditInPlaceFollowIt(t *testing.T) {
	for _, next := range []string{"s\n", "a longer line\n"} {
		name, appended := linkedFile(t, "the old\n"), false
		_, _, err := workspace.Edit(faulty{workspace.Disk(), name, func() error {
			if appended {
				return nil
			}
			appended = true
			return workspace.Append(workspace.Disk(), name, []byte("appended\n"), 0)
		}}, name, setTo(next))
		if got := contentOf(workspace.Disk(), name); err != nil || got != next+"appended\n" {
			t.Errorf("got %q, %v", got, err)
		}
	}
}

// fullFolder is an FS with no room for another file.
type fullFolder struct{ workspace.FS }

func (f fullFolder) OpenFile(name string, flag int, perm fs.FileMode) (workspace.File, error) {
	if flag&os.O_CREATE != 0 {
		return nil, syscall.ENOSPC
	}
	return f.FS.OpenFile(name, flag, perm)
}

func TestAWriteThatNeedsNoMoreRoomWorksOnAFullDisk(t *testing.T) {
	fsys, name := fullFolder{workspace.Disk()}, linkedFile(t, "12345")
	_, _, err := workspace.Edit(fsys, name, setTo("1234"))
	succeed(t, err, workspace.Replace(fsys, name, bytes.NewReader([]byte("abc")), 0))
	if err := workspace.Replace(fsys, name, bytes.NewReader([]byte("abcd")), 0); !errors.Is(err, syscall.ENOSPC) || contentOf(fsys, name) != "abc" {
		t.Errorf("got %q, %v", contentOf(fsys, name), err)
	}
}

func TestACrashDuringAWriteInPlaceKeepsTheNewContent(t *testing.T) {
	name, notes := linkedFile(t, "old"), t.TempDir()
	var crashed workspace.Writers
	var recovered []string
	crashed.Open(workspace.Disk(), notes)
	// The next server starts while this one is in the middle of its write.
	_ = crashed.Replace(faulty{workspace.Disk(), name, func() error {
		recovered = append(recovered, new(workspace.Writers).Open(workspace.Disk(), notes)...)
		return nil
	}}, name, strings.NewReader("new"), 0)
	if len(recovered) != 1 || !strings.HasPrefix(recovered[0], name+".recovered-") || contentOf(workspace.Disk(), recovered[0]) != "new" {
		t.Errorf("recovered %q", recovered)
	}
}
