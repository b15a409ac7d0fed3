package workspace

import (
	"errors"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"
)

// NewOverlay returns a [Memory] that shows all of lower and never changes it.
// A file counts against the limits once it is opened for writing. Until it is
// changed, changes to lower show through. Symlinks resolve within the overlay,
// and hard links of lower are separate files. For a folder of the disk, lower
// is from [OpenFolder].
func NewOverlay(lower FS, limits MemoryLimits) *Memory {
	m := NewMemory(limits)
	m.lower, m.root.origin = lower, "/"
	if info, err := lower.Stat("/"); err == nil && info.IsDir() { // or else each use reports it
		m.root.mirror(info)
	}
	return m
}

// child returns an entry of dir, or nil. Folders on the way are remembered,
// and only a path's last name is looked up below again.
func (s *store) child(dir *node, name string, last bool) (*node, error) {
	n, known := dir.children[name]
	if dir.origin == "" || known && (n == nil || !n.borrowed || !last && n.mode.IsDir()) {
		return n, nil
	}
	origin := joinName(dir.origin, name)
	info, err := s.lower.Lstat(origin)
	gone := errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
	if err != nil && !gone {
		return nil, cause(err)
	}
	if n != nil && (gone || info.Mode().Type() != n.mode.Type()) {
		delete(dir.children, name)
		n.borrowed, n.links, n = false, 0, nil
	}
	if gone {
		return nil, nil
	}
	if n == nil {
		n = borrow(dir, origin)
	}
	n.mirror(info)
	if n.mode&fs.ModeSymlink != 0 {
		target, err := s.lower.Readlink(origin)
		if err != nil {
			return nil, cause(err)
		}
		n.data = []byte(target)
	} else if n.mode.IsDir() {
		dir.put(n.name, n)
	}
	return n, nil
}

// borrow makes a node whose inode number is the same each time, and no other node's.
func borrow(dir *node, origin string) *node {
	const borrowedBit = 1 << 52
	hash := fnv.New64a()
	_, _ = io.WriteString(hash, origin)
	name := origin[strings.LastIndexByte(origin, '/')+1:]
	return &node{parent: dir, name: name, origin: origin, borrowed: true, inode: borrowedBit | hash.Sum64()%borrowedBit}
}

func (n *node) mirror(info fs.FileInfo) {
	a := AttributesOf(info)
	n.mode, n.size, n.links = info.Mode(), info.Size(), 1
	n.accessed, n.modified, n.changed = stampOf(a.Accessed), stampOf(info.ModTime()), stampOf(a.Changed)
	if info.IsDir() {
		n.links = int32(max(a.Links, 2))
	}
}

// own makes n and the folders above it last, before it is changed.
func (s *store) own(n *node) {
	for ; n.borrowed; n = n.parent {
		n.borrowed = false
		n.parent.put(n.name, n)
		s.entries++
		s.bytes += int64(len(n.data))
	}
}

func (s *store) copyUp(n *node) error {
	f, info, err := OpenRegular(s.lower, n.origin, os.O_RDONLY, 0)
	if err != nil {
		return cause(err)
	}
	defer f.Close()
	if err := s.room(info.Size()); err != nil {
		return err
	}
	data := make([]byte, info.Size())
	size, err := f.ReadAt(data, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return cause(err)
	}
	s.own(n)
	n.data, n.origin, n.shared = data[:size], "", false
	s.bytes += int64(size)
	return nil
}

// list returns the entries of dir, sorted.
func (s *store) list(dir *node) ([]fs.DirEntry, error) {
	entries := make([]fs.DirEntry, 0, len(dir.children))
	for name, n := range dir.children {
		if n != nil && !n.borrowed {
			entries = append(entries, s.info(n, name))
		}
	}
	if dir.origin != "" {
		below, err := ReadDir(s.lower, dir.origin)
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			return nil, cause(err)
		}
		for _, entry := range below {
			if n, known := dir.children[entry.Name()]; !known || n != nil && n.borrowed {
				entries = append(entries, borrowedEntry{entry, s, dir.origin})
			}
		}
	}
	slices.SortFunc(entries, compareEntries)
	return entries, nil
}

func compareEntries(a, b fs.DirEntry) int { return strings.Compare(a.Name(), b.Name()) }

// ReadDir returns all entries of a folder, sorted by name.
func ReadDir(fsys FS, name string) ([]fs.DirEntry, error) {
	f, err := fsys.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	entries, err := f.ReadDir(-1)
	slices.SortFunc(entries, compareEntries)
	return entries, err
}

type borrowedEntry struct {
	fs.DirEntry
	store *store
	dir   string
}

func (e borrowedEntry) Info() (fs.FileInfo, error) {
	info, err := e.DirEntry.Info()
	if err != nil {
		return nil, pathError("lstat", e.Name(), cause(err))
	}
	n := borrow(nil, joinName(e.dir, e.Name()))
	n.mirror(info)
	return e.store.info(n, n.name), nil
}

// cause drops the path from another filesystem's error, which means nothing to the caller.
func cause(err error) error {
	for {
		if e, ok := errors.AsType[*fs.PathError](err); ok {
			err = e.Err
		} else if e, ok := errors.AsType[*os.LinkError](err); ok {
			err = e.Err
		} else {
			return err
		}
	}
}
