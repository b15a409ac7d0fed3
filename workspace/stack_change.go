package workspace

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/workspace/layer"
)

// draftName is that of the one entry that is in the making in the work folder.
const draftName = "draft"

// change runs do on the place of a path, in a folder that Top has.
func (s *stack) change(name string, do func(*spot) error) error {
	s.Space.mu.Lock()
	p, err := s.find(name, true)
	if err == nil {
		err = do(p)
		p.close()
	}
	if s.Space.exact = false; err == nil {
		defer s.hint(Hint{Path: name})
	}
	s.Space.mu.Unlock()
	return err
}

// alter runs do on an entry that must exist, once Top has it.
func (s *stack) alter(name string, do func(*spot) error) error {
	return s.change(name, func(p *spot) error {
		if err := p.lift(true); err != nil {
			return err
		}
		return do(p)
	})
}

// maker makes an entry in a folder.
type maker func(dir int, name string) error

func (s *stack) make(dir int, name string, build maker) error {
	if err := s.reserve(entrySpace); err != nil {
		return err
	} else if err := build(dir, name); err != nil {
		return err
	}
	if s.charge(entrySpace); s.UID != 0 {
		_ = unix.Fchownat(dir, name, s.UID, s.GID, unix.AT_SYMLINK_NOFOLLOW) // some filesystems have no owners
	}
	return nil
}

// inWork lends the work folder, which is empty before and after.
func (s *stack) inWork(do func(work int) error) error {
	work, err := openBelow(unix.AT_FDCWD, s.Work)
	if errors.Is(err, unix.ENOENT) && unix.Mkdir(s.Work, 0o700) == nil {
		work, err = openBelow(unix.AT_FDCWD, s.Work)
	}
	if err != nil {
		return err
	}
	defer unix.Close(work)
	empty := &layer.Job{Kind: layer.Clear, Target: layer.FD(work)}
	if _, err := empty.Run(); err != nil { // a crash may have left something
		return err
	}
	err = do(work)
	_, _ = empty.Run() // or else the next use reports it
	return err
}

// swapIn puts the draft in the entry's place in one step, whatever Top has there.
func (p *spot) swapIn(work int) error {
	err := exchange(work, draftName, p.parts[0], p.name)
	if errors.Is(err, unix.ENOENT) {
		return unix.Renameat(work, draftName, p.parts[0], p.name)
	}
	return err
}

