package layer

import "golang.org/x/sys/unix"

// DeletedTarget is that of a symlink which marks a deletion where a device cannot be made, as on macOS.
const DeletedTarget = "\x01deleted from the layers below"

// MarkDeleted makes an entry that hides what the layers below have by its name.
func MarkDeleted(dir int, name string) error {
	if markWithDevice(dir, name) {
		return nil
	}
	return unix.Symlinkat(DeletedTarget, dir, name)
}

// makeWhiteout makes an overlay's mark of deletion in a layer that may later lie over other layers than now. If
// none of those has the folder, an overlay would list the mark, unless the folder says that it was once copied up.
func makeWhiteout(dir int, name string) error {
	_ = unix.Fsetxattr(dir, originAttribute, nil, 0) // a filesystem without attributes carries no overlay
	return makeNode(dir, name, unix.S_IFCHR)
}

// IsDeleted reports whether an entry is a mark of deletion.
func IsDeleted(dir int, name string, stat *unix.Stat_t) bool {
	if stat.Mode&unix.S_IFMT == unix.S_IFLNK && stat.Size == int64(len(DeletedTarget)) {
		var target [len(DeletedTarget)]byte
		_, err := unix.Readlinkat(dir, name, target[:])
		return err == nil && string(target[:]) == DeletedTarget
	}
	return stat.Mode&unix.S_IFMT == unix.S_IFCHR && stat.Rdev == 0
}

// MarkOpaque keeps the layers below from showing through a folder.
func MarkOpaque(dir int) error { return unix.Fsetxattr(dir, opaqueAttribute, []byte("y"), 0) }

// IsOpaque reports whether a folder has that mark.
func IsOpaque(dir int) bool {
	var value [1]byte
	n, err := unix.Fgetxattr(dir, opaqueAttribute, value[:])
	return err == nil && n == 1 && value[0] == 'y'
}

// Give makes a user, and the group of that number, the owner of all in a layer.
func Give(top FD, id int) error {
	view := View{Layers: []FD{top}}
	return view.walk(func(e *entry, _ *folder) error {
		if int(e.stat.Uid) == id {
			return nil
		}
		return e.fail("chown", unix.Fchownat(e.in[0], e.name, id, id, unix.AT_SYMLINK_NOFOLLOW))
	})
}
