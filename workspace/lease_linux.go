package workspace

import (
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// setLease needs the file's owner, or CAP_LEASE.
func setLease(f File, kind int) bool {
	return withDescriptor(f, func(fd int) error {
		_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, kind)
		return err
	}) == nil
}

// currentPath returns where the kernel says that an open file is now, or "".
func currentPath(f File) (name string) {
	_ = withDescriptor(f, func(fd int) (err error) { // not every file has one
		name, err = os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
		return err
	})
	return name
}

// hasWriterPast reports whether a process has a file open for writing, without
// O_APPEND, and at a position past offset. It sees the processes that it may inspect.
func hasWriterPast(file fs.FileInfo, offset int64) bool {
	processes, _ := os.ReadDir("/proc") // whatever was read is of use
	for _, process := range processes {
		if _, err := strconv.Atoi(process.Name()); err != nil {
			continue
		}
		dir := "/proc/" + process.Name()
		descriptors, _ := os.ReadDir(dir + "/fd") // it may have just ended
		for _, fd := range descriptors {
			if writesPast(dir, fd.Name(), file, offset) {
				return true
			}
		}
	}
	return false
}

// writesPast asks that of one descriptor. It looks at the file last, as that can hang on another's network mount.
func writesPast(process, fd string, file fs.FileInfo, offset int64) bool {
	if target, _ := os.Readlink(process + "/fd/" + fd); !strings.HasPrefix(target, "/") { // most are pipes and sockets
		return false
	}
	var position int64
	var flags int
	text, _ := os.ReadFile(process + "/fdinfo/" + fd) // it may have just been closed
	_, err := fmt.Sscanf(string(text), "pos: %d\nflags: %o", &position, &flags)
	if err != nil || position <= offset || flags&unix.O_ACCMODE == unix.O_RDONLY || flags&unix.O_APPEND != 0 {
		return false
	}
	info, err := os.Stat(process + "/fd/" + fd)
	return err == nil && SameFile(info, file)
}
