package workspace_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/workspace"
)

// noLeases is an FS on which F_SETLEASE fails with EINVAL, because the call goes to a pipe.
type noLeases struct {
	workspace.FS
	pipe *os.File
}

type noLeaseFile struct {
	workspace.File
	syscall.Conn
}

func (f noLeases) OpenFile(name string, flag int, perm fs.FileMode) (workspace.File, error) {
	file, err := f.FS.OpenFile(name, flag, perm)
	if err != nil {
		return nil, err
	}
	return noLeaseFile{file, f.pipe}, nil
}

func TestWithoutLeasesOnlyAFileWithAWriterIsWrittenInPlace(t *testing.T) {
	pipe, other, err := os.Pipe()
	succeed(t, err)
	defer pipe.Close()
	defer other.Close()
	for flag, wantInPlace := range map[int]bool{os.O_RDONLY: false, os.O_WRONLY | os.O_APPEND: true} {
		name := filepath.Join(t.TempDir(), "file")
		succeed(t, os.WriteFile(name, []byte("old"), 0o644))
		open, err := os.OpenFile(name, flag, 0)
		succeed(t, err, workspace.Replace(noLeases{workspace.Disk(), pipe}, name, strings.NewReader("new"), 0))
		before, err := open.Stat()
		succeed(t, err, open.Close())
		after, err := os.Stat(name)
		succeed(t, err)
		if inPlace := os.SameFile(before, after); inPlace != wantInPlace || contentOf(workspace.Disk(), name) != "new" {
			t.Errorf("open with flags %#x: written in place is %v", flag, inPlace)
		}
	}
}
