package layer

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// maxID is the highest user or group that a sandbox has. A higher one in an archive becomes nobodyID.
	maxID    = 65535
	nobodyID = 65534
)

// owner is a user and a group.
type owner struct{ uid, gid uint32 }

func (e *entry) owner() owner { return owner{e.stat.Uid, e.stat.Gid} }

// jobOwner returns the owner of the files that this process makes.
func jobOwner() owner { return owner{uint32(os.Geteuid()), uint32(os.Getegid())} }

// writer is what the jobs that make files have in common.
type writer struct {
	*Job
	Result
	self owner
	// written counts the files that were copied.
	written int
}

func (j *Job) newWriter() writer { return writer{Job: j, self: jobOwner()} }

// dropSetID removes set-id bits from a file's mode. A folder keeps them, as they give it no rights.
func (e *entry) dropSetID(bits uint32) {
	if !e.isDir() {
		setMode(&e.stat.Mode, int64(e.kind()|e.perm()&^bits))
	}
}

// isPrivileged reports whether an entry is a program that runs with rights of its own.
func (e *entry) isPrivileged(attributes xattrs) bool {
	return !e.isDir() && e.perm()&(unix.S_ISUID|unix.S_ISGID) != 0 || attributes[capabilityAttribute] != ""
}

// finish gives a new entry in dir the owner, attributes, mode and time of e. The
// descriptor is that of the new entry, and is needed only if there are attributes.
func (w *writer) finish(dir int, e entry, fd int, attributes xattrs) error {
	// The owner comes first, since a chown clears set-id bits and capabilities.
	if w.OneUser {
		w.LostOwners = w.LostOwners || e.owner() != w.self || e.isPrivileged(attributes)
		e.dropSetID(unix.S_ISUID | unix.S_ISGID)
		attributes = attributes.forOneUser()
	} else if err := w.chown(dir, &e); err != nil {
		return err
	}
	w.HasOwners = w.HasOwners || e.isPrivileged(attributes) || !w.OneUser && attributes.namesOthers(w.self)
	if err := attributes.write(fd); err != nil {
		return err
	}
	return stamp(dir, &e)
}

// chown gives a new entry its owner. If the job has no such ids the entry stays the
// job's, and must not run as the job's user or group in place of the intended one.
func (w *writer) chown(dir int, e *entry) error {
	if e.owner() == w.self {
		return nil
	}
	err := unix.Fchownat(dir, e.name, int(e.stat.Uid), int(e.stat.Gid), unix.AT_SYMLINK_NOFOLLOW)
	if !errors.Is(err, unix.EINVAL) && !errors.Is(err, unix.EPERM) {
		w.HasOwners = true
		return err
	}
	w.LostOwners = true
	if e.stat.Uid != w.self.uid {
		e.dropSetID(unix.S_ISUID)
	}
	if e.stat.Gid != w.self.gid {
		e.dropSetID(unix.S_ISGID)
	}
	return nil
}

// stamp gives a copy the mode and time of an entry.
func stamp(dir int, e *entry) error {
	if e.kind() != unix.S_IFLNK {
		if err := unix.Fchmodat(dir, e.name, e.perm(), 0); err != nil {
			return err
		}
	}
	return unix.UtimesNanoAt(dir, e.name, []unix.Timespec{e.stat.Mtim, e.stat.Mtim}, unix.AT_SYMLINK_NOFOLLOW)
}

func setMode[T uint16 | uint32](field *T, mode int64) { *field = T(mode) }
