package link

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"

	"github.com/sandhost/sandhost/workspace"
	"github.com/sandhost/sandhost/workspace/fstest"
)

func TestFilesBehaveAsTheDiskDoes(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("the init is root, and the disk's user is not")
	}
	m := boot(t)
	fstest.Run(t, fstest.Subject{CleansPaths: true, New: func(t *testing.T, files map[string]string) (workspace.FS, string) {
		return fstest.Fill(t, m.Files(nil), t.TempDir(), files)
	}})
}

func TestEachUserHasItsOwnRightsAsRoot(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("needs more than one user")
	}
	m, dir := boot(t), t.TempDir()
	check(t, errors.Join(os.Chmod(filepath.Dir(dir), 0o755), os.Chown(dir, 0, 1236), os.Chmod(dir, 0o775), os.WriteFile(dir+"/secret", nil, 0o600)))
	member, stranger := m.Files(&User{UID: 1234, GID: 1235, Groups: []int{1236}}), m.Files(&User{UID: 1234, GID: 1235})
	for range 50 { // each thread of the init is used by both
		check(t, member.Mkdir(dir+"/own", 0o755))
		info, err := m.Files(nil).Stat(dir + "/own")
		check(t, err)
		if owner := workspace.AttributesOf(info); owner.UID != 1234 || owner.GID != 1235 {
			t.Fatalf("made by %d:%d", owner.UID, owner.GID)
		}
		_, err = member.OpenFile(dir+"/secret", os.O_RDONLY, 0)
		if removed := stranger.Remove(dir + "/own"); !errors.Is(err, fs.ErrPermission) || !errors.Is(removed, fs.ErrPermission) {
			t.Fatalf("reading root's file: %v; removing without the group: %v", err, removed)
		}
		check(t, m.Files(nil).Remove(dir+"/own"))
	}
}

func TestLargeFilesPassWhole(t *testing.T) {
	files, name, content := boot(t).Files(nil), t.TempDir()+"/large\xff", randomBytes(3<<20+5)
	check(t, workspace.Replace(files, name, struct{ io.Reader }{bytes.NewReader(content)}, 0o644))
	f, err := files.OpenFile(name, os.O_RDONLY, 0)
	check(t, err)
	if got, err := io.ReadAll(io.NewSectionReader(f, 0, 1<<40)); err != nil || !bytes.Equal(got, content) {
		t.Errorf("read %d bytes of %d, with %v", len(got), len(content), err)
	}
	check(t, errors.Join(f.Close(), os.WriteFile(name, content[:300], 0o644)))
	f, err = files.OpenFile(name, os.O_RDONLY, 0)
	check(t, err)
	check(t, errors.Join(iotest.TestReader(f, content[:300]), f.Close()))
}

func TestNoSymlinkLeadsIntoTheInit(t *testing.T) {
	files, dir := boot(t).Files(nil), t.TempDir()
	for _, target := range []string{"/proc/self/fd/0", "/proc/self/fd/1", "/proc/self/mem", "/proc/thread-self/environ"} {
		check(t, files.Symlink(target, dir+"/link"))
		if _, err := files.OpenFile(dir+"/link", os.O_RDONLY, 0); !errors.Is(err, fs.ErrPermission) {
			t.Errorf("%s: %v", target, err)
		}
		check(t, files.Remove(dir+"/link"))
	}
}

func TestAFileThatAProcessWritesStaysThatFile(t *testing.T) {
	m, dir := boot(t), t.TempDir()
	for redirect, want := range map[string]error{">>": nil, ">": syscall.EBUSY} {
		out, name := new(output), dir+"/log"+strings.Repeat("x", len(redirect))
		spec := script("exec 3"+redirect+name+"; echo a long line >&3; echo open; read _; echo later >&3", out)
		spec.Stdin = true
		p := m.start(spec, nil)
		eventually(t, "the file is open", func() bool { return out.String() == "open\n" })
		err := workspace.Replace(m.Files(nil), name, strings.NewReader("short\n"), 0o644)
		check(t, p.Input().Close())
		p.Wait()
		if got, _ := os.ReadFile(name); !errors.Is(err, want) || err == nil && string(got) != "short\nlater\n" {
			t.Errorf("with %s: %v, and the file holds %q", redirect, err, got)
		}
	}
}

func TestAPauseStopsWritersUnseen(t *testing.T) {
	m, name, out := boot(t), t.TempDir()+"/log", new(output)
	spec := script("", out)
	spec.Argv = []string{"bash", "-mc", "sh -c 'while [ ! -e " + name + ".end ]; do echo line >>" + name + "; done'; echo ended $?"}
	p := m.start(spec, nil)
	size := func() int64 {
		if info, err := os.Stat(name); err == nil {
			return info.Size()
		}
		return 0
	}
	eventually(t, "the log grows", func() bool { return size() > 0 })
	f, err := m.Files(nil).OpenFile(name, os.O_RDWR, 0)
	check(t, err)
	check(t, f.(workspace.Pauser).PauseWriters(func(f workspace.File) error {
		before := size()
		for range 100 {
			if info, err := f.Stat(); err != nil || info.Size() != before {
				t.Fatalf("the log has grown: %v", err)
			}
		}
		return os.WriteFile(name+".end", nil, 0o600)
	}))
	if p.Wait(); !strings.HasSuffix(out.String(), "ended 0\n") {
		t.Errorf("the shell wrote %q", out)
	}
}
