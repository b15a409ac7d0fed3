package layer

import (
	"slices"

	"golang.org/x/sys/unix"
)

func makeNode(dir int, name string, mode uint32) error { return unix.Mknodat(dir, name, mode, 0) }

func syncAll(dir int) error { return unix.Syncfs(dir) }

func markWithDevice(dir int, name string) bool { return makeNode(dir, name, unix.S_IFCHR) == nil }

const errNoXattr = unix.ENODATA

// stampsEveryWrite reports whether a file's filesystem is known to set the change time
// on every write, by this machine's clock. For a write through a mapping, tmpfs does not.
func stampsEveryWrite(fd int) bool {
	var on unix.Statfs_t
	known := []int64{unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC}
	return unix.Fstatfs(fd, &on) == nil && slices.Contains(known, on.Type)
}

// fileClock returns the earliest time that a file can be stamped with from now on, in nanoseconds.
func fileClock() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // on failure no file counts as settled
	return now.Nano()
}

// hasNoWriter reports whether it is certain that nothing has a file open or mapped
// for writing. Only then does Linux grant a read lease.
func hasNoWriter(fd int) bool {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	if err == nil {
		_, err = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK)
	}
	return err == nil
}
