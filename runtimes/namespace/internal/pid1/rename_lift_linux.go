package pid1

import (
	"errors"
	"io"
	"os"
	"path"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
	"github.com/sandhost/sandhost/workspace/layer/placeholder"
)

// An overlay refuses to rename a folder that a lower layer has a part in. Its option redirect_dir
// would allow that, but only for the host's root. So such a folder is first lifted, in two steps:
//
//  1. The overlay copies each entry up. That can take long, and changes nothing that can be seen.
//  2. From the deepest folder up, the entries are moved into a new folder, which then replaces
//     the old one. The files stay the same, so one that is open stays in use.
//
// For step 2 the server pauses the sandbox's processes, and snapshots wait for a lock. It happens in
// [placeholder.MovingFolder]. After a crash the next init moves the entries back, and until then
// workspace/layer/moving.go shows them in place.
const (
	// newLink is a hard link that is about to replace a file.
	newLink = "link"
	// namesPerRead bounds the names that are in memory for each open folder.
	namesPerRead = 64
	// maxCopiesBytes bounds [lift.copies], in which an entry takes its path and about copiedFileBytes.
	maxCopiesBytes, copiedFileBytes = 32 << 20, 96
)

// errUnwanted ends a lift that nobody waits for any more.
var errUnwanted = errors.New("the rename is no longer wanted")

// overlay is a sandbox's own files, where they have lower layers.
type overlay struct {
	// merged is a mount of the overlay with nothing mounted in it, and upper the top of its upper layer.
	merged, upper int
	// store is the folder above upper, which no process of the sandbox can open. Snapshots lock it.
	store int
	// pauses is the socket on which the server is asked to pause the sandbox.
	pauses int
	// inCell says that renames come from a runtime, which has its own copy of the mounts.
	inCell bool
}

// pathOf returns the sandbox's path of a folder that is to be renamed.
func (o *overlay) pathOf(folder int) (string, error) {
	name, err := os.Readlink(descriptorPath(folder))
	if o.inCell {
		name = pathInFiles(name)
	}
	return name, err
}

// lift is the work on one folder that is to be renamed.
type lift struct {
	*overlay
	moving int
	wanted func() bool
	// copies has the first name of each file that has several, by the file's inode before it was copied.
	copies      map[[2]uint64]copiedFile
	copiesBytes int
}

type copiedFile struct {
	path     string
	inode    uint64
	modified unix.Timespec
}

func descriptorPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// openFolder follows no symlink, and enters no other mount.
func openFolder(dir int, name string) (int, error) {
	how := &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV}
	return unix.Openat2(dir, "./"+name, how)
}

// forEachName calls do with each name in a folder, until it fails.
func forEachName(dir int, do func(name string) error) error {
	fd, err := openFolder(dir, ".")
	if err != nil {
		return err
	}
	f := os.NewFile(uintptr(fd), "folder")
	defer f.Close()
	for {
		names, err := f.Readdirnames(namesPerRead)
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		for _, name := range names {
			if err := do(name); err != nil {
				return err
			}
		}
	}
}

func isFolder(stat *unix.Stat_t) bool { return stat.Mode&unix.S_IFMT == unix.S_IFDIR }

func isMountPoint(name string) bool {
	var stat unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, 0, &stat) == nil && stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0
}

// copyUp has the overlay copy an entry into the upper layer, by setting the access time that it has.
func copyUp(dir int, name string, stat *unix.Stat_t) error {
	return unix.UtimesNanoAt(dir, name, []unix.Timespec{stat.Atim, {Nsec: unix.UTIME_OMIT}}, unix.AT_SYMLINK_NOFOLLOW)
}

func setTimes(dir int, stat *unix.Stat_t) error {
	return unix.UtimesNanoAt(dir, ".", []unix.Timespec{stat.Atim, stat.Mtim}, 0)
}

// hasLowerPart reports whether the overlay would refuse to rename a folder that has been copied up.
// Such a folder has a link count of 1. So has any on Btrfs, but the overlay can seek to the end of those.
func hasLowerPart(dir int) bool {
	var stat unix.Stat_t
	if unix.Fstat(dir, &stat) != nil || stat.Nlink != 1 {
		return false
	}
	_, err := unix.Seek(dir, 0, io.SeekEnd)
	return errors.Is(err, unix.EINVAL)
}

// canRename reports whether an open folder surely needs no lift: it is not the overlay's, or only in the upper layer.
func (o *overlay) canRename(folder int) bool {
	var stat, top unix.Stat_t
	if errors.Join(unix.Fstat(folder, &stat), unix.Fstat(o.merged, &top)) != nil {
		return false
	} else if stat.Dev != top.Dev {
		return true
	}
	name, err := o.pathOf(folder)
	if err != nil {
		return false
	}
	copied, err := openFolder(o.upper, name)
	if err != nil {
		return false
	}
	wire.Close(copied)
	dir, err := openFolder(folder, ".")
	if err != nil {
		return false
	}
	defer wire.Close(dir)
	return !hasLowerPart(dir)
}

