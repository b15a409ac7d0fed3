package filecall

import (
	"errors"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// HeldKind is what a [Held] is.
type HeldKind int

// The kinds of file that only a descriptor keeps.
const (
	Socket HeldKind = iota
	Memfd
	// Deleted is a file on disk that has no name any more.
	Deleted
)

// Held is a file with no name that a process has open.
type Held struct {
	Kind  HeldKind
	Inode uint64
	Bytes int64 `json:",omitempty"`
}

// listHeld reads a process's folder of descriptors. One that is closed meanwhile is left out.
func listHeld(dir string) (held []Held, err error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(-1)
	for _, fd := range names {
		name := dir + "/" + fd
		target, unread := os.Readlink(name)
		if number, ok := strings.CutPrefix(target, "socket:["); ok {
			inode, _ := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64) // the kernel wrote it
			held = append(held, Held{Kind: Socket, Inode: inode})
			continue
		} else if !strings.HasSuffix(target, " (deleted)") && !errors.Is(unread, unix.ENAMETOOLONG) {
			continue
		}
		var info unix.Stat_t
		var on unix.Statfs_t
		switch {
		case unix.Stat(name, &info) != nil || info.Mode&unix.S_IFMT != unix.S_IFREG || info.Nlink > 0 || unix.Statfs(name, &on) != nil:
		case on.Type != unix.TMPFS_MAGIC && on.Type != unix.HUGETLBFS_MAGIC:
			held = append(held, Held{Deleted, info.Ino, info.Blocks * 512})
		case strings.HasPrefix(target, "/memfd:"):
			held = append(held, Held{Memfd, info.Ino, info.Blocks * 512})
		}
	}
	return held, err
}
