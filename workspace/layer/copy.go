package layer

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// fewFiles is the most files that a copy syncs one by one. A larger copy is synced by [Flush].
const fewFiles = 32

type copier struct {
	writer
	only          map[string]bool
	before, index index
	seen          map[[2]uint64]string // where each file with several names went
	waited        bool
	limit         int64 // on the bytes, or zero
}

// copy copies the paths listed in only, or everything if only is nil.
func (j *Job) copy(only map[string]bool) (Result, error) {
	c := &copier{writer: j.newWriter(), only: only, before: readIndex(j.OtherIndex), index: index{}, seen: map[[2]uint64]string{}}
	if j.Kind == Capture {
		c.limit = j.Limit
	}
	top, err := j.Source.open()
	if err != nil {
		return Result{}, err
	}
	defer top.close()
	target, err := openDir(int(j.Target), ".")
	if err != nil {
		return Result{}, err
	}
	defer unix.Close(target)
	if err := c.folder(top, target); err != nil {
		return Result{}, err
	}
	if j.Index != 0 {
		err = c.index.write(j.Index)
	}
	c.Unflushed = c.written > fewFiles
	return c.Result, err
}

func (c *copier) folder(from *folder, to int) error {
	entries, err := from.entries()
	if err != nil {
		return err
	}
	for _, e := range entries {
		if c.only != nil && !c.only[e.path] {
			continue
		}
		c.Bytes += e.cost()
		switch {
		case e.isDir():
			err = c.subfolder(from, e, to)
		case c.linkToOtherName(e, to):
			c.Bytes, c.HasLinks = c.Bytes-e.cost(), true
		case c.limit > 0 && c.Bytes > c.limit:
			err = fmt.Errorf("the files take more than %d bytes: %w", c.limit, unix.EFBIG)
		case e.kind() == unix.S_IFREG:
			err = c.file(e, to)
		default:
			err = c.special(e, to)
		}
		if err != nil && !vanished(err) {
			return err
		}
	}
	return nil
}

func (c *copier) subfolder(parent *folder, e *entry, to int) error {
	from, err := parent.enter(e)
	if err != nil {
		return err
	}
	defer from.close()
	if err := unix.Mkdirat(to, e.name, 0o700); err != nil {
		return e.fail("copy", err)
	}
	made, err := openDir(to, e.name)
	if err != nil {
		return e.fail("copy", err)
	}
	defer unix.Close(made)
	if from.opaque && c.Kind != Relink {
		if err := MarkOpaque(made); err != nil {
			return e.fail("copy", err)
		}
	}
	if err := c.folder(from, made); err != nil {
		return err
	}
	var attributes xattrs // set after the entries, which would otherwise inherit the folder's ACL
	if len(from.parts) > 0 {
		if attributes, err = readXattrs(from.parts[0]); err != nil {
			return e.fail("copy", err)
		}
	}
	return e.fail("copy", c.finish(to, *e, made, attributes))
}

// special copies a symlink, a FIFO or a whiteout, and leaves out sockets and devices.
func (w *writer) special(e *entry, to int) error {
	var err error
	switch {
	case e.kind() == unix.S_IFLNK:
		var target string
		if target, err = e.readLink(); err != nil {
			return err
		}
		err = unix.Symlinkat(target, to, e.name)
	case e.deleted():
		err = makeWhiteout(to, e.name)
	case e.kind() == unix.S_IFIFO:
		err = makeNode(to, e.name, e.kind()|e.perm())
	default:
		return nil
	}
	if err == nil && !e.deleted() {
		err = w.finish(to, *e, -1, nil)
	}
	return e.fail("copy", err)
}

// linkToOtherName links an entry to its copy, if it was already copied under another name.
func (c *copier) linkToOtherName(e *entry, to int) bool {
	// An overlay's whiteouts are all hard links to one inode.
	if e.stat.Nlink < 2 || e.deleted() {
		return false
	}
	if first, ok := c.seen[e.identity()]; ok && linkFrom(c.Target, first, to, e.name) {
		return true
	}
	c.seen[e.identity()] = e.path
	return false
}

// file hard-links an unchanged file to its earlier copy, and copies any other.
func (c *copier) file(e *entry, to int) error {
	if c.Kind == Merge && unix.Linkat(e.in[0], e.name, to, e.name, 0) == nil {
		return nil
	}
	if old := c.before[e.version()]; old.Settled && linkFrom(c.Other.Layers[0], old.Path, to, e.name) {
		c.index[e.version()] = capturedFile{e.path, true}
		return nil
	}
	from, err := e.openFile()
	if err != nil {
		return err
	}
	defer from.Close()
	settled := c.Index != 0 && c.settled(e, from)
	if old, ok := c.before[e.version()]; !ok || !c.matchesCopy(e, from, old.Path) || !linkFrom(c.Other.Layers[0], old.Path, to, e.name) {
		if err := c.copyFile(e, from, to); err != nil {
			return err
		}
	}
	c.index[e.version()] = capturedFile{e.path, settled}
	return nil
}

// matchesCopy reports whether the previous capture's file at a path is identical to what a new copy would be.
func (c *copier) matchesCopy(e *entry, f *os.File, name string) bool {
	old := &entry{name: path.Join(".", name), path: name, in: []int{int(c.Other.Layers[0])}}
	copied, err := old.openFile()
	if err != nil {
		return false
	}
	defer copied.Close()
	was, errWas := readXattrs(int(copied.Fd()))
	is, errIs := readXattrs(int(f.Fd()))
	if errWas != nil || errIs != nil || !maps.Equal(was, is) || old.stat.Mode != e.stat.Mode || !c.OneUser && old.owner() != e.owner() ||
		old.stat.Mtim != e.stat.Mtim || old.stat.Size != e.stat.Size {
		return false
	}
	same, err := sameBytes(copied, f, e.stat.Size)
	return same && err == nil
}

// linkFrom links a file of a layer that a capture has made, in which no folder
// on the way to it can be a symlink.
func linkFrom(layer FD, from string, to int, name string) bool {
	return unix.Linkat(int(layer), path.Join(".", from), to, name, 0) == nil
}

// copyFile copies an open file into a folder, and syncs it if it is among the job's first few.
func (w *writer) copyFile(e *entry, from *os.File, to int) error {
	attributes, err := readXattrs(int(from.Fd()))
	if err != nil {
		return e.fail("copy", err)
	}
	fd, err := unix.Openat(to, e.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return e.fail("copy", err)
	}
	made := os.NewFile(uintptr(fd), e.path)
	if err = CopyData(made, from, e.stat.Size); err == nil {
		err = e.fail("copy", w.finish(to, *e, fd, attributes))
	}
	if w.written++; err == nil && w.written <= fewFiles {
		err = made.Sync()
	}
	w.Copied += e.cost()
	return errors.Join(err, made.Close())
}
