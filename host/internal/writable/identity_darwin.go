package writable

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// identity returns a file's inode number and time of birth, which last through
// a rename and a reboot, or "" if the filesystem keeps no such time.
func identity(path string) string {
	var st unix.Stat_t
	if err := unix.Lstat(path, &st); err != nil || st.Btim.Sec <= 0 {
		return ""
	}
	return fmt.Sprintf("%d@%d.%09d", st.Ino, st.Btim.Sec, st.Btim.Nsec)
}
