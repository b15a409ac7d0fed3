package workspace

import (
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

func openAt(dir int, name string, flag int, mode uint32) (*os.File, error) {
	fd, err := unix.Openat(dir, name, flag|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, mode)
	if err != nil {
		return nil, err
	}
	return os.NewFile(uintptr(fd), name), nil
}

func (p *spot) open(flag int) (*os.File, error) {
	if kind := p.stat.Mode & unix.S_IFMT; kind != unix.S_IFREG && kind != unix.S_IFDIR {
		return nil, unix.ENXIO
	}
	return openAt(p.parts[p.in], p.name, flag, 0)
}

func (s *stack) OpenFile(name string, flag int, perm fs.FileMode) (File, error) {
	f := &stackFile{stack: s, path: name}
	if err := s.Space.admit(f); err != nil {
		return nil, err
	}
	var file *os.File
	var err error
	if flag&(os.O_WRONLY|os.O_RDWR|os.O_CREATE|os.O_TRUNC) == 0 {
		err = s.read(name, func(p *spot) (err error) {
			file, err = p.open(flag)
			return err
		})
	} else {
		err = s.change(name, func(p *spot) (err error) {
			file, err = p.openToWrite(flag, perm)
			return err
		})
	}
	if err != nil {
		if s.Space.forget(f); file != nil {
			_ = file.Close() // nothing was written
		}
		return nil, err
	}
	s.Space.opened(f, file)
	return f, nil
}

func (p *spot) openToWrite(flag int, perm fs.FileMode) (file *os.File, err error) {
	switch create := flag&os.O_CREATE != 0; {
	case create && (!p.exists() || flag&os.O_EXCL != 0):
		err = p.create(func(dir int, name string) (err error) {
			file, err = openAt(dir, name, flag|os.O_EXCL, unixMode(perm))
			return err
		})
		return file, err
	case p.exists() && isFolder(&p.stat):
		return nil, unix.EISDIR
	}
	if err := p.lift(flag&os.O_TRUNC == 0); err != nil {
		return nil, err
	}
	return p.open(flag &^ os.O_CREATE)
}

// stackFile does not embed its file, some of whose methods would write uncounted.
type stackFile struct {
	stack *stack
	path  string
	file  *os.File

	mu      sync.Mutex
	listed  bool
	entries []fs.DirEntry
}

func (f *stackFile) Read(p []byte) (int, error)               { return f.file.Read(p) }
func (f *stackFile) ReadAt(p []byte, at int64) (int, error)   { return f.file.ReadAt(p, at) }
func (f *stackFile) Seek(at int64, whence int) (int64, error) { return f.file.Seek(at, whence) }

// Chown does nothing, as every file is the user's.
func (*stackFile) Chown(int, int) error { return nil }

func (f *stackFile) stat() (stat unix.Stat_t, err error) {
	conn, err := f.file.SyscallConn()
	if err == nil && conn.Control(func(fd uintptr) { err = unix.Fstat(int(fd), &stat) }) != nil {
		err = fs.ErrClosed
	}
	return stat, err
}

func (f *stackFile) Stat() (fs.FileInfo, error) {
	stat, err := f.stat()
	if err != nil {
		return nil, err
	}
	return infoOf(f.path, &stat), nil
}

// write runs do, which adds up to size bytes.
func (f *stackFile) write(size int, do func() error) error {
	defer f.stack.hint(Hint{Path: f.path, Wrote: true})
	f.stack.Space.mu.Lock()
	defer f.stack.Space.mu.Unlock()
	if err := f.stack.reserve(int64(size)); err != nil {
		return err
	}
	before, _ := f.stat() // do reports a closed file
	err := do()
	after, _ := f.stat()
	f.stack.charge(max(after.Blocks-before.Blocks, 0) * 512)
	f.stack.Space.exact = false
	return err
}

func (f *stackFile) Write(p []byte) (n int, err error) {
	err = f.write(len(p), func() (err error) {
		n, err = f.file.Write(p)
		return err
	})
	return n, err
}

func (f *stackFile) WriteAt(p []byte, at int64) (n int, err error) {
	err = f.write(len(p), func() (err error) {
		n, err = f.file.WriteAt(p, at)
		return err
	})
	return n, err
}

// PauseWriters implements [Pauser].
func (f *stackFile) PauseWriters(do func(File) error) error {
	return f.write(0, func() error { return do(unleased{f.file}) })
}

// unleased hides a file's descriptor, so that no lease is taken on it. A stack's
// readers open files without its lock, and would fail on a leased file.
type unleased struct{ File }

func (f *stackFile) Truncate(size int64) error {
	return f.write(0, func() error { return f.file.Truncate(size) })
}

// Chmod goes by name for a file that may be a lower layer's, which must never change.
func (f *stackFile) Chmod(mode fs.FileMode) error {
	if flag, err := unix.FcntlInt(f.file.Fd(), unix.F_GETFL, 0); err == nil && flag&unix.O_ACCMODE == unix.O_RDONLY && len(f.stack.Below) > 0 {
		return f.stack.Chmod(f.path, mode)
	}
	return f.write(0, func() error { return f.file.Chmod(mode &^ privilegeBits) })
}

func (f *stackFile) ReadDir(n int) ([]fs.DirEntry, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if stat, err := f.stat(); err != nil {
		return nil, err
	} else if !isFolder(&stat) {
		return nil, unix.ENOTDIR
	}
	if !f.listed {
		err := f.stack.read(f.path, func(p *spot) (err error) {
			f.entries, err = p.list()
			return err
		})
		if f.listed = err == nil; err != nil {
			return nil, err
		}
	}
	return nextEntries(&f.entries, n)
}

func (f *stackFile) Close() error {
	f.stack.Space.forget(f)
	return f.file.Close()
}
