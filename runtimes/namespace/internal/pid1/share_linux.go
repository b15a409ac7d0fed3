package pid1

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// share makes the sandbox's mounts pass on what is mounted later, and returns a copy of them that only receives.
func (r *root) share() (int, error) {
	r.shared = true
	// New files are drafted in /sys.
	if err := errors.Join(unix.Mount("", "/", "", unix.MS_REC|unix.MS_SHARED, ""), unix.Mount("", "/sys", "", unix.MS_REC|unix.MS_PRIVATE, "")); err != nil {
		return 0, err
	}
	tree, err := unix.OpenTree(unix.AT_FDCWD, "/", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return 0, err
	}
	if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Propagation: unix.MS_SLAVE}); err != nil {
		wire.Close(tree)
		return 0, err
	}
	return tree, nil
}

// attachSealed is for shared mounts, whose copies would miss a change to read-only after the mount.
func (r *root) attachSealed(name string, tree int) error {
	const draft = ".folder"
	if err := unix.Mkdirat(r.drafts.handle, draft, 0o700); err != nil {
		return err
	}
	defer unix.Unlinkat(r.drafts.handle, draft, unix.AT_REMOVEDIR) //nolint:errcheck // the next draft would report it
	if err := unix.MoveMount(tree, "", r.drafts.view, draft, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return err
	}
	defer unix.Unmount(descriptorPath(tree), unix.MNT_DETACH) //nolint:errcheck // likewise
	var copies [2]int
	for i := range copies {
		var err error
		if copies[i], err = unix.OpenTree(tree, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH); err != nil {
			wire.Close(copies[:i]...)
			return err
		}
	}
	handle, sealed := copies[0], copies[1]
	defer wire.Close(sealed)
	err := makeReadOnly(sealed)
	if err == nil {
		name, err = r.attach(name, sealed)
	}
	if err != nil {
		wire.Close(handle)
		return err
	}
	keep(r.handles, name, handle)
	return nil
}
