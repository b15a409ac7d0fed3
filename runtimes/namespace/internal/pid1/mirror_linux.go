package pid1

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// mirror makes or changes the mirror of the folder dir.
func (r *root) mirror(dir string, change *Mirror) error {
	if err := unix.Stat(dir, new(unix.Stat_t)); err != nil { // or it would be made
		return err
	}
	found, err := r.reach(dir, goal{kind: unix.S_IFDIR, pin: true})
	if err != nil {
		return err
	}
	if dir = found.path; change.New {
		keep(r.mirrored, dir, found.fd)
		if err := r.addFolder(dir); err != nil {
			return err
		}
	} else {
		wire.Close(found.fd)
	}
	original, ok := r.mirrored[dir]
	if !ok {
		return unix.ENOENT
	}
	// umount takes only a path, hence the chdir. The forking thread shares the working
	// directory, but it is blocked during this call, and sets the directory before each fork.
	if err := unix.Chdir(dir); err != nil {
		return err
	}
	handle := r.handles[dir]
	for _, name := range change.Remove {
		for unix.Unmount(name, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) == nil { //nolint:revive // mounts may be stacked
		}
		if errors.Is(unix.Unlinkat(handle, name, 0), unix.EISDIR) {
			_ = unix.Unlinkat(handle, name, unix.AT_REMOVEDIR) // it is empty, and shows nothing
		}
	}
	for _, name := range change.Add {
		if failed := mirrorEntry(original, handle, name); !errors.Is(failed, unix.ENOENT) { // the host has just removed it
			err = errors.Join(err, failed)
		}
	}
	return err
}

// mirrorEntry shows an entry of original in the working directory, of which handle is a writable view.
func mirrorEntry(original, handle int, name string) error {
	var target [unix.PathMax]byte
	if n, err := unix.Readlinkat(original, name, target[:]); err == nil {
		return unix.Symlinkat(string(target[:n]), handle, name)
	}
	tree, err := unix.OpenTree(original, name, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE|unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return err
	}
	defer wire.Close(tree)
	var info unix.Stat_t
	if err := unix.Fstat(tree, &info); err != nil {
		return err
	}
	if info.Mode&unix.S_IFMT == unix.S_IFDIR {
		err = unix.Mkdirat(handle, name, 0o755)
	} else {
		err = unix.Mknodat(handle, name, unix.S_IFREG|0o644, 0)
	}
	if err != nil && !errors.Is(err, unix.EEXIST) { // a covered copy of the mirror has kept the mount point
		return err
	}
	return unix.MoveMount(tree, "", unix.AT_FDCWD, name, unix.MOVE_MOUNT_F_EMPTY_PATH)
}