// liftFolder makes an open folder one that can be renamed. It leaves alone one
// that already is, or that is not the overlay's. A failure loses nothing.
func (o *overlay) liftFolder(folder int, wanted func() bool) error {
	name, err := o.pathOf(folder)
	if err != nil {
		return err
	}
	dir, err := openFolder(o.merged, name)
	if err != nil {
		return err
	}
	defer wire.Close(dir)
	var asked, found unix.Stat_t
	if err := errors.Join(unix.Fstat(folder, &asked), unix.Fstat(dir, &found)); err != nil {
		return err
	}
	if asked.Dev != found.Dev || asked.Ino != found.Ino || isMountPoint(name) {
		return nil
	}
	if err := copyUp(dir, ".", &found); err != nil {
		return err
	}
	if !hasLowerPart(dir) {
		return nil
	}
	return o.rebuild(dir, name, wanted)
}

// rebuild takes a folder with a lower part through both steps.
func (o *overlay) rebuild(dir int, at string, wanted func() bool) (err error) {
	if err := o.moveBack(); err != nil {
		return err
	}
	if err := unix.Mkdirat(o.merged, placeholder.MovingFolder, 0o700); err != nil {
		return err
	}
	l := &lift{overlay: o, wanted: wanted, copies: map[[2]uint64]copiedFile{}}
	if l.moving, err = openFolder(o.merged, placeholder.MovingFolder); err == nil {
		defer wire.Close(l.moving)
		_ = unix.Fremovexattr(l.moving, "system.posix_acl_default") // it has one only if the top has
		err = l.copyEntriesUp(dir, at)
	}
	err = errors.Join(err, unix.Flock(o.store, unix.LOCK_EX))
	defer unix.Flock(o.store, unix.LOCK_UN) //nolint:errcheck // an unlock cannot fail
	if err == nil {
		resume := o.pause()
		defer resume()
		err = l.replaceFolders(dir, at)
	}
	return errors.Join(err, o.moveBack())
}

// pause has the server pause the sandbox's processes. The socket fails only if the server has gone, and then the init ends.
func (o *overlay) pause() (resume func()) {
	send := func() { _ = unix.Send(o.pauses, []byte{0}, unix.MSG_NOSIGNAL) }
	send()
	for {
		if _, err := unix.Read(o.pauses, make([]byte, 1)); !errors.Is(err, unix.EINTR) {
			return send
		}
	}
}

// copyEntriesUp is the first step, for a folder with a lower part.
func (l *lift) copyEntriesUp(dir int, at string) error {
	if len(at) >= unix.PathMax-1 { // it would not fit in placeholder.MovedFrom
		return unix.ENAMETOOLONG
	}
	return forEachName(dir, func(name string) error {
		if !l.wanted() {
			return errUnwanted
		}
		if err := l.copyEntryUp(dir, name, path.Join(at, name)); !errors.Is(err, unix.ENOENT) {
			return err
		}
		return nil
	})
}

func (l *lift) copyEntryUp(dir int, name, at string) error {
	var stat unix.Stat_t
	if err := unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return err
	} else if isMountPoint(at) { // it could not be moved
		return unix.EBUSY
	}
	inode := [2]uint64{stat.Dev, stat.Ino}
	first, isLink := l.copies[inode]
	if isLink && l.linkAgain(first, dir, name) == nil {
		return nil
	} else if err := copyUp(dir, name, &stat); err != nil {
		return err
	}
	if isFolder(&stat) {
		return inLowerFolder(dir, name, func(sub int) error { return l.copyEntriesUp(sub, at) })
	} else if stat.Nlink > 1 && unix.Fstatat(dir, name, &stat, unix.AT_SYMLINK_NOFOLLOW) == nil {
		l.copiesBytes += len(at) + copiedFileBytes
		if l.copiesBytes > maxCopiesBytes {
			return unix.ENOMEM
		}
		l.copies[inode] = copiedFile{at, stat.Ino, stat.Mtim}
	}
	return nil
}

// inLowerFolder calls do with an entry, if that is a folder with a lower part.
func inLowerFolder(dir int, name string, do func(sub int) error) error {
	sub, err := openFolder(dir, name)
	if errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP) || errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	defer wire.Close(sub)
	if !hasLowerPart(sub) {
		return nil
	}
	return do(sub)
}

// linkAgain makes a name a link to the copy of its file. The overlay would give each name a copy of its own.
func (l *lift) linkAgain(first copiedFile, dir int, name string) error {
	from, err := openFolder(l.merged, path.Dir(first.path))
	if err != nil {
		return err
	}
	defer wire.Close(from)
	if err := unix.Linkat(from, path.Base(first.path), l.moving, newLink, 0); err != nil {
		return err
	}
	defer unix.Unlinkat(l.moving, newLink, 0) //nolint:errcheck // it is left only if it was not needed
	var link, folder unix.Stat_t
	if err := errors.Join(unix.Fstatat(l.moving, newLink, &link, unix.AT_SYMLINK_NOFOLLOW), unix.Fstat(dir, &folder)); err != nil {
		return err
	} else if link.Ino != first.inode || link.Mtim != first.modified { // the copy has been changed since
		return unix.ESTALE
	} else if err := unix.Renameat(l.moving, newLink, dir, name); err != nil {
		return err
	}
	return setTimes(dir, &folder)
}

