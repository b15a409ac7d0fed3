package namespace

import (
	"io"
	"io/fs"
	"os"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/filecall"
)

// readOnly is what an open file may do with the server's own rights.
type readOnly interface {
	io.ReadSeekCloser
	io.ReaderAt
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
	if f.files.sandbox.image != nil {
		return f.readDirInside(n)
	}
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

// readDirInside has the init describe the entries. It reads on if all that it has read were removed meanwhile.
func (f *file) readDirInside(n int) (entries []fs.DirEntry, err error) {
	const namesPerCall = 512
	for more := true; more; more = n > 0 && err == nil && len(entries) == 0 {
		var names []string
		names, err = f.file.Readdirnames(n)
		for batch := range slices.Chunk(names, namesPerCall) {
			call := filecall.Call{Op: filecall.Describe}
			for _, name := range batch {
				call.Names = append(call.Names, []byte(name))
			}
			result, err := f.files.call(call, int(f.file.Fd()))
			if err != nil {
				return entries, &fs.PathError{Op: "readdir", Path: f.file.Name(), Err: err}
			}
			for i, stat := range result.Stats {
				if stat != nil {
					entries = append(entries, fs.FileInfoToDirEntry(fileInfo{batch[i], stat}))
				}
			}
		}
	}
	return entries, err
}

func (f *file) Stat() (fs.FileInfo, error) { return f.files.sandbox.withOwnIDs(f.file.Stat()) }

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
	call := filecall.Call{Op: filecall.Chmod, Mode: f.files.bits(mode &^ fs.ModeDir)}
	return f.files.as("chmod", f.file.Name(), func() error { return f.files.do(call, int(f.file.Fd())) })
}

func (f *file) Chown(uid, gid int) error {
	call := filecall.Call{Op: filecall.Chown, UID: uid, GID: gid}
	return f.files.as("chown", f.file.Name(), func() error { return f.files.do(call, int(f.file.Fd())) })
}
