package pid1

import (
	"bytes"
	"io"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// notification is struct seccomp_notif: a system call that a thread of the sandbox waits in.
// Its methods look into that thread through proc, which is the open /proc.
type notification struct {
	id         uint64
	thread     uint32
	_          uint32
	call       uint32
	_          uint32
	_          uint64
	parameters [6]uint64
}

func (n *notification) procFile(name string) string { return strconv.Itoa(int(n.thread)) + "/" + name }

// openStart opens the folder from which the caller would look up a path, and
// returns how to look up the rest. An empty name stands for dir itself.
func (n *notification) openStart(proc int, dir int32, name string) (from int, rest string, resolve uint64, err error) {
	start := "fd/" + strconv.Itoa(int(dir))
	if rest, ok := strings.CutPrefix(name, "/proc/self/fd/"); ok { // the C library implements lchmod with such a path
		fd, below, _ := strings.Cut(rest, "/")
		start, name = "fd/"+fd, below
	} else if strings.HasPrefix(name, "/") {
		start, resolve = "root", unix.RESOLVE_IN_ROOT
	} else if dir == unix.AT_FDCWD {
		start = "cwd"
	}
	from, err = unix.Openat(proc, n.procFile(start), unix.O_PATH|unix.O_CLOEXEC, 0)
	return from, name, resolve, err
}

func (n *notification) readPath(proc int, address uint64) (string, error) {
	memory, err := unix.Openat(proc, n.procFile("mem"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return "", err
	}
	defer wire.Close(memory)
	buf := make([]byte, unix.PathMax)
	size, err := unix.Pread(memory, buf, int64(address))
	if err != nil {
		return "", err
	}
	name, _, ended := bytes.Cut(buf[:size], []byte{0})
	if !ended {
		return "", unix.ENAMETOOLONG
	}
	return string(name), nil
}

// impersonate gives the calling thread the caller's rights to files.
func (n *notification) impersonate(proc int, l listener, thread *actor) error {
	fd, err := unix.Openat(proc, n.procFile("status"), unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), "status")
	defer file.Close()
	status, err := io.ReadAll(file)
	if err != nil {
		return err
	}
	// If the caller still waits, its id has not passed to another thread.
	if !l.isWaiting(n.id) {
		return unix.ENOENT
	}
	numbers := func(name string, base int) (all []int) {
		_, rest, _ := strings.Cut(string(status), "\n"+name+":")
		line, _, _ := strings.Cut(rest, "\n")
		for field := range strings.FieldsSeq(line) {
			number, _ := strconv.ParseInt(field, base, 64) // the kernel wrote it
			all = append(all, int(number))
		}
		return all
	}
	const forFiles = 3 // after the real, effective and saved id
	uids, gids, caps := numbers("Uid", 10), numbers("Gid", 10), numbers("CapEff", 16)
	if len(uids) <= forFiles || len(gids) <= forFiles || len(caps) == 0 {
		return unix.EPERM
	}
	return thread.become(User{UID: uids[forFiles], GID: gids[forFiles], Groups: numbers("Groups", 10)}, uint64(caps[0]))
}
