// Package filecall describes a system call on a sandbox's files as data. The server makes
// the call itself for a sandbox with one user. For a sandbox with an image the init
// makes it, as only a process in the sandbox's namespace can have the rights of each user.
package filecall

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/workspace/xattr"
)

// Op is what a [Call] does.
type Op int

// Each op comes with open files. A name is looked up in the first.
const (
	// Open uses Flags, Mode and Resolve, and returns a file.
	Open Op = iota
	Readlink
	Mkdir
	// Symlink makes Name, which points to To.
	Symlink
	// Link and Rename look up To in the second file.
	Link
	Rename
	Remove
	RemoveAll
	// Describe is lstat for each of Names.
	Describe
	// Chmod, Chown and Chtimes change the file itself.
	Chmod
	Chown
	Chtimes
	// Connect connects the second file to the Unix socket that the first points to.
	Connect
	// Watch adds the first file to the inotify instance that is the second, for the events in Mode.
	Watch
	// ListHeld lists memfd files and deleted files, and ListSockets sockets. They come
	// with no file. Name is the folder of a process or thread in /proc.
	ListHeld
	ListSockets
	// ReadXattrs and ReplaceXattrs are for the file's extended attributes that start with Name.
	ReadXattrs
	ReplaceXattrs
)

// Call is one call. Names are bytes, since JSON would change those that are not UTF-8.
type Call struct {
	Op       Op
	Name, To []byte            `json:",omitempty"`
	Names    [][]byte          `json:",omitempty"`
	Flags    int               `json:",omitempty"`
	Mode     uint32            `json:",omitempty"`
	Resolve  uint64            `json:",omitempty"`
	UID, GID int               `json:",omitempty"`
	Times    []unix.Timespec   `json:",omitempty"`
	Xattrs   map[string]string `json:",omitempty"`
}

// Result is what a [Call] has found.
type Result struct {
	// File is what Open has opened.
	File   int    `json:"-"`
	Target []byte `json:",omitempty"`
	// Stats are beside the names. One that has been removed has nil.
	Stats  []*syscall.Stat_t `json:",omitempty"`
	Watch  int               `json:",omitempty"`
	Held   []Held            `json:",omitempty"`
	Xattrs map[string]string `json:",omitempty"`
}

// Do makes the call with the rights of the calling thread. Proc is the path of a /proc that shows the caller.
func (c *Call) Do(proc string, files []int) (r Result, err error) {
	name, to := string(c.Name), string(c.To)
	// Some calls take no descriptor, or none that only points to its file.
	path := func(i int) string { return proc + "/self/fd/" + strconv.Itoa(files[i]) }
	switch c.Op {
	case Open:
		r.File, err = open(files[0], name, &unix.OpenHow{Flags: uint64(c.Flags | unix.O_CLOEXEC), Mode: uint64(c.Mode), Resolve: c.Resolve | unix.RESOLVE_NO_MAGICLINKS})
	case Readlink:
		var target string
		target, err = os.Readlink(path(0) + "/" + name)
		r.Target = []byte(target)
	case Mkdir:
		err = unix.Mkdirat(files[0], name, c.Mode)
	case Symlink:
		err = unix.Symlinkat(to, files[0], name)
	case Link:
		err = unix.Linkat(files[0], name, files[1], to, 0)
	case Rename: // with one file, package os can tell that the two paths are the same
		err = errors.Unwrap(os.Rename(path(0)+"/"+name, path(len(files)-1)+"/"+to))
	case Remove:
		err = os.Remove(path(0) + "/" + name)
	case RemoveAll:
		err = os.RemoveAll(path(0) + "/" + name)
	case Describe:
		r.Stats, err = describe(path(0), c.Names)
	case Chmod:
		err = unix.Chmod(path(0), c.Mode)
	case Chown:
		err = unix.Fchownat(files[0], "", c.UID, c.GID, unix.AT_EMPTY_PATH)
	case Chtimes:
		err = unix.UtimesNano(path(0), c.Times)
	case Connect:
		err = unix.Connect(files[1], &unix.SockaddrUnix{Name: path(0)})
	case Watch:
		r.Watch, err = unix.InotifyAddWatch(files[1], path(0), c.Mode)
	case ListHeld:
		r.Held, err = listHeld(proc+"/"+name+"/fd", namelessFileAt, maxHeld)
	case ListSockets:
		r.Held, err = listHeld(proc+"/"+name+"/fd", socketAt, maxHeld)
	case ReadXattrs:
		r.Xattrs, err = xattr.Read(path(0), name)
	case ReplaceXattrs:
		err = xattr.Replace(path(0), name, c.Xattrs)
	default:
		err = fmt.Errorf("there is no file call %d", c.Op)
	}
	return r, err
}

func open(dir int, name string, how *unix.OpenHow) (int, error) {
	// Any rename or mount on the machine can make a lookup of ".." ask for another try.
	for range 1000 {
		if fd, err := unix.Openat2(dir, name, how); !errors.Is(err, unix.EAGAIN) && !errors.Is(err, unix.EINTR) {
			return fd, err
		}
	}
	return 0, unix.EAGAIN
}

func describe(dir string, names [][]byte) ([]*syscall.Stat_t, error) {
	stats := make([]*syscall.Stat_t, len(names))
	for i, name := range names {
		var stat syscall.Stat_t
		if err := syscall.Lstat(dir+"/"+string(name), &stat); err == nil {
			stats[i] = &stat
		} else if !errors.Is(err, unix.ENOENT) {
			return nil, err
		}
	}
	return stats, nil
}
