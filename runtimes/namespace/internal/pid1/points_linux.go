package pid1

import (
	"errors"
	"path"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
	"github.com/sandhost/sandhost/workspace/layer/placeholder"
)

// This file finds and makes mount points. The sandbox owns the folders above them, and
// it, or an archive, may have put anything there. So a path is walked one name at a time:
//
//   - What is missing is made, and marked as a placeholder.
//   - What is in the way is renamed to NAME.moved.
//   - Each folder on the way is pinned: mounted on itself, so that it cannot be renamed or
//     removed. The path then keeps its meaning, and a later mask lands on what it must hide.

// maxSteps bounds the symlinks that one walk follows, and the attempts at one name.
const maxSteps = 40

// place is an open file or folder, and its path without symlinks.
type place struct {
	fd   int
	path string
}

// goal says what a walk must find at its end, and how it treats the way there.
type goal struct {
	// kind is S_IFDIR, S_IFREG or S_IFLNK. The last two accept anything but a folder.
	kind uint32
	pin  bool
	// lasting makes ordinary folders, which snapshots keep, instead of placeholders.
	lasting bool
}

func statAt(fd int) (info unix.Statx_t, err error) {
	err = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, &info)
	return info, err
}

// noteOwn records that the sandbox can change what is in a mount.
func (r *root) noteOwn(mount int) error {
	info, err := statAt(mount)
	if err == nil {
		r.own.set(info.Mnt_id, true)
	}
	return err
}

// isOwn reports whether an open file is in a mount that the sandbox can change.
func (r *root) isOwn(fd int) bool {
	info, err := statAt(fd)
	return err == nil && r.own.has(info.Mnt_id)
}

// reach opens a path, and makes it if need be. The caller closes it.
func (r *root) reach(name string, want goal) (place, error) {
	for range maxSteps {
		found, rest, err := r.walk(path.Clean(name), want)
		if rest == "" {
			return found, err
		}
		name = rest
	}
	return place{}, unix.ELOOP
}

// walk goes to the end of a path, or to a symlink. Then it returns the path that is left to walk.
func (r *root) walk(name string, want goal) (at place, rest string, err error) {
	at.path = "/"
	if at.fd, err = openPath(unix.AT_FDCWD, "/", 0, 0); err != nil || name == "/" {
		return at, "", err
	}
	names := strings.Split(name[1:], "/")
	for i, base := range names {
		step := want
		if i < len(names)-1 {
			step.kind = unix.S_IFDIR
		} else if !want.lasting {
			step.pin = false // the mount that is about to be made pins it
		}
		fd, target, err := r.step(at, base, step)
		if wire.Close(at.fd); err != nil {
			return place{}, "", err
		} else if target != "" {
			if !path.IsAbs(target) {
				target = path.Join(at.path, target)
			}
			return place{}, path.Join(target, path.Join(names[i+1:]...)), nil
		}
		at = place{fd, path.Join(at.path, base)}
	}
	return at, "", nil
}

// step opens one name of a folder, or returns the target of a symlink that is to be followed.
func (r *root) step(dir place, name string, want goal) (fd int, target string, err error) {
	// Each change is followed by another look, as a running sandbox may have been quicker.
	for range maxSteps {
		if fd, err = openPath(dir.fd, name, unix.O_NOFOLLOW, 0); errors.Is(err, unix.ENOENT) {
			if err := r.makePoint(dir, name, want); err != nil && !errors.Is(err, unix.EEXIST) {
				return 0, "", err
			}
			continue
		} else if err != nil {
			return 0, "", err
		}
		info, err := statAt(fd)
		kind := uint32(info.Mode) & unix.S_IFMT
		movable := r.own.has(info.Mnt_id) && info.Attributes&unix.STATX_ATTR_MOUNT_ROOT == 0
		follow := kind == unix.S_IFLNK && want.kind == unix.S_IFDIR && (!movable || r.followsOwn && r.leadsToOwnFolder(dir, name))
		fits := follow || (kind == unix.S_IFDIR) == (want.kind == unix.S_IFDIR)
		switch {
		case err != nil:
		case !fits && !movable:
			err = unix.ENOTDIR
		case !fits:
			err = moveAside(dir.fd, name)
		case movable && want.pin:
			if err = r.pin(fd); err == nil && kind == unix.S_IFDIR && info.Mode&0o100 == 0 {
				_ = unix.Fchmodat(fd, ".", uint32(info.Mode)&0o7777|0o700, 0) // a closed folder would hide what is mounted below
			}
		case follow:
			defer wire.Close(fd)
			var buf [unix.PathMax]byte
			n, err := unix.Readlinkat(fd, "", buf[:])
			return 0, string(buf[:max(n, 0)]), err
		default:
			return fd, "", nil
		}
		if wire.Close(fd); err != nil && !errors.Is(err, unix.ENOENT) {
			return 0, "", err
		}
	}
	return 0, "", unix.EBUSY
}

