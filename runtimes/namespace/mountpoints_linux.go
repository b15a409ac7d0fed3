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
