package workspace

import (
	"errors"
	"io/fs"
	"os"
	"strings"
	"syscall"
	"time"
)

// Lstat implements [FS].
func (m *Memory) Lstat(name string) (fs.FileInfo, error) {
	return m.stat("lstat", name, followWithSlash)
}

// Stat implements [FS].
func (m *Memory) Stat(name string) (fs.FileInfo, error) { return m.stat("stat", name, followAlways) }

func (m *Memory) stat(op, name string, follow following) (fs.FileInfo, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n, err := m.find(name, follow)
	if err != nil {
		return nil, pathError(op, name, err)
	}
	return m.info(n, name), nil
}

// Readlink implements [FS].
func (m *Memory) Readlink(name string) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	n, err := m.find(name, followWithSlash)
	if err == nil && n.mode&fs.ModeSymlink == 0 {
		err = syscall.EINVAL
	}
	if err != nil {
		return "", pathError("readlink", name, err)
	}
	return string(n.data), nil
}

// change runs do with the lock held, at the entry that name is or would be.
func (m *Memory) change(op, name string, do func(place) error) error {
	m.mu.Lock()
	defer m.unlock()
	p, err := m.locate(name, followNever)
	if err == nil {
		err = do(p)
	}
	return pathError(op, name, err)
}

// Mkdir implements [FS].
func (m *Memory) Mkdir(name string, perm fs.FileMode) error {
	return m.change("mkdir", name, func(p place) error {
		return m.add(p, m.newNode(fs.ModeDir|perm&(fs.ModePerm|fs.ModeSticky)|p.dir.mode&fs.ModeSetgid))
	})
}

// MkdirAll implements [FS].
func (m *Memory) MkdirAll(name string, perm fs.FileMode) error { return mkdirAll(m, name, perm) }

func mkdirAll(fsys FS, name string, perm fs.FileMode) error {
	if err := checkPath(name); err != nil {
		return pathError("mkdir", name, err)
	}
	if info, err := fsys.Stat(name); err == nil && info.IsDir() {
		return nil
	} else if err == nil {
		return pathError("mkdir", name, syscall.ENOTDIR)
	}
	if i := strings.LastIndexByte(strings.TrimRight(name, "/"), '/'); i > 0 {
		if err := mkdirAll(fsys, name[:i], perm); err != nil {
			return err
		}
	}
	err := fsys.Mkdir(name, perm)
	if err != nil {
		if info, statErr := fsys.Lstat(name); statErr == nil && info.IsDir() {
			return nil
		}
	}
	return err
}

// Symlink implements [FS].
func (m *Memory) Symlink(target, name string) error {
	if err := checkPath(target); err != nil {
		return pathError("symlink", name, err)
	}
	return m.change("symlink", name, func(p place) error {
		n := m.newNode(fs.ModeSymlink | fs.ModePerm)
		n.data = []byte(target)
		return m.addFilled(p, n)
	})
}

// addFilled is add for a new node that has data.
func (s *store) addFilled(p place, n *node) error {
	err := s.room(int64(len(n.data)))
	if err == nil {
		err = s.add(p, n)
	}
	if err == nil {
		s.bytes += int64(len(n.data))
	}
	return err
}

// Link implements [FS].
func (m *Memory) Link(from, to string) error {
	m.mu.Lock()
	defer m.unlock()
	n, err := m.find(from, followWithSlash)
	if err != nil {
		return pathError("link", from, err)
	}
	p, err := m.locate(to, followNever)
	switch {
	case err != nil:
	case p.node != nil:
		err = syscall.EEXIST
	case p.slash:
		err = syscall.ENOENT
	case n.mode.IsDir() && p.dir.mode&mayWrite != 0:
		err = syscall.EPERM
	default:
		err = m.add(p, n)
	}
	return pathError("link", to, err)
}

// Chmod implements [FS].
func (m *Memory) Chmod(name string, mode fs.FileMode) error {
	return m.amend("chmod", name, followAlways, func(n *node) { n.mode = n.mode&^modeBits | mode&modeBits })
}

