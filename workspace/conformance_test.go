package workspace_test

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/workspace"
	"github.com/sandhost/sandhost/workspace/fstest"
)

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
	syscall.Umask(0o022)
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

func TestMemoryLimitsNameTheirOptionAndSpaceComesBack(t *testing.T) {
	m := workspace.NewMemory(workspace.MemoryLimits{Bytes: 100})
	full := func(err error) {
		t.Helper()
		if !errors.Is(err, syscall.ENOSPC) || !strings.Contains(err.Error(), "FileBytes") {
			t.Fatalf("got %v", err)
		}
	}
	succeed(t, writeTo(m, "/a", strings.Repeat("x", 60)))
	f, err := m.OpenFile("/a", os.O_RDWR, 0)
	succeed(t, err, m.Remove("/a"))
	full(writeTo(m, "/b", strings.Repeat("x", 60)))
	full(f.Truncate(1 << 62))
	_, err = f.WriteAt([]byte("x"), 1<<63-1)
	full(err)
	full(m.Symlink(strings.Repeat("x", 60), "/s"))
	succeed(t, f.Close(), writeTo(m, "/b", strings.Repeat("x", 100)), m.Mkdir("/d", 0o755))
	for name := "/d/"; err == nil || name == "/d/"; {
		name += "x"
		for _, letter := range "abcdefgh" {
			err = m.Link("/b", name+string(letter))
		}
	}
	full(err)
	succeed(t, m.RemoveAll("/d"), m.Remove("/b"))
	if bytes, entries := m.Usage(); bytes != 0 || entries != 0 {
		t.Errorf("%d bytes and %d entries are still counted", bytes, entries)
	}
}

func TestCloneKeepsHardLinksAndGoesItsOwnWay(t *testing.T) {
	m := emptyMemory()
	succeed(t, writeTo(m, "/a", "old"), m.Link("/a", "/b"))
	f, err := m.OpenFile("/a", os.O_WRONLY, 0)
	succeed(t, err)
	clone := m.Clone()
	_, err = f.Write([]byte("N"))
	succeed(t, err, workspace.Append(clone, "/a", []byte("er"), 0o644))
	if got := contentOf(m, "/b") + " " + contentOf(clone, "/b"); got != "Nld older" {
		t.Errorf("got %q", got)
	}
}

func TestLazyFileIsLoadedOnceAndOnlyIfNeeded(t *testing.T) {
	m, calls := emptyMemory(), 0
	load := func() ([]byte, error) { calls++; return []byte("lazy"), nil }
	succeed(t, m.AddLazy("/d/a", 0o644, load), m.AddLazy("/d/b", 0o644, load), m.AddLazy("/d/c", 0o644, func() ([]byte, error) { return nil, io.ErrNoProgress }))
	info, err := m.Stat("/d/a")
	if succeed(t, err, writeTo(m, "/d/b", "own")); calls != 0 {
		t.Fatal("loaded early")
	}
	clone := m.Clone()
	succeed(t, workspace.Append(m, "/d/a", []byte("!"), 0o644))
	if got := contentOf(m, "/d/a") + contentOf(clone, "/d/a") + contentOf(m, "/d/b"); got != "lazy!lazyown" || info.Size() != 4 || calls != 1 {
		t.Errorf("got %q and size %d after %d calls", got, info.Size(), calls)
	}
	if _, err := m.OpenFile("/d/c", os.O_RDONLY, 0); !errors.Is(err, io.ErrNoProgress) {
		t.Errorf("got %v", err)
	}
}

func TestUnixLayoutHasDevices(t *testing.T) {
	m := emptyMemory()
	succeed(t, m.AddUnixLayout(), m.AddUnixLayout(), writeTo(m, "/dev/null", "gone"))
	for name, want := range map[string]string{"null": "", "zero": "\x00\x00"} {
		f, err := m.OpenFile("/dev/"+name, os.O_RDONLY, 0)
		succeed(t, err)
		if got, _ := io.ReadAll(io.LimitReader(f, 2)); string(got) != want {
			t.Errorf("%s gave %q", name, got)
		}
	}
}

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

func BenchmarkUnixLayout(b *testing.B) {
	b.ReportAllocs()
	m := emptyMemory()
	succeed(b, m.AddUnixLayout())
	for b.Loop() {
		m.Clone()
	}
}