// leadsToOwnFolder reports whether a symlink is one like an image's /lib or /var/run.
func (r *root) leadsToOwnFolder(dir place, name string) bool {
	fd, err := openPath(dir.fd, name, unix.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer wire.Close(fd)
	return r.isOwn(fd)
}

// pin mounts an open folder or symlink on itself.
func (r *root) pin(fd int) error {
	tree, err := unix.OpenTree(fd, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH|unix.AT_RECURSIVE|unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return err
	}
	defer wire.Close(tree)
	info, err := statAt(tree)
	if err != nil {
		return err
	}
	r.own.set(info.Mnt_id, true) // before the sandbox can reach the mount
	if err = moveMount(tree, fd); err != nil {
		r.own.set(info.Mnt_id, false) // Linux may give the id to a mount of the host next
	}
	return err
}

func moveAside(dir int, name string) error {
	aside := name + ".moved"
	if unix.Fstatat(dir, aside, new(unix.Stat_t), unix.AT_SYMLINK_NOFOLLOW) == nil {
		aside += "." + strconv.FormatInt(time.Now().UnixNano(), 10)
	}
	return unix.Renameat(dir, name, dir, aside)
}

// makePoint makes a missing name of a walk.
func (r *root) makePoint(dir place, name string, want goal) error {
	before, err := statAt(dir.fd)
	if err != nil {
		return err
	}
	if err := r.addTo(dir, func(dir int) error {
		switch want.kind {
		case unix.S_IFDIR:
			return unix.Mkdirat(dir, name, placeholder.FolderMode)
		case unix.S_IFLNK:
			return unix.Symlinkat(placeholder.Target, dir, name)
		}
		return unix.Mknodat(dir, name, unix.S_IFREG|placeholder.FileMode, 0)
	}); err != nil || want.lasting || !r.own.has(before.Mnt_id) {
		return err
	}
	if before.Mtime.Sec == placeholder.Time {
		err = markPlaceholder(dir.fd, ".") // the new entry has changed its time
	}
	return errors.Join(err, markPlaceholder(dir.fd, name))
}

func markPlaceholder(dir int, name string) error {
	return unix.UtimesNanoAt(dir, name, []unix.Timespec{{Nsec: unix.UTIME_OMIT}, {Sec: placeholder.Time}}, unix.AT_SYMLINK_NOFOLLOW)
}

// addTo calls add with a folder, or with its writable handle if the folder is in a sealed mount.
func (r *root) addTo(dir place, add func(dir int) error) error {
	if err := add(dir.fd); !errors.Is(err, unix.EROFS) {
		return err
	}
	for sealed := dir.path; sealed != "/"; sealed = path.Dir(sealed) {
		if handle, ok := r.handles[sealed]; ok {
			writable, err := openPath(handle, "./"+strings.TrimPrefix(dir.path, sealed), unix.O_DIRECTORY, unix.RESOLVE_BENEATH)
			if err != nil {
				return unix.EROFS
			}
			defer wire.Close(writable)
			return add(writable)
		}
	}
	return unix.EROFS
}
