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
)

// An overlay refuses to rename a folder that a lower layer has a part in. Its option redirect_dir
// would allow that, but only for the host's root. So such a folder is first lifted, in two steps:
//
//  1. The overlay copies each entry up. That can take long, and changes nothing that can be seen.
//  2. From the deepest folder up, the entries are moved into a new folder, which then replaces
//     the old one. The files stay the same, so whoever has one open notices nothing.
//
// Step 2 happens in movingFolder, under a lock that snapshots wait for. After a crash the next init moves
// the entries back, and until then workspace/layer/moving.go shows them in place. It knows these names too.
const (
	movingFolder = ".sandhost-moving"
	// movedFiles is the new folder, and movedFrom a symlink with the path of the old one.
	movedFiles, movedFrom = "files", "path"
	// newLink is a hard link that is about to replace a file.
	newLink = "link"
)

// errUnwanted ends a lift that nobody waits for any more.
var errUnwanted = errors.New("the rename is no longer wanted")

// overlay is a sandbox's own files, where they have lower layers.
type overlay struct {
	// merged is a mount of the overlay with nothing mounted in it, and upper the top of its upper layer.
	merged, upper int
}

// lift is the work on one folder that is to be renamed.
type lift struct {
	*overlay
	moving int
	wanted func() bool
	// copies has the first name of each file that has several, by the file's inode before it was copied.
	copies map[[2]uint64]copiedFile
}

type copiedFile struct {
	path string
	stat unix.Stat_t
}

func descriptorPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// openFolder follows no symlink, and enters no other mount.
func openFolder(dir int, name string) (int, error) {
	how := &unix.OpenHow{Flags: unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV}
	return unix.Openat2(dir, "./"+name, how)
}

func listNames(dir int) ([]string, error) {
	fd, err := openFolder(dir, ".")
	if err != nil {
		return nil, err
	}
	f := os.NewFile(uintptr(fd), "folder")
	defer f.Close()
	return f.Readdirnames(0)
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

// liftFolder makes an open folder one that can be renamed. It leaves alone one
// that already is, or that is not the overlay's. A failure loses nothing.
func (o *overlay) liftFolder(folder int, wanted func() bool) error {
	name, err := os.Readlink(descriptorPath(folder))
	if err != nil {
		return err
	}
	dir, err := openFolder(o.merged, name)
	if err != nil {
		return err
	}
	defer wire.Close(dir)
	var asked, found unix.Stat_t
	if err := errors.Join(unix.Fstat(folder, &asked), unix.Fstat(dir, &found)); err != nil || asked.Dev != found.Dev || asked.Ino != found.Ino || isMountPoint(name) {
		return err
	} else if err := copyUp(dir, ".", &found); err != nil || !hasLowerPart(dir) {
		return err
	} else if err := o.moveBack(); err != nil {
		return err
	} else if err := unix.Mkdirat(o.merged, movingFolder, 0o700); err != nil {
		return err
	}
	l := &lift{overlay: o, wanted: wanted, copies: map[[2]uint64]copiedFile{}}
	if l.moving, err = openFolder(o.merged, movingFolder); err == nil {
		defer wire.Close(l.moving)
		_ = unix.Fremovexattr(l.moving, "system.posix_acl_default") // it has one only if the top has
		err = l.copyEntriesUp(dir, name)
	}
	if locked := unix.Flock(o.upper, unix.LOCK_EX); err == nil {
		err = locked
	}
	defer unix.Flock(o.upper, unix.LOCK_UN) //nolint:errcheck // an unlock cannot fail
	if err == nil {
		err = l.replaceFolders(dir, name)
	}
	return errors.Join(err, o.moveBack())
}

// copyEntriesUp is the first step, for a folder with a lower part.
func (l *lift) copyEntriesUp(dir int, at string) error {
	if len(at) >= unix.PathMax-1 { // it would not fit in movedFrom
		return unix.ENAMETOOLONG
	}
	names, err := listNames(dir)
	for _, name := range names {
		if !l.wanted() {
			return errUnwanted
		} else if err := l.copyEntryUp(dir, name, path.Join(at, name)); err != nil && !errors.Is(err, unix.ENOENT) {
			return err
		}
	}
	return err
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
		l.copies[inode] = copiedFile{at, stat}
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
	} else if link.Ino != first.stat.Ino || link.Mtim != first.stat.Mtim { // the copy has been changed since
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
	names, err := listNames(dir)
	if err != nil {
		return err
	}
	for _, name := range names {
		if err := inLowerFolder(dir, name, func(sub int) error { return l.replaceFolders(sub, path.Join(at, name)) }); err != nil {
			return err
		}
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
	if err := unix.Mkdirat(l.moving, movedFiles, 0o700); err != nil {
		return err
	}
	made, err := openFolder(l.moving, movedFiles)
	if err != nil {
		return err
	}
	defer wire.Close(made)
	if err := errors.Join(unix.Fchown(made, int(stat.Uid), int(stat.Gid)), copyAttributes(made, old), unix.Fchmod(made, stat.Mode&0o7777)); err != nil {
		return err
	} else if err := unix.Symlinkat(at, l.moving, movedFrom); err != nil {
		return err
	}
	const tries = 16 // for a folder in which a process keeps making files
	for range tries {
		if err = errors.Join(moveEntries(old, made, 0), setTimes(made, stat)); err == nil {
			err = unix.Renameat(l.moving, movedFiles, parent, path.Base(at))
		}
		if !errors.Is(err, unix.ENOTEMPTY) {
			break
		}
	}
	if err != nil {
		return err
	}
	return unix.Unlinkat(l.moving, movedFrom, 0)
}

// moveEntries moves all that it can, with the flags of renameat2.
func moveEntries(from, to int, flags uint) error {
	names, failed := listNames(from)
	for _, name := range names {
		if err := unix.Renameat2(from, name, to, name, flags); failed == nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.EEXIST) {
			failed = err
		}
	}
	return failed
}

// copyAttributes copies a folder's user attributes and ACLs.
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

// moveBack returns the entries of an unfinished lift to their folder, and removes movingFolder.
// An entry whose folder has been deleted meanwhile goes too, as does one that has been written anew.
func (o *overlay) moveBack() error {
	moving, err := openFolder(o.merged, movingFolder)
	if errors.Is(err, unix.ENOENT) {
		return nil
	} else if err != nil {
		return err
	}
	defer wire.Close(moving)
	at, err := os.Readlink(descriptorPath(moving) + "/" + movedFrom)
	if err == nil {
		err = o.returnEntries(moving, at)
	}
	if err != nil && !errors.Is(err, unix.ENOENT) {
		return err
	}
	return os.RemoveAll(descriptorPath(o.merged) + "/" + movingFolder)
}

func (o *overlay) returnEntries(moving int, at string) error {
	moved, err := openFolder(moving, movedFiles)
	if err != nil {
		return err
	}
	defer wire.Close(moved)
	old, err := openFolder(o.merged, at)
	if err != nil {
		return err
	}
	defer wire.Close(old)
	return moveEntries(moved, old, unix.RENAME_NOREPLACE)
}
