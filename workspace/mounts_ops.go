package workspace

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"sync"
	"syscall"
	"time"
)

// existing runs do on a file that must exist.
func (t *table) existing(op, name string, follow following, do func(route) error) error {
	r, err := t.route(name, follow)
	if err == nil {
		err = r.checkSlash()
	}
	if err == nil {
		err = do(r)
	}
	return pathError(op, name, cause(err))
}

// entry runs do on the entry that name is or would be.
func (t *table) entry(op, name string, do func(route) error) error {
	r, err := t.route(name, followNever)
	if err == nil {
		err = do(r)
	}
	return pathError(op, name, cause(err))
}

func (t *table) OpenFile(name string, flag int, perm fs.FileMode) (File, error) {
	r, err := t.route(name, followingOf(flag))
	create := flag&os.O_CREATE != 0
	switch {
	case err != nil:
	case create && r.slash && r.dots == "":
		err = syscall.EISDIR
	case create && flag&os.O_EXCL != 0 && (r.link || r.inner == "/"):
		err = syscall.EEXIST
	case r.link && flag&syscall.O_DIRECTORY != 0:
		err = syscall.ENOTDIR
	case r.link:
		err = syscall.ELOOP
	default:
		err = r.checkSlash()
	}
	var f File
	if err == nil {
		f, err = r.fsys.OpenFile(r.inner, flag, perm)
	}
	if err != nil {
		return nil, pathError("open", name, cause(err))
	}
	return mountedFile{f, name}, nil
}

func (t *table) Lstat(name string) (fs.FileInfo, error) {
	return t.stat("lstat", name, followWithSlash)
}
func (t *table) Stat(name string) (fs.FileInfo, error) { return t.stat("stat", name, followAlways) }

func (t *table) stat(op, name string, follow following) (info fs.FileInfo, err error) {
	err = t.existing(op, name, follow, func(r route) (err error) {
		info, err = r.fsys.Lstat(r.inner)
		return err
	})
	return renamed(info, name), err
}

func (t *table) Readlink(name string) (target string, err error) {
	err = t.existing("readlink", name, followWithSlash, func(r route) (err error) {
		target, err = r.fsys.Readlink(r.inner)
		return err
	})
	return target, err
}

func (t *table) Mkdir(name string, perm fs.FileMode) error {
	return t.entry("mkdir", name, func(r route) error { return r.fsys.Mkdir(r.inner, perm) })
}

func (t *table) MkdirAll(name string, perm fs.FileMode) error { return mkdirAll(t, name, perm) }

func (t *table) Symlink(target, name string) error {
	return t.entry("symlink", name, func(r route) error {
		if err := r.checkFree(); err != nil {
			return err
		}
		return r.fsys.Symlink(target, r.inner)
	})
}

func (t *table) Link(from, to string) error {
	return t.existing("link", from, followWithSlash, func(old route) error {
		r, err := t.route(to, followNever)
		if err == nil {
			err = r.checkFree()
		}
		if err != nil {
			return err
		}
		if r.mount != old.mount {
			return syscall.EXDEV
		}
		return r.fsys.Link(old.inner, r.inner)
	})
}

func (t *table) Chmod(name string, mode fs.FileMode) error {
	return t.existing("chmod", name, followAlways, func(r route) error { return r.fsys.Chmod(r.inner, mode) })
}

func (t *table) Chtimes(name string, accessed, modified time.Time) error {
	return t.existing("chtimes", name, followAlways, func(r route) error { return r.fsys.Chtimes(r.inner, accessed, modified) })
}

func (t *table) Rename(from, to string) error {
	return t.entry("rename", from, func(old route) error {
		r, err := t.route(to, followNever)
		switch {
		case err != nil:
			return err
		case old.dots != "" || r.dots != "" || t.covers(old.path) || t.covers(r.path):
			return syscall.EBUSY
		case r.mount != old.mount:
			return syscall.EXDEV
		case r.path == old.path && from != to && !r.slash && !old.slash:
			_, err = r.fsys.Lstat(r.inner)
			return err
		}
		old.slash = old.slash || r.slash
		if err := old.checkSlash(); err != nil || r.path == old.path && from != to {
			return err
		}
		return r.fsys.Rename(old.inner, r.inner)
	})
}

