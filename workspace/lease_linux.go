package workspace

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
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
	descriptors, _ := filepath.Glob("/proc/[0-9]*/fdinfo/*") // the pattern is valid
	for _, name := range descriptors {
		var position int64
		var flags int
		text, _ := os.ReadFile(name) // it may have just been closed
		if _, err := fmt.Sscanf(string(text), "pos: %d\nflags: %o", &position, &flags); err != nil {
			continue
		}
		if position <= offset || flags&unix.O_ACCMODE == unix.O_RDONLY || flags&unix.O_APPEND != 0 {
			continue
		}
		if info, err := os.Stat(strings.Replace(name, "/fdinfo/", "/fd/", 1)); err == nil && SameFile(info, file) {
			return true
		}
	}
	return false
}