// replaceFolders is the second step, for a folder with a lower part and those in it.
func (l *lift) replaceFolders(dir int, at string) error {
	var stat unix.Stat_t
	if err := unix.Fstat(dir, &stat); err != nil {
		return err
	}
	if err := forEachName(dir, func(name string) error {
		return inLowerFolder(dir, name, func(sub int) error { return l.replaceFolders(sub, path.Join(at, name)) })
	}); err != nil {
		return err
	}
	return l.replace(dir, at, &stat)
}

// replace puts a new folder with the same entries, owner, mode, attributes and times in the place of one.
func (l *lift) replace(old int, at string, stat *unix.Stat_t) error {
	parent, err := openFolder(l.merged, path.Dir(at))
	if err != nil {
		return err
	}
	defer wire.Close(parent)
	if err := unix.Mkdirat(l.moving, placeholder.MovedFiles, 0o700); err != nil {
		return err
	}
	made, err := openFolder(l.moving, placeholder.MovedFiles)
	if err != nil {
		return err
	}
	defer wire.Close(made)
	if err := errors.Join(unix.Fchown(made, int(stat.Uid), int(stat.Gid)), copyAttributes(made, old), unix.Fchmod(made, stat.Mode&0o7777)); err != nil {
		return err
	} else if err := unix.Symlinkat(at, l.moving, placeholder.MovedFrom); err != nil {
		return err
	}
	const tries = 16 // for a folder in which the file API, or a process that did not pause, keeps making files
	for range tries {
		if err = errors.Join(moveEntries(old, made, made), setTimes(made, stat)); err == nil {
			err = unix.Renameat(l.moving, placeholder.MovedFiles, parent, path.Base(at))
		}
		if !errors.Is(err, unix.ENOTEMPTY) {
			break
		}
	}
	if err != nil {
		return err
	}
	return unix.Unlinkat(l.moving, placeholder.MovedFrom, 0)
}

// moveEntries moves all that it can, and replaces nothing. Where both folders have
// a name, the entry of the folder older, which is one of the two, becomes NAME.moved.
func moveEntries(from, to, older int) error {
	var failed error
	err := forEachName(from, func(name string) error {
		err := unix.Renameat2(from, name, to, name, unix.RENAME_NOREPLACE)
		if errors.Is(err, unix.EEXIST) {
			err = keepAside(older, name, to)
			if err == nil && older == to {
				err = unix.Renameat2(from, name, to, name, unix.RENAME_NOREPLACE)
			}
		}
		if failed == nil && !errors.Is(err, unix.ENOENT) {
			failed = err
		}
		return nil
	})
	return errors.Join(failed, err)
}

// keepAside moves an entry into a folder as NAME.moved, with a number if that is taken.
func keepAside(from int, name string, to int) error {
	const longestStem = unix.NAME_MAX - 32 // leaves room for the suffix
	stem := name[:min(len(name), longestStem)] + ".moved"
	err := unix.Renameat2(from, name, to, stem, unix.RENAME_NOREPLACE)
	for i := 2; errors.Is(err, unix.EEXIST); i++ {
		err = unix.Renameat2(from, name, to, stem+"."+strconv.Itoa(i), unix.RENAME_NOREPLACE)
	}
	return err
}

// copyAttributes copies a folder's user attributes and ACLs. Package layer has such a
// function too, but importing it would make every init set up that package's imports.
func copyAttributes(to, from int) error {
	size, err := unix.Flistxattr(from, nil)
	if size <= 0 {
		return err
	}
	buf := make([]byte, 64<<10) // Linux's limit on a list, and on a value
	if size, err = unix.Flistxattr(from, buf); err != nil {
		return err
	}
	for name := range strings.SplitSeq(string(buf[:size]), "\x00") {
		if !strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "system.posix_acl_") {
			continue
		} else if size, err = unix.Fgetxattr(from, name, buf); err != nil {
			return err
		} else if err := unix.Fsetxattr(to, name, buf[:size], 0); err != nil {
			return err
		}
	}
	return nil
}

// moveBack returns the entries of an unfinished lift to their folder, and removes placeholder.MovingFolder.
// An entry whose folder has been deleted meanwhile goes too.
func (o *overlay) moveBack() error {
	moving, err := openFolder(o.merged, placeholder.MovingFolder)
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	defer wire.Close(moving)
	at, err := os.Readlink(descriptorPath(moving) + "/" + placeholder.MovedFrom)
	if err == nil {
		err = o.returnEntries(moving, at)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return err
	}
	return os.RemoveAll(descriptorPath(o.merged) + "/" + placeholder.MovingFolder)
}

func (o *overlay) returnEntries(moving int, at string) error {
	moved, err := openFolder(moving, placeholder.MovedFiles)
	if err != nil {
		return err
	}
	defer wire.Close(moved)
	old, err := openFolder(o.merged, at)
	if err != nil {
		return err
	}
	defer wire.Close(old)
	return moveEntries(moved, old, moved)
}