func (t *table) Remove(name string) error {
	return t.entry("remove", name, func(r route) error {
		switch {
		case r.dots == ".":
			return syscall.EINVAL
		case r.inner == "/" && r.dots == "":
			return syscall.EBUSY
		case r.dots == ".." || t.covers(r.path):
			return syscall.ENOTEMPTY
		}
		if err := r.checkSlash(); err != nil {
			return err
		}
		return r.fsys.Remove(r.inner)
	})
}

func (t *table) RemoveAll(name string) error { return removeAll(t, name) }

type renamedInfo struct {
	fs.FileInfo
	name string
}

func (i renamedInfo) Name() string { return i.name }

func renamed(info fs.FileInfo, name string) fs.FileInfo {
	if name = path.Base(name); info != nil && info.Name() != name {
		return renamedInfo{info, name}
	}
	return info
}

// mountedFile keeps a member's own paths, which may be the machine's, out of errors.
type mountedFile struct {
	file File
	name string
}

func (f mountedFile) blame(op string, err error) error {
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	return pathError(op, f.name, cause(err))
}

func (f mountedFile) Read(p []byte) (int, error) {
	n, err := f.file.Read(p)
	return n, f.blame("read", err)
}

func (f mountedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.file.ReadAt(p, offset)
	return n, f.blame("read", err)
}

func (f mountedFile) Write(p []byte) (int, error) {
	n, err := f.file.Write(p)
	return n, f.blame("write", err)
}

func (f mountedFile) WriteAt(p []byte, offset int64) (int, error) {
	n, err := f.file.WriteAt(p, offset)
	return n, f.blame("write", err)
}

func (f mountedFile) Seek(offset int64, whence int) (int64, error) {
	at, err := f.file.Seek(offset, whence)
	return at, f.blame("seek", err)
}

func (f mountedFile) Stat() (fs.FileInfo, error) {
	info, err := f.file.Stat()
	return renamed(info, f.name), f.blame("stat", err)
}

func (f mountedFile) ReadDir(n int) ([]fs.DirEntry, error) {
	entries, err := f.file.ReadDir(n)
	return entries, f.blame("readdir", err)
}

func (f mountedFile) Chmod(mode fs.FileMode) error { return f.blame("chmod", f.file.Chmod(mode)) }
func (f mountedFile) Chown(uid, gid int) error     { return f.blame("chown", f.file.Chown(uid, gid)) }
func (f mountedFile) Truncate(size int64) error    { return f.blame("truncate", f.file.Truncate(size)) }
func (f mountedFile) Close() error                 { return f.blame("close", f.file.Close()) }

// tableNotifier starts a member's notifier when a folder of it is first added.
type tableNotifier struct {
	table *table
	hint  func(Hint)

	mu      sync.Mutex
	members map[*mount]Notifier
	added   map[string]route
}

func (t *table) Notify(hint func(Hint)) (Notifier, error) {
	return &tableNotifier{table: t, hint: hint, members: map[*mount]Notifier{}, added: map[string]route{}}, nil
}

func (n *tableNotifier) Add(dir string) error {
	r, err := n.table.route(dir, followAlways)
	if err != nil {
		return pathError("watch", dir, err)
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.members[r.mount] == nil {
		member, err := r.mount.fsys.Notify(func(h Hint) {
			if h.Path != "" {
				h.Path = path.Join(r.mount.at, h.Path)
			}
			n.hint(h)
		})
		if err != nil {
			return err
		}
		n.members[r.mount] = member
	}
	n.added[dir] = r
	return n.members[r.mount].Add(r.inner)
}

func (n *tableNotifier) Remove(dir string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if r, ok := n.added[dir]; ok {
		n.members[r.mount].Remove(r.inner)
		delete(n.added, dir)
	}
}

func (n *tableNotifier) Close() {
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, member := range n.members {
		member.Close()
	}
}
