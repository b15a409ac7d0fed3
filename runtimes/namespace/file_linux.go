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
	appends bool
	// held says that the caller has frozen the sandbox, so this file's writes must not wait for the freeze to end.
	held bool
}

// SyscallConn is for sendfile. A write through it would not be counted.
func (f *file) SyscallConn() (syscall.RawConn, error) { return f.file.SyscallConn() }

// AsSandbox implements [workspace.Impersonator].
func (f *file) AsSandbox(do func() error) error { return f.files.sandbox.host.asSandbox(do) }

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

// change waits while the sandbox's files are being copied, and calls do with the sandbox's rights.
func (f *file) change(do func() error) error {
	s := f.files.sandbox
	if !f.held {
		s.changing.RLock()
		defer s.changing.RUnlock()
	}
	return s.host.asSandbox(do)
}

// write checks growth against the disk limit, then calls write.
func (f *file) write(growth int64, write func() (int, error)) (n int, err error) {
	if f.counted && growth > 0 {
		if err := f.files.sandbox.disk.admitWrite(growth); err != nil {
			return 0, &fs.PathError{Op: "write", Path: f.file.Name(), Err: err}
		}
	}
	err = f.change(func() (err error) {
		n, err = write()
		return err
	})
	return n, err
}

// growth returns how much of a write lies beyond what the file has on disk.
func (f *file) growth(size int, offset int64) int64 {
	var info unix.Stat_t
	if !f.counted || f.appends || unix.Fstat(int(f.file.Fd()), &info) != nil || info.Blocks*512 < info.Size { // holes take no room yet
		return int64(size)
	}
	return min(offset+int64(size)-info.Size, int64(size))
}

func (f *file) Write(p []byte) (int, error) {
	growth := int64(len(p))
	if offset, err := f.file.Seek(0, io.SeekCurrent); err == nil {
		growth = f.growth(len(p), offset)
	}
	return f.write(growth, func() (int, error) { return f.file.Write(p) })
}

func (f *file) WriteAt(p []byte, offset int64) (int, error) {
	return f.write(f.growth(len(p), offset), func() (int, error) { return f.file.WriteAt(p, offset) })
}

func (f *file) Truncate(size int64) error {
	return f.change(func() error { return f.file.Truncate(size) })
}

func (f *file) Chmod(mode fs.FileMode) error {
	return f.files.as("chmod", f.file.Name(), func() error { return unix.Fchmod(int(f.file.Fd()), f.files.bits(mode)) })
}

func (f *file) Chown(uid, gid int) error {
	return f.files.sandbox.host.asSandbox(func() error { return f.file.Chown(uid, gid) })
}
