package namespace

import (
	"golang.org/x/sys/unix"
)

// isMountPoint reports whether a name in an open folder is a mount point of the sandbox. Linux keeps the sandbox's
// processes from renaming or removing one, but would let the server, which is in another mount namespace.
func isMountPoint(dir int, name string) bool {
	var info unix.Statx_t
	return unix.Statx(dir, name, unix.AT_SYMLINK_NOFOLLOW, 0, &info) == nil && info.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// removing is [files.in] for a removal, which it refuses for a mount point.
func (f files) removing(name string, remove func(dir int, base string) error) error {
	return f.in("remove", name, func(dir int, base string) error {
		if isMountPoint(dir, base) {
			return unix.EBUSY
		}
		return remove(dir, base)
	})
}

// reopenRoot undoes a "chmod 0 /", after which no command could start, and a plain user's server could not read the store.
func (s *Sandbox) reopenRoot() {
	root, err := s.root.SyscallConn()
	if err != nil {
		return
	}
	_ = root.Control(func(fd uintptr) { // this fails once the sandbox is closed
		var info unix.Stat_t
		if unix.Fstat(int(fd), &info) == nil && info.Mode&0o500 != 0o500 {
			_ = unix.Chmod(byDescriptor(int(fd)), info.Mode&0o7777|0o755) // what follows reports a failure
		}
	})
}
