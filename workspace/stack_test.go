package workspace_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/workspace"
	"github.com/sandhost/sandhost/workspace/fstest"
)

func openedStack(t *testing.T, o workspace.StackOptions) *workspace.Stack {
	t.Helper()
	if o.Work = filepath.Join(t.TempDir(), "work"); o.Space == nil {
		o.Space = new(workspace.Space)
	}
	stack, err := workspace.OpenStack(o)
	succeed(t, err)
	t.Cleanup(stack.Close)
	return stack
}

// movingStack renames a lower folder as mv does, so that the suite can compare what follows.
type movingStack struct{ workspace.FS }

func (m movingStack) Rename(from, to string) error {
	err := m.FS.Rename(from, to)
	if !errors.Is(err, syscall.EXDEV) {
		return err
	}
	info, err := m.Stat(from)
	if err == nil {
		err = m.Mkdir(to, 0o700)
	}
	entries, _ := workspace.ReadDir(m, from)
	for _, entry := range entries {
		err = errors.Join(err, m.Rename(from+"/"+entry.Name(), to+"/"+entry.Name()))
	}
	return errors.Join(err, m.Chmod(to, info.Mode()), m.Chtimes(to, info.ModTime(), info.ModTime()), m.Remove(from))
}

func TestStackConformance(t *testing.T) {
	t.Run("alone", func(t *testing.T) {
		t.Parallel()
		fstest.Run(t, fstest.Subject{New: func(t *testing.T, f map[string]string) (workspace.FS, string) {
			return fstest.Fill(t, openedStack(t, workspace.StackOptions{Top: t.TempDir()}), "/top", f)
		}})
	})
	t.Run("layered", func(t *testing.T) {
		t.Parallel()
		fstest.Run(t, fstest.Subject{ReadersKeepOldContent: true, New: func(t *testing.T, f map[string]string) (workspace.FS, string) {
			below := t.TempDir()
			lower, dir := fstest.Fill(t, openedFolder(t, below), "/top", f)
			t.Cleanup(func() { checkUnchanged(t, lower, f) })
			return movingStack{openedStack(t, workspace.StackOptions{Top: t.TempDir(), Below: []string{t.TempDir(), below}})}, dir
		}})
	})
}

func TestStackTopServesAsALayer(t *testing.T) {
	bottom, middle := t.TempDir(), t.TempDir()
	fstest.Fill(t, openedFolder(t, bottom), "", map[string]string{"gone": "1", "kept": "2", "again/old": "3"})
	first := openedStack(t, workspace.StackOptions{Top: middle, Below: []string{bottom}})
	succeed(t, first.Remove("/gone"), first.RemoveAll("/again"), writeTo(first, "/again/new", "4"))
	second := openedStack(t, workspace.StackOptions{Top: t.TempDir(), Below: []string{middle, bottom}})
	for name, want := range map[string]string{"/gone": "no such file", "/kept": "2", "/again/old": "no such file", "/again/new": "4"} {
		if got := contentOf(second, name); !strings.Contains(got, want) {
			t.Errorf("%s has %q, want %q", name, got, want)
		}
	}
}

func TestStackKeepsToItsSpace(t *testing.T) {
	stack := openedStack(t, workspace.StackOptions{Top: t.TempDir(), Space: &workspace.Space{Limit: 1 << 20, Option: "disk"}})
	most := strings.Repeat("x", 700<<10)
	succeed(t, writeTo(stack, "/a", most))
	held, err := stack.OpenFile("/a", os.O_RDONLY, 0)
	succeed(t, err, stack.Remove("/a"))
	if err := writeTo(stack, "/b", most); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("with a removed file still open, a write gave %v", err)
	}
	succeed(t, held.Close(), writeTo(stack, "/b", most))
}

func TestStackHides(t *testing.T) {
	top := t.TempDir()
	fstest.Fill(t, openedFolder(t, top), "", map[string]string{"dir/secret": "token"})
	stack := openedStack(t, workspace.StackOptions{Top: top, Hidden: []string{"/dir/secret"}})
	succeed(t, stack.Symlink("dir/secret", "/link"))
	for i, err := range []error{writeTo(stack, "/link", "x"), stack.Link("/dir/secret", "/copy"), stack.Remove("/dir/secret")} {
		if !errors.Is(err, fs.ErrPermission) {
			t.Errorf("step %d gave %v", i, err)
		}
	}
	if entries, _ := workspace.ReadDir(stack, "/dir"); len(entries) > 0 || stack.Rename("/dir", "/moved") == nil {
		t.Errorf("its folder lists %v, or can be moved", entries)
	}
}
