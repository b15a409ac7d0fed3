package pid1

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/gvisor/internal/guest"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
)

// findWriters looks for the processes that have a file open for writing. gVisor has no leases, and does not tell positions.
func findWriters(file wire.Stat) (found wire.Writing) {
	for _, pid := range guest.Processes() {
		dir := "/proc/" + strconv.Itoa(pid)
		for _, fd := range guest.ListFolder(dir + "/fd") {
			var held unix.Stat_t
			if unix.Stat(dir+"/fd/"+fd, &held) != nil || held.Ino != file.Inode || held.Dev != file.Device {
				continue
			}
			info, _ := os.ReadFile(dir + "/fdinfo/" + fd) // it may have just been closed
			_, text, _ := strings.Cut(string(info), "flags:")
			var flags int
			if _, err := fmt.Sscanf(text, "%o", &flags); err != nil || flags&unix.O_ACCMODE == unix.O_RDONLY {
				continue
			}
			found.Any = true
			// A shell points one descriptor at a log and back many times a second, so the flags may be another file's.
			if flags&unix.O_APPEND == 0 && keepsFlags(dir, fd, info, file) {
				found.Positioned = true
			}
		}
	}
	return found
}

// keepsFlags reports whether a descriptor has the same file and flags each time that it is looked at again.
func keepsFlags(process, fd string, info []byte, file wire.Stat) bool {
	const looks = 16
	_, flags, _ := bytes.Cut(info, []byte("flags:"))
	for range looks {
		var held unix.Stat_t
		again, _ := os.ReadFile(process + "/fdinfo/" + fd) // it may have just been closed
		if unix.Stat(process+"/fd/"+fd, &held) != nil || held.Ino != file.Inode || held.Dev != file.Device || !bytes.HasSuffix(again, flags) {
			return false
		}
	}
	return true
}
