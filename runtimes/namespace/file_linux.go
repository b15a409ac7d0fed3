package namespace

import (
	"io"
	"io/fs"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// readOnly is what an open file may do with the server's own rights.
type readOnly interface {
	io.ReadSeekCloser
	io.ReaderAt
	Stat() (fs.FileInfo, error)
}

// file implements [workspace.File].
type file struct {
	readOnly
	file  *os.File
	files files
	// counted says that what is written counts towards the disk limit.
	counted bool
}

// SyscallConn is for sendfile. A write through it would not be counted.
func (f *file) SyscallConn() (syscall.RawConn, error) { return f.file.SyscallConn() }

// ReadDir describes each entry at once. Package os would do so later, by a path on the host.
func (f *file) ReadDir(n int) (entries []fs.DirEntry, err error) {
	var infos []fs.FileInfo
	err = f.files.sandbox.host.asSandbox(func() (err error) {
		infos, err = f.file.Readdir(n)
		return err
	})
	for _, info := range infos {
		entries = append(entries, fs.FileInfoToDirEntry(info))
	}
	return entries, err
}

func (f *file) write(size int, write func() (int, error)) (n int, err error) {
	if f.counted {
		if err := f.files.sandbox.disk.admitWrite(size); err != nil {
			return 0, &fs.PathError{Op: "write", Path: f.file.Name(), Err: err}
		}
	}
	err = f.files.sandbox.host.asSandbox(func() (err error) {
		n, err = write()
		return err
	})
	return n, err
}

func (f *file) Write(p []byte) (int, error) {
	return f.write(len(p), func() (int, error) { return f.file.Write(p) })
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	return f.write(len(p), func() (int, error) { return f.file.WriteAt(p, offset) })
}

func (f *file) Truncate(size int64) error {
	return f.files.sandbox.host.asSandbox(func() error { return f.file.Truncate(size) })
}

func (f *file) Chmod(mode fs.FileMode) error {
	return f.files.as("chmod", f.file.Name(), func() error { return unix.Fchmod(int(f.file.Fd()), f.files.bits(mode)) })
}

func (f *file) Chown(uid, gid int) error {
	return f.files.sandbox.host.asSandbox(func() error { return f.file.Chown(uid, gid) })
}