// Chtimes implements [FS].
func (m *Memory) Chtimes(name string, accessed, modified time.Time) error {
	return m.setTimes(name, followAlways, accessed, modified)
}

// Lchtimes implements [LinkTimer].
func (m *Memory) Lchtimes(name string, accessed, modified time.Time) error {
	return m.setTimes(name, followWithSlash, accessed, modified)
}

func (m *Memory) setTimes(name string, follow following, accessed, modified time.Time) error {
	return m.amend("chtimes", name, follow, func(n *node) {
		if !accessed.IsZero() {
			n.accessed = stampOf(accessed)
		}
		if !modified.IsZero() {
			n.modified = stampOf(modified)
		}
	})
}

func (m *Memory) amend(op, name string, follow following, do func(*node)) error {
	m.mu.Lock()
	defer m.unlock()
	n, err := m.find(name, follow)
	if err == nil {
		m.amended(n)
		do(n)
	}
	return pathError(op, name, err)
}

func (s *store) amended(n *node) {
	s.own(n)
	n.changed = stampOf(time.Now())
	s.hint(n.parent, n.name, n, false)
}

// Rename implements [FS]. Like [os.Rename], it never replaces a folder.
func (m *Memory) Rename(from, to string) error {
	return m.change("rename", from, func(old place) error {
		p, err := m.locate(to, followNever)
		switch {
		case err != nil:
			return err
		case old.node == nil:
			return syscall.ENOENT
		case p.node != nil && p.node.mode.IsDir() && (p.node != old.node || from == to):
			return syscall.EEXIST
		case old.unnamed() || p.unnamed():
			return syscall.EBUSY
		}
		folder := old.node.mode.IsDir()
		switch {
		case !folder && (old.slash || p.slash):
			return syscall.ENOTDIR
		case folder && p.dir.inside(old.node):
			return syscall.EINVAL
		case p.node != nil && p.node.inode == old.node.inode:
			return nil
		case old.dir.mode&p.dir.mode&mayWrite == 0:
			return syscall.EACCES
		case folder && p.node != nil:
			return syscall.ENOTDIR
		case folder && old.dir != p.dir && old.node.mode&mayWrite == 0:
			return syscall.EACCES
		case p.node != nil:
			m.unlink(p)
		}
		m.detach(old)
		m.attach(p, old.node)
		return nil
	})
}

// Remove implements [FS].
func (m *Memory) Remove(name string) error {
	return m.change("remove", name, func(p place) error {
		switch {
		case p.base == "":
			return syscall.EBUSY
		case p.base == ".":
			return syscall.EINVAL
		case p.base == "..":
			return syscall.ENOTEMPTY
		case p.node == nil:
			return syscall.ENOENT
		case p.dir.mode&mayWrite == 0:
			return syscall.EACCES
		case p.slash && !p.node.mode.IsDir():
			return syscall.ENOTDIR
		case p.node.mode.IsDir():
			if entries, err := m.list(p.node); err != nil {
				return err
			} else if len(entries) > 0 {
				return syscall.ENOTEMPTY
			}
		}
		m.unlink(p)
		return nil
	})
}

// RemoveAll implements [FS].
func (m *Memory) RemoveAll(name string) error { return removeAll(m, name) }

// removeAll removes what it can, and returns the first error. The limit on a
// path's length bounds its depth.
func removeAll(fsys FS, name string) error {
	if name == "." || strings.HasSuffix(name, "/.") {
		return pathError("remove", name, syscall.EINVAL)
	}
	err := fsys.Remove(name)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if info, statErr := fsys.Lstat(strings.TrimRight(name, "/")); statErr != nil || !info.IsDir() {
		return err
	}
	dir, err := fsys.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	entries, first := dir.ReadDir(-1)
	_ = dir.Close()
	for _, entry := range entries {
		if err := removeAll(fsys, name+"/"+entry.Name()); first == nil {
			first = err
		}
	}
	if err := fsys.Remove(name); first == nil && !errors.Is(err, fs.ErrNotExist) {
		first = err
	}
	return first
}
