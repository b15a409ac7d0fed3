package writable

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// identity returns a file's inode number and time of birth, which last through
// a rename and a reboot, or "" if the filesystem keeps no such time.
func identity(path string) string {
	var st unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_INO|unix.STATX_BTIME, &st)
	if err != nil || st.Mask&unix.STATX_BTIME == 0 || st.Btime.Sec == 0 {
		return ""
	}
	return fmt.Sprintf("%d@%d.%09d", st.Ino, st.Btime.Sec, st.Btime.Nsec)
}
