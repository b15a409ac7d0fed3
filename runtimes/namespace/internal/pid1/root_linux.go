package pid1

import (
	"errors"
	"fmt"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

const (
	// stage is a folder that every host has. It is covered only in this namespace.
	stage = "/tmp"
	inert = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV
)

// buildRoot makes the sandbox's own part of the filesystem, and leaves the
// host's behind. What it sees of the host is added later, from trees that the
// server opens.
func buildRoot(setup Setup, trees []int) (*root, error) {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return nil, fmt.Errorf("making mounts private: %w", err)
	}
	system, err := systemTrees(setup)
	if err != nil {
		return nil, err
	}
	if err := limitNamespace(system[0].tree, setup); err != nil {
		return nil, err
	}
	if err := stageFiles(trees, setup.Image != nil); err != nil {
		return nil, err
	}
	var own []placed
	for _, folder := range setup.Private {
		tree, err := privateTree(folder)
		if err != nil {
			return nil, fmt.Errorf("opening the sandbox's %s: %w", folder, err)
		}
		own = append(own, placed{folder, tree})
	}
	r := &root{handles: map[string]int{}, mirrored: map[string]int{}}
	top := "merged"
	if len(own) > 0 {
		top = "root"
		if err := errors.Join(os.Mkdir(top, 0o755), unix.Mount("tmpfs", top, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755,size=1m")); err != nil {
			return nil, fmt.Errorf("mounting the root: %w", err)
		}
	}
	if err := errors.Join(unix.Chdir(top), unix.PivotRoot(".", "."), unix.Unmount(".", unix.MNT_DETACH), unix.Chdir("/")); err != nil {
		return nil, fmt.Errorf("changing the root: %w", err)
	}
	if len(own) > 0 {
		if err := r.seal("/"); err != nil {
			return nil, err
		}
	}
	for _, p := range append(own, system...) {
		if err := r.attach(p.path, p.tree); err != nil {
			return nil, fmt.Errorf("mounting %s: %w", p.path, err)
		}
		wire.Close(p.tree)
	}
	for name, target := range map[string]string{
		"fd": "/proc/self/fd", "stdin": "/proc/self/fd/0", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2", "ptmx": "pts/ptmx",
	} {
		err = errors.Join(err, os.Symlink(target, "/dev/"+name))
	}
	return r, errors.Join(err, r.seal("/dev"))
}

// placed is a mount that is not attached yet, and where it goes.
type placed struct {
	path string
	tree int
}

// systemTrees returns /proc first. It needs the host's mounts: Linux gives a new
// /proc only to those who see a whole one.
func systemTrees(setup Setup) (trees []placed, err error) {
	// Empty files take memory too, so there may be one for each page.
	bounded := func(mode string, bytes int64) []string {
		return []string{mode, "size=" + strconv.FormatInt(bytes, 10), "nr_inodes=" + strconv.FormatInt(max(bytes>>12, 1024), 10)}
	}
	for _, m := range []struct {
		path, kind string
		attributes int
		options    []string
	}{
		{"/proc", "proc", inert | unix.MOUNT_ATTR_NOEXEC, nil},
		{"/run", "tmpfs", inert, bounded("mode=755", setup.RunSize)},
		{"/dev", "tmpfs", inert, []string{"mode=755", "size=1m"}},
		{"/dev/shm", "tmpfs", inert, bounded("mode=1777", setup.SharedSize)},
		{"/dev/pts", "devpts", unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NOEXEC, []string{"ptmxmode=666", "mode=620", "max=512"}},
	} {
		tree, err := newFilesystem(m.kind, m.attributes, m.options...)
		if err != nil {
			return nil, fmt.Errorf("mounting %s: %w", m.path, err)
		}
		trees = append(trees, placed{m.path, tree})
	}
	for _, name := range []string{"null", "zero", "full", "random", "urandom", "tty"} {
		tree, err := unix.OpenTree(unix.AT_FDCWD, "/dev/"+name, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
		if err == nil {
			err = restrict(tree, unix.MOUNT_ATTR_RDONLY)
		}
		if err != nil {
			return nil, fmt.Errorf("mounting /dev/%s: %w", name, err)
		}
		trees = append(trees, placed{"/dev/" + name, tree})
	}
	return trees, nil
}

// privateTree opens a folder of the sandbox's files. An archive may have put
// anything in its place, and the host's files are still in reach of a symlink.
func privateTree(folder string) (int, error) {
	at := "merged"
	for name := range strings.SplitSeq(folder[1:], "/") {
		at = path.Join(at, name)
		if info, err := os.Lstat(at); err == nil && info.IsDir() {
			continue
		} else if err == nil {
			_ = os.Rename(at, at+".moved") // the next step reports a failure
		}
		if err := os.Mkdir(at, 0o755); err != nil {
			return 0, err
		}
	}
	return unix.OpenTree(unix.AT_FDCWD, at, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW)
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

func restrict(mount int, attributes uint64) error {
	return unix.MountSetattr(mount, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_set: attributes})
}
