package gvisor

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/gvisor/internal/link"
	"github.com/sandhost/sandhost/workspace"
)

// linkFS is what the link's files can do.
type linkFS interface {
	workspace.FS
	workspace.XattrFS
}

// files adds to the link's files what only the host knows: the disk limit, and masks.
type files struct {
	linkFS
	machine *machine
}

func (m *machine) filesAs(user *link.User) workspace.FS {
	return files{m.link.Files(user).(linkFS), m}
}

func (f files) Within(dir string) workspace.FS {
	return files{f.linkFS.Within(dir).(linkFS), f.machine}
}

// allowed leaves out the set-id bits where the host would refuse them.
func (f files) allowed(mode fs.FileMode) fs.FileMode {
	if f.machine.spec.Shared != "" {
		return mode &^ (fs.ModeSetuid | fs.ModeSetgid)
	}
	return mode
}

func (f files) Chmod(name string, mode fs.FileMode) error {
	return f.linkFS.Chmod(name, f.allowed(mode))
}

func (f files) OpenFile(name string, flag int, perm fs.FileMode) (workspace.File, error) {
	if err := f.machine.cell.BeforeOpen(); err != nil {
		return nil, err
	}
	opened, err := f.linkFS.OpenFile(name, flag, f.allowed(perm))
	if err != nil {
		return nil, err
	}
	return &file{File: opened.(*link.File), files: f, name: name, appends: flag&os.O_APPEND != 0}, nil
}

// file is an open file whose writes count towards the disk limit.
type file struct {
	*link.File
	files   files
	name    string
	appends bool
}

func (f *file) Chmod(mode fs.FileMode) error { return f.File.Chmod(f.files.allowed(mode)) }

// admit asks where a write lands only if all of it would be too much, since that takes calls into the sandbox.
func (f *file) admit(size int, offset func() (int64, error)) error {
	cell := f.files.machine.cell
	refused := cell.AdmitWrite(f.name, int64(size))
	if refused != nil && !f.appends {
		at, err := offset()
		info, failed := f.Stat()
		// Holes take no room yet.
		if errors.Join(err, failed) == nil && info.Sys().(*syscall.Stat_t).Blocks*512 >= info.Size() {
			refused = cell.AdmitWrite(f.name, min(at+int64(size)-info.Size(), int64(size)))
		}
	}
	if refused != nil {
		return &fs.PathError{Op: "write", Path: f.name, Err: refused}
	}
	return nil
}

func (f *file) Write(p []byte) (int, error) {
	if err := f.admit(len(p), func() (int64, error) { return f.Seek(0, io.SeekCurrent) }); err != nil {
		return 0, err
	}
	return f.File.Write(p)
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	if err := f.admit(len(p), func() (int64, error) { return offset, nil }); err != nil {
		return 0, err
	}
	return f.File.WriteAt(p, offset)
}

// ReadFrom makes larger writes than [io.Copy] would, as each is a call into the sandbox.
func (f *file) ReadFrom(r io.Reader) (int64, error) {
	const block = 256 << 10
	return io.CopyBuffer(struct{ io.Writer }{f}, struct{ io.Reader }{r}, make([]byte, block))
}
