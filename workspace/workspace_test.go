package workspace

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/iotest"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// tree makes in/ with a file and links, and a file beside in/.
func tree(t *testing.T) string {
	root, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err, os.MkdirAll(root+"/in/sub", 0o755), os.WriteFile(root+"/in/file", []byte("old"), 0o640), os.WriteFile(root+"/outside", nil, 0o644),
		os.Symlink("..", root+"/in/up"), os.Symlink(root+"/in/sub", root+"/in/absolute"), os.Symlink("loop", root+"/in/loop"))
	return root
}

func TestResolve(t *testing.T) {
	root := tree(t)
	for name, want := range map[string]string{
		"/in/./sub//":          "/in/sub",
		"/in/up/outside":       "/outside",
		"/in/absolute/../file": "/in/file",
		"/in/absolute/new/a":   "/in/sub/new/a",
		"/in/new/../up":        "",
	} {
		if got, err := Resolve(Disk(), root+name); err != nil || got != root+want {
			t.Errorf("%s is %s, %v; want %s", name, got, err, root+want)
		}
	}
	if _, err := Resolve(Disk(), root+"/in/loop"); !errors.Is(err, syscall.ELOOP) {
		t.Errorf("a loop gives %v", err)
	}
}

func TestWithinReachesNothingOutside(t *testing.T) {
	root := tree(t)
	in := Disk().Within(root + "/in")
	for _, name := range []string{"/outside", "/in/../outside", "/in/up/outside", "/inside"} {
		if _, err := in.OpenFile(root+name, os.O_RDWR|os.O_CREATE, 0o644); err == nil {
			t.Errorf("opened %s", name)
		}
		if in.Rename(root+"/in/file", root+name) == nil || in.RemoveAll(root+name) == nil {
			t.Errorf("changed %s", name)
		}
	}
	if _, err := in.Lstat(root + "/in/absent"); !errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), root+"/in/absent") {
		t.Errorf("a missing file gives %v", err)
	}
}

func TestReplaceIsWholeOrNothingAndKeepsTheMode(t *testing.T) {
	root := tree(t)
	in, name := Disk().Within(root+"/in"), root+"/in/file"
	before, _ := os.ReadDir(root + "/in")
	if Replace(in, name, io.MultiReader(strings.NewReader("half"), iotest.ErrReader(io.ErrUnexpectedEOF)), 0o600) == nil {
		t.Error("no error")
	}
	after, _ := os.ReadDir(root + "/in")
	if data, _ := os.ReadFile(name); string(data) != "old" || len(after) != len(before) {
		t.Errorf("a failure left %q among %v", data, after)
	}
	must(t, Replace(in, name, strings.NewReader("new"), 0o600))
	info, _ := os.Stat(name)
	if data, _ := os.ReadFile(name); string(data) != "new" || info.Mode() != 0o640 {
		t.Errorf("got %q with mode %v", data, info.Mode())
	}
}

func TestFIFOIsAnErrorNotAHang(t *testing.T) {
	fifo := tree(t) + "/fifo"
	must(t, syscall.Mkfifo(fifo, 0o644))
	if _, _, err := OpenRegular(Disk(), fifo, os.O_RDONLY, 0); !errors.Is(err, ErrNotRegular) {
		t.Errorf("reading: %v", err)
	}
	if err := Replace(Disk(), fifo, strings.NewReader(""), 0o644); !errors.Is(err, ErrNotRegular) {
		t.Errorf("writing: %v", err)
	}
}
