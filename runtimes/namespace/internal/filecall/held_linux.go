package filecall

import (
	"errors"
	"io"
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
	// Size is the length of a [Deleted] file, holes included.
	Size int64 `json:",omitempty"`
	// Rest says that Bytes is the sum for the files of this kind that did not fit in the list. There is no Inode.
	Rest bool `json:",omitempty"`
}

// maxHeld bounds the list for one process, which the init builds outside the sandbox's memory limit.
const maxHeld = 1 << 16

// listHeld reads a process's folder of descriptors, and lists each file that identify accepts once.
// Those past the limit are only added up. A descriptor that is closed meanwhile is left out.
func listHeld(dir string, identify func(link string) (Held, bool), limit int) (list []Held, err error) {
	f, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	listed, rest := map[Held]bool{}, map[HeldKind]int64{}
	for err == nil {
		var names []string
		names, err = f.Readdirnames(1024)
		for _, fd := range names {
			held, ok := identify(dir + "/" + fd)
			key := Held{Kind: held.Kind, Inode: held.Inode}
			switch {
			case !ok || listed[key]:
			case len(list) < limit:
				listed[key], list = true, append(list, held)
			case held.Bytes > 0:
				rest[held.Kind] += held.Bytes
			}
		}
	}
	for kind, bytes := range rest {
		list = append(list, Held{Kind: kind, Bytes: bytes, Rest: true})
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return list, err
}

// socketAt describes a descriptor's link in /proc, if it leads to a socket.
func socketAt(link string) (Held, bool) {
	target, _ := os.Readlink(link) // it may have been closed
	number, ok := strings.CutPrefix(target, "socket:[")
	if !ok {
		return Held{}, false
	}
	inode, _ := strconv.ParseUint(strings.TrimSuffix(number, "]"), 10, 64) // the kernel wrote it
	return Held{Kind: Socket, Inode: inode}, true
}

// namelessFileAt describes a descriptor's link in /proc, if it leads to a memfd file or a deleted file on disk.
func namelessFileAt(link string) (Held, bool) {
	target, err := os.Readlink(link)
	if !strings.HasSuffix(target, " (deleted)") && !errors.Is(err, unix.ENAMETOOLONG) {
		return Held{}, false
	}
	var info unix.Stat_t
	var on unix.Statfs_t
	if unix.Stat(link, &info) != nil || info.Mode&unix.S_IFMT != unix.S_IFREG || info.Nlink > 0 || unix.Statfs(link, &on) != nil {
		return Held{}, false
	}
	if on.Type != unix.TMPFS_MAGIC && on.Type != unix.HUGETLBFS_MAGIC {
		return Held{Kind: Deleted, Inode: info.Ino, Bytes: info.Blocks * 512, Size: info.Size}, true
	}
	return Held{Kind: Memfd, Inode: info.Ino, Bytes: info.Blocks * 512}, strings.HasPrefix(target, "/memfd:")
}
