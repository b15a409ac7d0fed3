package pid1

import (
	"errors"
	"maps"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// CgroupFolder is where programs look for their limits.
const CgroupFolder = "/sys/fs/cgroup"

// LimitFiles is the content of a sandbox's [CgroupFolder], which is a read-only folder in memory.
//
// A program finds its limits by joining a mount point from /proc/self/mountinfo and a path
// from /proc/self/cgroup. So the host's cgroup mounts stay listed, but covered by this folder,
// and every name in those paths is a symlink to the folder itself.
type LimitFiles struct {
	// Files has the text of each file, by name.
	Files map[string]string
	// Aliases are the names of the symlinks.
	Aliases []string
	// MovesTo, if set, says that a real cgroup will be mounted over the folder, which then moves to the group's child of this name.
	MovesTo string `json:",omitempty"`
}

// hostCgroups returns the host's cgroup mounts, read-only, or -1 if it has none.
func hostCgroups() int {
	tree, err := unix.OpenTree(unix.AT_FDCWD, CgroupFolder, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_RECURSIVE)
	if err != nil {
		return -1
	}
	if unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: inert | unix.MOUNT_ATTR_RDONLY}) != nil {
		wire.Close(tree)
		return -1
	}
	return tree
}

// showLimits makes the [CgroupFolder] over the tree from [hostCgroups], and closes that tree.
func (r *root) showLimits(limits LimitFiles, host int) error {
	if host >= 0 {
		defer wire.Close(host)
		if _, err := r.attach(CgroupFolder, host); err != nil {
			return err
		}
	}
	err := r.addFolder(CgroupFolder)
	if err != nil {
		return err
	}
	folder := r.handles[CgroupFolder]
	r.limitsMoveTo = limits.MovesTo
	for name, text := range limits.Files {
		err = errors.Join(err, writeNew(folder, name, text, 0o444))
	}
	for _, name := range limits.Aliases {
		_ = unix.Symlinkat(".", folder, name) // a name may come twice
	}
	return err
}

// attachCgroup mounts a real cgroup over the [LimitFiles], and those on the group's child.
func (r *root) attachCgroup(tree int) error {
	files, err := unix.OpenTree(unix.AT_FDCWD, CgroupFolder, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	defer wire.Close(files)
	if _, err := r.attach(CgroupFolder, tree); err != nil {
		return err
	}
	if _, err = r.attach(CgroupFolder+"/"+r.limitsMoveTo, files); err != nil {
		return errors.Join(err, unix.Unmount(CgroupFolder, unix.MNT_DETACH)) // a process could enter an uncovered child
	}
	return nil
}

// aliasGroup makes the limits visible to the processes of a new version 2 group, which is in the folder groups.
func (r *root) aliasGroup(groups int, name string) {
	// The aliases of removed groups are cleared away after this many new ones.
	const sweepEvery = 256
	folder := r.handles[CgroupFolder]
	if r.groupAliases[name] || unix.Symlinkat(CgroupFolder, folder, name) != nil { // a process can run without it
		return
	}
	r.groupAliases[name] = true
	if r.aliasesMade++; r.aliasesMade%sweepEvery == 0 {
		maps.DeleteFunc(r.groupAliases, func(name string, _ bool) bool {
			return errors.Is(unix.Fstatat(groups, name, new(unix.Stat_t), 0), unix.ENOENT) && unix.Unlinkat(folder, name, 0) == nil
		})
	}
}
