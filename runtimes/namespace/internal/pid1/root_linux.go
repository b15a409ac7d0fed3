package pid1

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
	"github.com/sandhost/sandhost/workspace/layer/placeholder"
)

const (
	// stage is a folder that every host has. It is covered only in this namespace.
	stage = "/tmp"
	inert = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
	// TTYGroup owns the terminals on every common system.
	TTYGroup = 5
	// editableFolder holds the files that root may edit, such as /etc/hosts. It is a filesystem
	// of its own, so that filling them leaves room for the files that the init makes later.
	editableFolder = "/sys/.editable"
)

// buildRoot makes the sandbox's files its root, and leaves the host's behind.
// What it sees of the host is added later, from trees that the server opens.
func buildRoot(setup Setup, trees []int, isCell bool) (*root, error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, fmt.Errorf("making mounts private: %w", err)
	}
	groups, err := mappedGroups()
	if err != nil {
		return nil, err
	}
	system, err := systemTrees(setup, groups)
	if err != nil {
		return nil, err
	}
	if err = limitNamespace(system[0].tree, setup, isCell); err == nil && setup.Port != 0 {
		err = openNetwork(system[0].tree, groups)
	}
	if err != nil {
		return nil, err
	}
	cgroups := hostCgroups()
	if err := stageFiles(trees, setup.hasImage()); err != nil {
		return nil, err
	}
	if err := errors.Join(unix.Chdir("merged"), unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/")); err != nil {
		return nil, fmt.Errorf("changing the root: %w", err)
	}
	r := &root{handles: map[string]int{}, mirrored: map[string]int{}, groupAliases: map[string]bool{}}
	if err := errors.Join(r.noteOwn(unix.AT_FDCWD), r.mountSystem(system, setup.hasImage())); err != nil {
		return nil, err
	}
	if err := r.showLimits(setup.Limits, cgroups); err != nil {
		return nil, fmt.Errorf("mounting %s: %w", CgroupFolder, err)
	}
	for _, folder := range setup.Private {
		pinned, err := r.reach(folder, goal{kind: unix.S_IFDIR, pin: true, lasting: true})
		if err != nil {
			return nil, fmt.Errorf("opening the sandbox's %s: %w", folder, err)
		}
		wire.Close(pinned.fd)
	}
	if setup.hasImage() && unix.Mkdir("/tmp", placeholder.TempMode) == nil { // most images have their own
		err = errors.Join(unix.Chmod("/tmp", placeholder.TempMode), markPlaceholder(unix.AT_FDCWD, "/tmp"))
	}
	return r, err
}

func (s Setup) hasImage() bool { return s.Image != nil }

// mountSystem attaches the trees from [systemTrees], and closes them.
func (r *root) mountSystem(system []placed, image bool) (err error) {
	for _, p := range system {
		r.followsOwn = image && p.path == scratch // the others go exactly where they belong
		if _, err := r.attach(p.path, p.tree); err != nil {
			return fmt.Errorf("mounting %s: %w", p.path, err)
		}
		if p.writable {
			err = errors.Join(err, r.noteOwn(p.tree))
		}
		wire.Close(p.tree)
	}
	r.followsOwn = image
	for name, target := range map[string]string{
		"fd": "/proc/self/fd", "stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2", "ptmx": "pts/ptmx",
	} {
		err = errors.Join(err, os.Symlink(target, "/dev/"+name))
	}
	if image {
		err = errors.Join(err, protectSysctls(), r.sealDrafts(editableFolder, &r.editableDrafts))
	} else {
		err = errors.Join(err, r.seal("/dev"))
	}
	return errors.Join(err, r.sealDrafts("/sys", &r.drafts))
}

