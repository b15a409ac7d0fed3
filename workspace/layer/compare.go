package layer

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"
)

// Change is one difference between two views.
type Change struct {
	Path string `json:"path"`
	// Kind is "added", "modified" or "deleted". What was in a deleted folder is not listed.
	Kind string `json:"kind"`
	// Type is "file", "directory", "symlink" or "other".
	Type string `json:"type"`
	Size int64  `json:"size"`
}

var errEnough = errors.New("enough")

type comparer struct {
	*Job
	Result
	captured index
}

func (j *Job) compare() (Result, error) {
	before, err := j.Other.over(j.Below).open()
	if err != nil {
		return Result{}, err
	}
	defer before.close()
	after, err := j.Source.over(j.Below).open()
	if err != nil {
		return Result{}, err
	}
	defer after.close()
	c := &comparer{Job: j, captured: readIndex(j.OtherIndex)}
	if err = c.folders(before, after); errors.Is(err, errEnough) {
		c.Truncated, err = true, nil
	}
	return c.Result, err
}

func (c *comparer) note(kind string, e *entry) error {
	// A folder on the way to one of these is none of the sandbox's doing.
	leadsTo := func(point string) bool { return strings.HasPrefix(point+"/", e.path+"/") }
	if e.isDir() && (slices.ContainsFunc(c.Source.Skip, leadsTo) || slices.ContainsFunc(c.Given, leadsTo)) {
		return nil
	} else if int64(len(c.Changes)) == c.Limit {
		return errEnough
	}
	change := Change{Path: e.path, Kind: kind, Type: "other"}
	switch e.kind() {
	case unix.S_IFREG:
		change.Type, change.Size = "file", e.stat.Size
	case unix.S_IFDIR:
		change.Type = "directory"
	case unix.S_IFLNK:
		change.Type = "symlink"
	}
	c.Changes = append(c.Changes, change)
	return nil
}

// kept lists the entries that a snapshot keeps.
func (f *folder) kept() ([]*entry, error) {
	entries, err := f.entries()
	return slices.DeleteFunc(entries, func(e *entry) bool { return e.deleted() || e.kind() == unix.S_IFSOCK }), err
}

func sameInode(a, b int) bool {
	var x, y unix.Stat_t
	return unix.Fstat(a, &x) == nil && unix.Fstat(b, &y) == nil && x.Dev == y.Dev && x.Ino == y.Ino
}

func (c *comparer) folders(before, after *folder) error {
	if slices.EqualFunc(before.parts, after.parts, sameInode) {
		return nil
	}
	was, err := before.kept()
	if err != nil {
		return err
	}
	is, err := after.kept()
	for err == nil && len(was)+len(is) > 0 {
		switch {
		case len(is) == 0 || len(was) > 0 && was[0].name < is[0].name:
			err, was = c.note("deleted", was[0]), was[1:]
		case len(was) == 0 || is[0].name < was[0].name:
			err, is = c.entry(before, after, nil, is[0]), is[1:]
		default:
			err, was, is = c.entry(before, after, was[0], is[0]), was[1:], is[1:]
		}
	}
	return err
}

// entry compares what is there now with what was, which may be nil.
func (c *comparer) entry(before, after *folder, was, is *entry) (err error) {
	if was == nil {
		err = c.note("added", is)
	} else if same, failed := c.sameContent(was, is); failed != nil && !vanished(failed) {
		return failed
	} else if !same {
		err = c.note("modified", is)
	}
	if err != nil || !is.isDir() {
		return err
	}
	old := &folder{view: before.view}
	if was != nil && was.isDir() {
		if old, err = before.enter(was); err != nil {
			return err
		}
		defer old.close()
	}
	sub, err := after.enter(is)
	if err != nil {
		return err
	}
	defer sub.close()
	return c.folders(old, sub)
}

// sameContent compares types, modes, owners and bytes, but not times.
func (c *comparer) sameContent(a, b *entry) (bool, error) {
	switch {
	case a.stat.Mode != b.stat.Mode, !c.OneUser && a.owner() != b.owner():
		return false, nil
	case a.stat.Dev == b.stat.Dev && a.stat.Ino == b.stat.Ino:
		return true, nil
	case c.captured[b.version()] == capturedFile{Path: b.path, Settled: true}:
		return true, nil
	case a.kind() == unix.S_IFLNK:
		x, errX := a.readLink()
		y, errY := b.readLink()
		return x == y, errors.Join(errX, errY)
	case a.kind() != unix.S_IFREG:
		return true, nil
	case a.stat.Size != b.stat.Size:
		return false, nil
	}
	x, err := a.openFile()
	if err != nil {
		return false, err
	}
	defer x.Close()
	y, err := b.openFile()
	if err != nil {
		return false, err
	}
	defer y.Close()
	return sameBytes(x, y, a.stat.Size)
}

// sameBytes compares two files of the same size. It does not read the holes that both have.
func sameBytes(x, y *os.File, size int64) (bool, error) {
	bufX, bufY := make([]byte, min(size, 256<<10)), make([]byte, min(size, 256<<10))
	for _, f := range []*os.File{x, y} {
		for data, err := range extents(f, size) {
			if err != nil {
				return false, err
			}
			for at := data.start; at < data.end; at += int64(len(bufX)) {
				length := min(data.end-at, int64(len(bufX)))
				_, errX := x.ReadAt(bufX[:length], at)
				_, errY := y.ReadAt(bufY[:length], at)
				if err := errors.Join(errX, errY); errors.Is(err, io.EOF) { // one was just truncated
					return false, nil
				} else if err != nil || !bytes.Equal(bufX[:length], bufY[:length]) {
					return false, err
				}
			}
			if data == (extent{0, size}) {
				return true, nil
			}
		}
	}
	return true, nil
}
