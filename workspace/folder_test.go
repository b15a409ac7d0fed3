package workspace_test

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/workspace"
)

func TestOverlayShowsLaterChangesBelow(t *testing.T) {
	lower := openedFolder(t, t.TempDir())
	succeed(t, writeTo(lower, "/d/a", "1"), writeTo(lower, "/d/b", "1"))
	overlay := workspace.NewOverlay(lower, workspace.MemoryLimits{})
	succeed(t, writeTo(overlay, "/d/b", contentOf(overlay, "/d/a")), writeTo(lower, "/d/a", "22"), writeTo(lower, "/d/b", "22"), writeTo(lower, "/d/c", "3"))
	if got := contentOf(overlay, "/d/a") + contentOf(overlay, "/d/b") + contentOf(overlay.Clone(), "/d/c"); got != "2213" {
		t.Errorf("got %q", got)
	}
}

func TestNoPathLeadsOutOfAFolder(t *testing.T) {
	dir := t.TempDir()
	succeed(t, workspace.WriteFiles(workspace.Disk(), map[string]string{dir + "/file": "outside", dir + "/root/file": "inside"}), syscall.Mkfifo(dir+"/root/fifo", 0o644))
	succeed(t, os.Symlink("../file", dir+"/root/up"), os.Symlink("/file", dir+"/root/absolute"), os.Symlink(dir, dir+"/root/machine"))
	folder := openedFolder(t, dir+"/root")
	for _, fsys := range []workspace.FS{folder, workspace.NewOverlay(folder, workspace.MemoryLimits{})} {
		for _, name := range []string{"/up", "/absolute", "/../file"} {
			if got := contentOf(fsys, name); got != "inside" {
				t.Errorf("%s gave %q", name, got)
			}
		}
		for name, want := range map[string]error{"/machine/file": fs.ErrNotExist, "/fifo": syscall.ENXIO} {
			if _, err := fsys.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o644); !errors.Is(err, want) {
				t.Errorf("%s gave %v", name, err)
			}
		}
	}
}

func TestMountsResolveAcrossButRenameWithin(t *testing.T) {
	root, inner := emptyMemory(), openedFolder(t, t.TempDir())
	fsys, err := workspace.NewMounts(root, map[string]workspace.FS{"/a/m": inner})
	succeed(t, err)
	succeed(t, writeTo(fsys, "/a/x", "1"), writeTo(fsys, "/a/m/y", "2"), fsys.Symlink("../x", "/a/m/up"), fsys.Symlink("/a/x", "/a/m/abs"), fsys.Symlink("a/m/y", "/down"))
	if got := contentOf(fsys, "/a/m/up") + contentOf(fsys, "/a/m/abs") + contentOf(fsys, "/down") + contentOf(inner, "/y"); got != "1122" {
		t.Errorf("got %q", got)
	}
	for i, c := range []struct{ got, want error }{
		{fsys.Rename("/a/x", "/a/m/x"), syscall.EXDEV}, {fsys.Link("/a/m/y", "/y"), syscall.EXDEV}, {fsys.Rename("/a", "/b"), syscall.EBUSY}, {fsys.Remove("/a/m"), syscall.EBUSY},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("%d: got %v, want %v", i, c.got, c.want)
		}
	}
}
