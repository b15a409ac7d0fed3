package wasicmd

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"

	wasi "github.com/tetratelabs/wazero/experimental/sys"
	"github.com/tetratelabs/wazero/sys"

	"github.com/sandhost/sandhost/workspace"
)

const maxOpenFiles = 1024

// tree shows a [workspace.FS] to a module. It is a [wasi.FS].
type tree struct {
	fs       workspace.FS
	umask    fs.FileMode
	readOnly bool
	// dir is the working directory of a module that cannot be told of one. Such a
	// module sends "x" and "/x" alike, so a name that the root lacks is looked for in dir.
	dir  string
	open map[*file]bool
	// lastStat is shared by the trees of a run.
	lastStat *modeDevice
}

func (t *tree) path(name string) string {
	if t.dir != "" {
		first, _, _ := strings.Cut(name, "/")
		if _, err := t.fs.Lstat("/" + first); err != nil || first == "." {
			return strings.TrimSuffix(t.dir, "/") + "/" + name
		}
	}
	return "/" + strings.TrimPrefix(name, "/")
}

// errnoOf knows only the few codes that wazero does.
func errnoOf(err error) wasi.Errno {
	if err == nil || errors.Is(err, io.EOF) {
		return 0
	} else if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return wasi.UnwrapOSError(errno)
	}
	return wasi.UnwrapOSError(err)
}

func statOf(info fs.FileInfo, err error) (sys.Stat_t, wasi.Errno) {
	if err != nil {
		return sys.Stat_t{}, errnoOf(err)
	}
	a := workspace.AttributesOf(info)
	return sys.Stat_t{
		Dev: a.Device, Ino: a.Inode, Mode: info.Mode(), Nlink: a.Links, Size: info.Size(),
		Atim: a.Accessed.UnixNano(), Mtim: info.ModTime().UnixNano(), Ctim: a.Changed.UnixNano(),
	}, 0
}

func (t *tree) change(do func() error) wasi.Errno {
	if t.readOnly {
		return wasi.EROFS
	}
	return errnoOf(do())
}

// OpenFile leaves the mode to the umask, since WASI has none and wazero makes one up.
func (t *tree) OpenFile(name string, wanted wasi.Oflag, _ fs.FileMode) (wasi.File, wasi.Errno) {
	flag := os.O_RDONLY
	for from, to := range map[wasi.Oflag]int{wasi.O_RDWR: os.O_RDWR, wasi.O_WRONLY: os.O_WRONLY, wasi.O_CREAT: os.O_CREATE, wasi.O_EXCL: os.O_EXCL, wasi.O_TRUNC: os.O_TRUNC, wasi.O_APPEND: os.O_APPEND} {
		if wanted&from != 0 {
			flag |= to
		}
	}
	if t.readOnly && flag != os.O_RDONLY {
		return nil, wasi.EROFS
	} else if len(t.open) >= maxOpenFiles {
		return nil, wasi.EAGAIN
	}
	name = t.path(name)
	if wanted&wasi.O_NOFOLLOW != 0 {
		if info, err := t.fs.Lstat(name); err == nil && info.Mode()&fs.ModeSymlink != 0 {
			return nil, wasi.ELOOP
		}
	}
	opened, err := t.fs.OpenFile(name, flag, 0o666&^t.umask)
	if err != nil {
		return nil, errnoOf(err)
	}
	f := &file{tree: t, name: name, file: opened, appending: flag&os.O_APPEND != 0}
	t.open[f] = true
	return f, 0
}

func (t *tree) Lstat(name string) (sys.Stat_t, wasi.Errno) {
	name = t.path(name)
	info, err := t.fs.Lstat(name)
	return t.stat(name, info, err)
}

func (t *tree) Stat(name string) (sys.Stat_t, wasi.Errno) {
	name = t.path(name)
	info, err := t.fs.Stat(name)
	return t.stat(name, info, err)
}

func (t *tree) Readlink(name string) (string, wasi.Errno) {
	target, err := t.fs.Readlink(t.path(name))
	return target, errnoOf(err)
}

func (t *tree) Mkdir(name string, _ fs.FileMode) wasi.Errno {
	return t.change(func() error { return t.fs.Mkdir(t.path(name), 0o777&^t.umask) })
}

func (t *tree) Chmod(name string, mode fs.FileMode) wasi.Errno {
	return t.change(func() error { return t.fs.Chmod(t.path(name), mode) })
}