// marked reports whether Top has a mark of deletion for an entry that does not exist.
func (p *spot) marked() bool {
	var stat unix.Stat_t
	return unix.Fstatat(p.parts[0], p.name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil
}

// create makes an entry that must not exist yet.
func (p *spot) create(build maker) error {
	switch {
	case p.exists():
		return unix.EEXIST
	case len(p.layers) == 1 || !p.marked():
		return p.make(p.parts[0], p.name, build)
	}
	return p.inWork(func(work int) error {
		if err := p.make(work, draftName, build); err != nil {
			return err
		} else if err := seal(work, draftName); err != nil {
			return err
		}
		return p.swapIn(work)
	})
}

// seal makes an entry opaque, if it is a folder.
func seal(dir int, name string) error {
	fd, err := openBelow(dir, name)
	if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) {
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(fd)
	return layer.MarkOpaque(fd)
}

// lift copies an entry of a lower layer into Top, with its content unless that is about to go.
func (p *spot) lift(content bool) error {
	if !p.exists() {
		return unix.ENOENT
	} else if p.onTop() {
		return nil
	}
	var parent unix.Stat_t
	if err := unix.Fstat(p.parts[0], &parent); err != nil {
		return err
	}
	// To the user nothing changes in the folder, which need not even be writable.
	err := p.inWork(func(work int) error {
		if err := p.make(work, draftName, func(dir int, name string) error { return p.copyTo(dir, name, content) }); err != nil {
			return err
		}
		_ = unix.Fchmod(p.parts[0], unixMode(infoOf("", &parent).mode)|0o700) // the next step reports a failure
		return p.swapIn(work)
	})
	if err == nil && p.stat.Mode&unix.S_IFMT != unix.S_IFLNK {
		err = unix.Fchmodat(p.parts[0], p.name, unixMode(infoOf("", &p.stat).mode), 0)
	}
	if err == nil {
		err = setTimes(p.parts[0], p.name, p.stat.Atim, p.stat.Mtim)
	}
	_ = setTimes(p.parts[0], ".", parent.Atim, parent.Mtim) // the entry matters more
	_ = unix.Fchmod(p.parts[0], unixMode(infoOf("", &parent).mode))
	if err == nil {
		p.in, err = p.search(0, &p.stat)
	}
	return err
}

func setTimes(dir int, name string, accessed, modified unix.Timespec) error {
	return unix.UtimesNanoAt(dir, name, []unix.Timespec{accessed, modified}, unix.AT_SYMLINK_NOFOLLOW)
}

func (p *spot) copyTo(dir int, name string, content bool) error {
	mode := unixMode(infoOf("", &p.stat).mode)
	switch p.stat.Mode & unix.S_IFMT {
	case unix.S_IFDIR:
		return p.copyFolderTo(dir, name, mode)
	case unix.S_IFLNK:
		target, err := p.target()
		if err != nil {
			return err
		}
		return unix.Symlinkat(target, dir, name)
	}
	var size int64
	if content {
		size = p.stat.Size
	}
	used := min(size, p.stat.Blocks*512) // holes stay holes
	if err := p.reserve(used); err != nil {
		return err
	}
	from, err := p.open(os.O_RDONLY)
	if err != nil {
		return err
	}
	defer from.Close()
	to, err := openAt(dir, name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, mode|0o600)
	if err != nil {
		return err
	}
	p.charge(used)
	if err = layer.CopyData(to, from, size); err == nil {
		err = layer.CopyXattrs(int(to.Fd()), int(from.Fd()))
	}
	return cmp.Or(err, to.Close())
}

// copyFolderTo makes an empty folder with the entry's extended attributes.
func (p *spot) copyFolderTo(dir int, name string, mode uint32) error {
	if err := unix.Mkdirat(dir, name, mode|0o700); err != nil {
		return err
	}
	from, err := openBelow(p.parts[p.in], p.name)
	if errors.Is(err, unix.EACCES) { // an unreadable folder must still be copied up, so that chmod works on it
		return nil
	} else if err != nil {
		return err
	}
	defer unix.Close(from)
	to, err := openBelow(dir, name)
	if err != nil {
		return err
	}
	defer unix.Close(to)
	return layer.CopyXattrs(to, from)
}

func (s *stack) Mkdir(name string, perm fs.FileMode) error {
	return s.change(name, func(p *spot) error {
		return p.create(func(dir int, name string) error { return unix.Mkdirat(dir, name, unixMode(perm)) })
	})
}

func (s *stack) MkdirAll(name string, perm fs.FileMode) error { return mkdirAll(s, name, perm) }

func (s *stack) Symlink(target, name string) error {
	if target == layer.DeletedTarget {
		return unix.EINVAL
	}
	return s.change(name, func(p *spot) error {
		return p.create(func(dir int, name string) error { return unix.Symlinkat(target, dir, name) })
	})
}

func (s *stack) Chmod(name string, mode fs.FileMode) error {
	return s.alter(name, func(p *spot) error {
		if p.stat.Mode&unix.S_IFMT == unix.S_IFLNK { // it was swapped in, and would be followed
			return unix.ELOOP
		}
		return unix.Fchmodat(p.parts[0], p.name, unixMode(mode), 0)
	})
}

func (s *stack) Chtimes(name string, accessed, modified time.Time) error {
	return s.alter(name, func(p *spot) (err error) {
		times := []unix.Timespec{p.stat.Atim, p.stat.Mtim}
		for i, t := range []time.Time{accessed, modified} {
			if !t.IsZero() && err == nil {
				times[i], err = unix.TimeToTimespec(t)
			}
		}
		if err != nil {
			return err
		}
		return setTimes(p.parts[0], p.name, times[0], times[1])
	})
}

// pair runs do on an entry that must exist, and the place of another.
func (s *stack) pair(from, to string, do func(old, p *spot) error) error {
	return s.change(to, func(p *spot) error {
		old, err := s.find(from, true)
		if err != nil {
			return err
		}
		defer old.close()
		if !old.exists() {
			return unix.ENOENT
		}
		return do(old, p)
	})
}

func (s *stack) Link(from, to string) error {
	return s.pair(from, to, func(old, p *spot) error {
		if err := old.lift(true); err != nil {
			return err
		}
		return p.create(func(dir int, name string) error { return unix.Linkat(old.parts[0], old.name, dir, name, 0) })
	})
}

func (s *stack) Rename(from, to string) error {
	defer s.hint(Hint{Path: from})
	return s.pair(from, to, func(old, p *spot) error {
		folder := isFolder(&old.stat)
		switch {
		case p.exists() && isFolder(&p.stat): // as package os has it
			return unix.EEXIST
		case from == to || p.onTop() && p.stat.Nlink > 1 && identity(&p.stat) == identity(&old.stat):
			return nil
		case folder && Contains(from, to):
			return unix.EINVAL
		case folder && p.exists():
			return unix.ENOTDIR
		case folder && old.holdsHidden():
			return unix.EBUSY
		case folder && !old.wholeOnTop():
			return unix.EXDEV
		}
		return old.moveTo(p)
	})
}

func (p *spot) holdsHidden() bool {
	return slices.ContainsFunc(p.Hidden, func(h string) bool { return Contains(strings.ToLower(p.path), strings.ToLower(h)) })
}

func (p *spot) wholeOnTop() bool {
	if len(p.layers) == 1 {
		return true
	}
	dir, err := p.enter()
	if err != nil {
		return false
	}
	defer dir.close()
	return dir.topped && len(dir.parts) == 1
}

func (p *spot) moveTo(to *spot) error {
	if err := p.lift(true); err != nil {
		return err
	}
	shadows := p.shadows()
	if isFolder(&p.stat) && len(p.layers) > 1 && to.marked() {
		// The mark takes the folder's place, where at worst it hides nothing.
		if err := seal(p.parts[0], p.name); err != nil {
			return err
		}
		return exchange(p.parts[0], p.name, to.parts[0], to.name)
	}
	if err := unix.Renameat(p.parts[0], p.name, to.parts[0], to.name); err != nil || !shadows {
		return err
	}
	return layer.MarkDeleted(p.parts[0], p.name)
}

func (s *stack) Remove(name string) error {
	return s.change(name, func(p *spot) error {
		switch {
		case !p.exists():
			return unix.ENOENT
		case !isFolder(&p.stat) && !p.shadows():
			return unix.Unlinkat(p.parts[0], p.name, 0)
		case isFolder(&p.stat) && len(s.layers) == 1:
			return unix.Unlinkat(p.parts[0], p.name, unix.AT_REMOVEDIR)
		case isFolder(&p.stat):
			if entries, err := p.list(); err != nil || len(entries) > 0 {
				return cmp.Or[error](err, unix.ENOTEMPTY)
			}
		}
		// A folder that looks empty may hold marks, which go with the work folder's content.
		return s.inWork(func(work int) error {
			if !p.shadows() {
				return unix.Renameat(p.parts[0], p.name, work, draftName)
			} else if err := layer.MarkDeleted(work, draftName); err != nil {
				return err
			}
			return p.swapIn(work)
		})
	})
}

func (s *stack) RemoveAll(name string) error { return removeAll(s, name) }
