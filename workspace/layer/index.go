package layer

import (
	"bufio"
	"encoding/gob"
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// indexFormat is the version of an index file. Format 1 was a bare map, and could
// list a copy as current though it was made in the middle of a write.
const indexFormat = 2

// clockTick is longer than the resolution of file timestamps.
const clockTick = 20 * time.Millisecond

// version identifies the content of a file, whatever it is called by now.
type version struct {
	Device, Inode uint64
	Size, Changed int64
}

func (e *entry) version() version {
	return version{e.identity()[0], e.stat.Ino, e.stat.Size, e.stat.Ctim.Nano()}
}

// capturedFile is where a capture has put a file.
type capturedFile struct {
	Path string
	// Settled says that any change after the capture gives the file a new version.
	// Without it, the bytes must be compared to know whether the copy is current.
	Settled bool
}

// index lists the files of a capture. It only saves work, so one that cannot be
// read, or has another format, is ignored.
type index map[version]capturedFile

type indexFile struct {
	Format int
	Files  index
}

func readIndex(from FD) index {
	var read indexFile
	if from == 0 || from.use(func(f *os.File) error { return gob.NewDecoder(f).Decode(&read) }) != nil || read.Format != indexFormat {
		return nil
	}
	return read.Files
}

func (files index) write(to FD) error {
	return to.use(func(f *os.File) error {
		w := bufio.NewWriter(f)
		return errors.Join(gob.NewEncoder(w).Encode(indexFile{indexFormat, files}), w.Flush())
	})
}

// settled reports whether any change from now on will give an open file another
// version. A change time does not show a write within the same tick of the clock,
// the rest of a write that has begun, or a store to a mapped page that is dirty.
// The last two need the file to be open for writing.
func (c *copier) settled(e *entry, f *os.File) bool {
	fd, v := int(f.Fd()), e.version()
	if !stampsEveryWrite(fd) {
		return false
	}
	tickEnd := v.Changed
	if e.stat.Ctim.Nsec == 0 { // the filesystem may keep only seconds
		tickEnd += int64(time.Second)
	}
	if fileClock() <= tickEnd && !c.waited {
		c.waited = true
		time.Sleep(clockTick)
	}
	// The order matters: a write that begins after the clock is read gets a later time.
	return fileClock() > tickEnd && hasNoWriter(fd) && unix.Fstat(fd, &e.stat) == nil && e.version() == v
}