// protectSysctls makes /proc/sys read-only. Root needs no capability to raise the limits of
// System V IPC and of message queues there, and only a cgroup would count that memory.
func protectSysctls() error {
	tree, err := unix.OpenTree(unix.AT_FDCWD, "/proc/sys", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err == nil {
		defer wire.Close(tree)
		err = errors.Join(makeReadOnly(tree), unix.MoveMount(tree, "", unix.AT_FDCWD, "/proc/sys", unix.MOVE_MOUNT_F_EMPTY_PATH))
	}
	if err != nil {
		return fmt.Errorf("making /proc/sys read-only: %w", err)
	}
	return nil
}

// sealDrafts makes the mount at name read-only, and opens it as a folder for drafts.
func (r *root) sealDrafts(name string, drafts *draftFolder) (err error) {
	if err := r.seal(name); err != nil {
		return err
	}
	// These are kept apart from the handles, as the operator may mount something over /sys.
	if drafts.handle, err = unix.FcntlInt(uintptr(r.handles[name]), unix.F_DUPFD_CLOEXEC, 0); err == nil {
		drafts.view, err = openPath(unix.AT_FDCWD, name, 0, 0)
	}
	return err
}

// placed is a mount that is not attached yet, and where it goes.
type placed struct {
	path string
	tree int
	// writable says that the sandbox can make files in it.
	writable bool
}

// systemTrees returns /proc first. It needs the host's mounts: Linux gives a new
// /proc only to those who see a whole one.
func systemTrees(setup Setup, groups []idRange) (trees []placed, err error) {
	// Empty files take memory too, so there may be one for each page.
	bounded := func(mode string, bytes int64) []string {
		return []string{mode, "size=" + strconv.FormatInt(bytes, 10), "nr_inodes=" + strconv.FormatInt(max(bytes>>12, 1024), 10)}
	}
	run, runMode, terminals := "/run", "mode=755", []string{"ptmxmode=666", "mode=620", "max=512"}
	if setup.hasImage() {
		run, runMode = scratch, "mode=1777" // packages keep folders in /run, so the rest of it is the image's
	}
	if slices.ContainsFunc(groups, func(r idRange) bool { return r.inside <= TTYGroup && TTYGroup < r.inside+r.count }) {
		terminals = append(terminals, "gid="+strconv.Itoa(TTYGroup))
	}
	for _, m := range []struct {
		path, kind string
		attributes int
		options    []string
		writable   bool
	}{
		{"/proc", "proc", inert | unix.MOUNT_ATTR_NOEXEC, nil, false},
		{"/sys", "tmpfs", inert, []string{"mode=755", "size=16m"}, false},
		{"/dev", "tmpfs", inert, bounded("mode=755", 1<<20), setup.hasImage()},
		{"/dev/shm", "tmpfs", inert, bounded("mode=1777", setup.SharedSize), true},
		{"/dev/pts", "devpts", unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NOEXEC, terminals, false},
		{run, "tmpfs", inert, bounded(runMode, setup.RunSize), true},
	} {
		tree, err := newFilesystem(m.kind, m.attributes, m.options...)
		if err != nil {
			return nil, fmt.Errorf("mounting %s: %w", m.path, err)
		}
		trees = append(trees, placed{m.path, tree, m.writable})
	}
	if setup.hasImage() {
		tree, err := newFilesystem("tmpfs", inert, "mode=755", "size=8m")
		if err != nil {
			return nil, fmt.Errorf("mounting %s: %w", editableFolder, err)
		}
		trees = append(trees, placed{path: editableFolder, tree: tree})
	}
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		tree, err := unix.OpenTree(unix.AT_FDCWD, "/dev/"+name, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
		if err == nil {
			err = makeReadOnly(tree)
		}
		if err != nil {
			return nil, fmt.Errorf("mounting /dev/%s: %w", name, err)
		}
		trees = append(trees, placed{path: "/dev/" + name, tree: tree})
	}
	return trees, nil
}

func newFilesystem(kind string, attributes int, options ...string) (int, error) {
	context, err := unix.Fsopen(kind, unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, err
	}
	defer wire.Close(context)
	for _, option := range append(options, "source="+kind) {
		name, value, _ := strings.Cut(option, "=")
		err = errors.Join(err, unix.FsconfigSetString(context, name, value))
	}
	if err = errors.Join(err, unix.FsconfigCreate(context)); err != nil {
		return 0, err
	}
	return unix.Fsmount(context, unix.FSMOUNT_CLOEXEC, attributes)
}

func makeReadOnly(mount int) error {
	return unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY})
}
