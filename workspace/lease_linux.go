package workspace

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

func fcntlLease(fd, kind int) error {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, kind)
	return err
}

// currentPath returns where the kernel says that an open file is now, or "".
func currentPath(f File) (name string) {
	_ = withDescriptor(f, func(fd int) (err error) { // not every file has a descriptor
		name, err = os.Readlink("/proc/self/fd/" + strconv.Itoa(fd))
		return err
	})
	return name
}

// hasWriter reports whether a process has a file open for writing.
func hasWriter(file fs.FileInfo) bool {
	return findWriter(file, func(int64, int) bool { return true })
}

// hasWriterFrom reports whether a process has a file open for writing without
// O_APPEND, and its next write would land at or after offset.
func hasWriterFrom(file fs.FileInfo, offset int64) bool {
	return findWriter(file, func(position int64, flags int) bool {
		// An O_RDWR descriptor that is still at 0 is used with pwrite or mmap, as the edit's own is.
		unmoved := position == 0 && flags&unix.O_ACCMODE == unix.O_RDWR
		return flags&unix.O_APPEND == 0 && position >= offset && !unmoved
	})
}

// findWriter reports whether match accepts one of the descriptors that are open for
// writing to file. It sees only the processes that the server may inspect.
func findWriter(file fs.FileInfo, match func(position int64, flags int) bool) bool {
	processes, _ := os.ReadDir("/proc") // a partial list is still searched
	for _, process := range processes {
		if _, err := strconv.Atoi(process.Name()); err != nil {
			continue
		}
		dir := "/proc/" + process.Name()
		descriptors, _ := os.ReadDir(dir + "/fd") // it may have just ended
		for _, fd := range descriptors {
			if isWriter(dir, fd.Name(), file, match) {
				return true
			}
		}
	}
	return false
}

// isWriter reports whether one descriptor is open for writing to file, and match
// accepts it. It calls stat last, since stat can hang on a network mount.
func isWriter(process, fd string, file fs.FileInfo, match func(position int64, flags int) bool) bool {
	if target, _ := os.Readlink(process + "/fd/" + fd); !strings.HasPrefix(target, "/") { // most are pipes and sockets
		return false
	}
	var position int64
	var flags int
	text, _ := os.ReadFile(process + "/fdinfo/" + fd) // it may have just been closed
	_, err := fmt.Sscanf(string(text), "pos: %d\nflags: %o", &position, &flags)
	if err != nil || flags&unix.O_ACCMODE == unix.O_RDONLY || !match(position, flags) {
		return false
	}
	// A shell points one descriptor at a log and back many times a second. So this
	// pins the file that it now names, and checks that the text above was about that file.
	pinned, err := os.OpenFile(process+"/fd/"+fd, unix.O_PATH, 0)
	if err != nil {
		return false
	}
	defer pinned.Close()
	own, _ := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(int(pinned.Fd()))) // without it nothing matches
	info, err := pinned.Stat()
	return err == nil && SameFile(info, file) && bytes.Equal(fileIdentity.Find(own), fileIdentity.Find(text))
}

// fileIdentity matches the lines of fdinfo that name the file. Linux before 5.14 gives only the mount.
var fileIdentity = regexp.MustCompile(`mnt_id:.*(\nino:.*)?`)