func (t *tree) Rename(from, to string) wasi.Errno {
	return t.change(func() error { return t.fs.Rename(t.path(from), t.path(to)) })
}

func (t *tree) Link(from, to string) wasi.Errno {
	return t.change(func() error { return t.fs.Link(t.path(from), t.path(to)) })
}

// Symlink copies the target, which wazero passes as a view of the module's memory.
func (t *tree) Symlink(target, name string) wasi.Errno {
	return t.change(func() error { return t.fs.Symlink(strings.Clone(target), t.path(name)) })
}

func (t *tree) Rmdir(name string) wasi.Errno  { return t.remove(name, true, syscall.ENOTDIR) }
func (t *tree) Unlink(name string) wasi.Errno { return t.remove(name, false, syscall.EISDIR) }

func (t *tree) remove(name string, folder bool, otherwise error) wasi.Errno {
	return t.change(func() error {
		if info, err := t.fs.Lstat(t.path(name)); err == nil && info.IsDir() != folder {
			return otherwise
		}
		return t.fs.Remove(t.path(name))
	})
}

func (t *tree) Utimens(name string, accessed, modified int64) wasi.Errno {
	return t.setTimes(t.path(name), accessed, modified)
}

func (t *tree) setTimes(path string, accessed, modified int64) wasi.Errno {
	at := func(ns int64) time.Time {
		if ns == wasi.UTIME_OMIT {
			return time.Time{}
		}
		return time.Unix(0, ns)
	}
	return t.change(func() error { return t.fs.Chtimes(path, at(accessed), at(modified)) })
}

// file is a [wasi.File].
type file struct {
	wasi.UnimplementedFile
	tree      *tree
	name      string
	file      workspace.File
	appending bool
}

func counted[N int | int64](n N, err error) (N, wasi.Errno) { return n, errnoOf(err) }

func (f *file) Stat() (sys.Stat_t, wasi.Errno) {
	info, err := f.file.Stat()
	return f.tree.stat(f.name, info, err)
}

func (f *file) Read(p []byte) (int, wasi.Errno)             { return counted(f.file.Read(p)) }
func (f *file) Pread(p []byte, at int64) (int, wasi.Errno)  { return counted(f.file.ReadAt(p, at)) }
func (f *file) Pwrite(p []byte, at int64) (int, wasi.Errno) { return counted(f.file.WriteAt(p, at)) }
func (f *file) Truncate(size int64) wasi.Errno              { return errnoOf(f.file.Truncate(size)) }
func (f *file) IsAppend() bool                              { return f.appending }

func (f *file) SetAppend(on bool) wasi.Errno {
	f.appending = on
	return 0
}

func (f *file) Write(p []byte) (int, wasi.Errno) {
	if f.appending {
		_, _ = f.file.Seek(0, io.SeekEnd) // a pipe needs none
	}
	return counted(f.file.Write(p))
}

func (f *file) Dev() (uint64, wasi.Errno) {
	stat, errno := f.Stat()
	return stat.Dev, errno
}

func (f *file) Ino() (sys.Inode, wasi.Errno) {
	stat, errno := f.Stat()
	return stat.Ino, errno
}

func (f *file) IsDir() (bool, wasi.Errno) {
	stat, errno := f.Stat()
	return stat.Mode.IsDir(), errno
}

// position keeps vet from taking Seek for that of [io.Seeker].
type position = int64

// Seek on a folder lists it anew.
func (f *file) Seek(offset position, whence int) (position, wasi.Errno) {
	if folder, _ := f.IsDir(); !folder {
		return counted(f.file.Seek(offset, whence))
	}
	again, err := f.tree.fs.OpenFile(f.name, os.O_RDONLY, 0)
	if err == nil {
		f.file, err = again, f.file.Close()
	}
	return 0, errnoOf(err)
}

func (f *file) Readdir(n int) (list []wasi.Dirent, _ wasi.Errno) {
	entries, err := f.file.ReadDir(n)
	for _, entry := range entries {
		stat, _ := statOf(entry.Info())
		list = append(list, wasi.Dirent{Name: entry.Name(), Ino: stat.Ino, Type: entry.Type()})
	}
	return list, errnoOf(err)
}

func (f *file) Utimens(accessed, modified int64) wasi.Errno {
	return f.tree.setTimes(f.name, accessed, modified)
}

func (f *file) Close() wasi.Errno {
	if !f.tree.open[f] {
		return 0
	}
	delete(f.tree.open, f)
	return errnoOf(f.file.Close())
}
