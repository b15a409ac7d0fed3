package layer

import (
	"bufio"
	"encoding/gob"
	"errors"
	"io"
	"os"
	"path"
	"slices"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// clockTick is more than the step of the clock that stamps files. A file that
	// was changed within it could change again and keep its time.
	clockTick = 20 * time.Millisecond
	// fewFiles are flushed one by one. More are left to [Flush].
	fewFiles = 32
)

// version identifies the content of a file, whatever it is called by now.
type version struct {
	Inode   uint64
	Changed int64
}

// index says where a capture has put each file. It only saves work, so one that
// cannot be read is ignored.
type index map[version]string

func (j *Job) otherIndex() (read index) {
	if j.OtherIndex == 0 || j.OtherIndex.use(func(f *os.File) error { return gob.NewDecoder(f).Decode(&read) }) != nil {
		return nil
	}
	return read
}

func (e *entry) version() version { return version{e.stat.Ino, e.stat.Ctim.Nano()} }

type copier struct {
	*Job
	Result
	before, index index
	seen          map[[2]uint64]string // where each file with several names went
	written       int
	waited        bool
}

func (j *Job) copy() (Result, error) {
	c := &copier{Job: j, before: j.otherIndex(), index: index{}, seen: map[[2]uint64]string{}}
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
		err = j.Index.use(func(f *os.File) error {
			w := bufio.NewWriter(f)
			return errors.Join(gob.NewEncoder(w).Encode(c.index), w.Flush())
		})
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
		switch c.Bytes += e.cost(); e.kind() {
		case unix.S_IFDIR:
			err = c.subfolder(from, e, to)
		case unix.S_IFREG:
			err = c.file(e, to)
		case unix.S_IFLNK:
			var target string
			if target, err = e.readLink(); err == nil {
				err = e.fail("copy", unix.Symlinkat(target, to, e.name))
			}
		default:
			if e.deleted() || e.kind() == unix.S_IFIFO {
				err = e.fail("copy", makeNode(to, e.name, e.kind()|e.perm()))
			}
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
	if from.opaque {
		if err := MarkOpaque(made); err != nil {
			return e.fail("copy", err)
		}
	}
	if err := c.folder(from, made); err != nil {
		return err
	}
	return e.fail("copy", stamp(to, e))
}

func stamp(dir int, e *entry) error {
	return errors.Join(unix.Fchmodat(dir, e.name, e.perm(), 0), unix.UtimesNanoAt(dir, e.name, []unix.Timespec{e.stat.Mtim, e.stat.Mtim}, unix.AT_SYMLINK_NOFOLLOW))
}

// file links a file where that is possible, and else copies it.
func (c *copier) file(e *entry, to int) error {
	if c.Kind == Merge && unix.Linkat(e.in[0], e.name, to, e.name, 0) == nil {
		return nil
	}
	identity := [2]uint64{uint64(e.stat.Dev), e.stat.Ino} //nolint:unconvert // it is narrower on macOS
	if first, ok := c.seen[identity]; ok && linkFrom(c.Target, first, to, e.name) {
		c.Bytes -= e.cost()
		return nil
	} else if e.stat.Nlink > 1 {
		c.seen[identity] = e.path
	}
	v := e.version()
	stable := c.settled(v) && !slices.Contains(c.Mapped, e.path)
	if old, ok := c.before[v]; !ok || !stable || !linkFrom(c.Other.Layers[0], old, to, e.name) {
		if err := c.copyFile(e, to); err != nil {
			return err
		}
	}
	if stable {
		c.index[v] = e.path
	}
	return nil
}

// settled reports whether any later write will give the file another version.
func (c *copier) settled(v version) bool {
	old := func() bool { return time.Since(time.Unix(0, v.Changed)) >= clockTick }
	if !old() && !c.waited {
		c.waited = true
		time.Sleep(clockTick)
	}
	return old()
}

// linkFrom links a file of a layer that a capture has made, in which no folder
// on the way to it can be a symlink.
func linkFrom(layer FD, from string, to int, name string) bool {
	return unix.Linkat(int(layer), path.Join(".", from), to, name, 0) == nil
}

func (c *copier) copyFile(e *entry, to int) error {
	from, err := e.openFile()
	if err != nil {
		return err
	}
	defer from.Close()
	fd, err := unix.Openat(to, e.name, unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return e.fail("copy", err)
	}
	made := os.NewFile(uintptr(fd), e.path)
	err = copyData(made, from, e.stat.Size)
	if c.written++; err == nil && c.written <= fewFiles {
		err = made.Sync()
	}
	if err = errors.Join(err, made.Close()); err != nil {
		return err
	}
	c.Copied += e.cost()
	return e.fail("copy", stamp(to, e))
}

// copyData leaves holes as holes. The kernel shares the rest where the filesystem can.
func copyData(to, from *os.File, size int64) error {
	for offset := int64(0); offset < size; {
		start, err := from.Seek(offset, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		} else if err != nil {
			return err
		}
		if offset, err = from.Seek(start, unix.SEEK_HOLE); errors.Is(err, unix.ENXIO) {
			break
		} else if err != nil {
			return err
		}
		for _, f := range []*os.File{from, to} {
			if _, err := f.Seek(start, io.SeekStart); err != nil {
				return err
			}
		}
		if _, err := io.CopyN(to, from, min(offset, size)-start); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
	}
	return to.Truncate(size)
}
