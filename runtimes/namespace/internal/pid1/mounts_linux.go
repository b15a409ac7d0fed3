package pid1

import (
	"errors"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// root is the sandbox's filesystem, once the host's is out of reach. The
// sandbox may be running and changing it, so no path is followed through /proc.
type root struct {
	// handles holds a writable view of each folder that the sandbox sees as
	// read-only and empty, by which mount points are made in it.
	handles map[string]int
	// mirrored holds the host's folder that lies under each mirror.
	mirrored map[string]int
	// drafts is /sys, and editableDrafts the [editableFolder] of a sandbox with an image.
	drafts, editableDrafts draftFolder
	// own holds the ids of the mounts in which the sandbox can rename and remove files.
	own mountSet
	// followsOwn is set with an image, whose symlinks to folders are part of its system.
	followsOwn bool
	// groupAliases holds the symlinks of [root.aliasGroup], and aliasesMade counts all that it has made.
	groupAliases map[string]bool
	aliasesMade  int
	// limitsMoveTo is [LimitFiles.MovesTo].
	limitsMoveTo string
	// shared says that a runner has a copy of the mounts.
	shared bool
}

// draftFolder is where a new file is made before it is mounted, since only what is attached can be mounted again.
type draftFolder struct {
	// handle is writable, and view is the read-only mount that the sandbox has.
	handle, view int
}

func openPath(dir int, name string, flags, resolve uint64) (int, error) {
	how := &unix.OpenHow{Flags: flags | unix.O_PATH | unix.O_CLOEXEC, Resolve: resolve | unix.RESOLVE_NO_MAGICLINKS}
	for {
		if fd, err := unix.Openat2(dir, name, how); !errors.Is(err, unix.EAGAIN) {
			return fd, err
		}
	}
}

// addAll makes mounts in their order, and says why it skipped any.
func (r *root) addAll(mounts []Mount, trees []int) map[string]*wire.Failure {
	skipped := map[string]*wire.Failure{}
	for _, m := range mounts {
		var err error
		switch {
		case m.Mirror != nil:
			err = r.mirror(m.Path, m.Mirror)
			m.Path += MirrorSuffix
		case m.Source != "" && m.Path == CgroupFolder && r.limitsMoveTo != "":
			err, trees = r.attachCgroup(trees[0]), trees[1:]
		case m.Source != "":
			_, err = r.attach(m.Path, trees[0])
			trees = trees[1:]
		case m.Link != "":
			err = r.addLink(m)
		case m.Text != "" || m.Sealed:
			err = r.addFile(m)
		default:
			err = r.addFolder(m.Path)
		}
		if errors.Is(err, errMisplaced) {
			os.Exit(1) // which stops the sandbox
		} else if err != nil {
			skipped[m.Path] = wire.NewFailure(err)
		}
	}
	return skipped
}

// attach mounts a tree, and returns the path of its mount point without symlinks.
func (r *root) attach(name string, tree int) (string, error) {
	info, err := statAt(tree)
	if err != nil {
		return "", err
	}
	want := goal{kind: uint32(info.Mode) & unix.S_IFMT}
	// No mask is ever needed below a file, so an image's /etc can stay in one mount with the rest of its system.
	want.pin = want.kind == unix.S_IFDIR && name != scratch || !r.followsOwn
	point, err := r.reach(name, want)
	if err != nil {
		return "", err
	}
	defer wire.Close(point.fd)
	if err := moveMount(tree, point.fd); err != nil || want.kind != unix.S_IFDIR {
		return point.path, err
	}
	// A running sandbox may have renamed the mount point since it was opened. Masks would then miss the tree.
	var found unix.Statx_t
	if err := unix.Statx(unix.AT_FDCWD, point.path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_MNT_ID, &found); err != nil || found.Mnt_id != info.Mnt_id {
		return "", errMisplaced
	}
	return point.path, nil
}

// errMisplaced says that a tree was mounted at another path than the one that was asked for.
var errMisplaced = errors.New("the mount point was moved")

func moveMount(tree, point int) error {
	return unix.MoveMount(tree, "", point, "", unix.MOVE_MOUNT_F_EMPTY_PATH|unix.MOVE_MOUNT_T_EMPTY_PATH)
}

// seal makes the mount at name read-only, and keeps a handle on it.
func (r *root) seal(name string) error {
	mount, err := openPath(unix.AT_FDCWD, name, 0, 0)
	if err != nil {
		return err
	}
	defer wire.Close(mount)
	handle, err := unix.OpenTree(mount, "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	if err != nil {
		return err
	}
	keep(r.handles, name, handle)
	return makeReadOnly(mount)
}

// keep stores a descriptor, and closes the one whose place it takes.
func keep(files map[string]int, name string, fd int) {
	if old, ok := files[name]; ok {
		wire.Close(old)
	}
	files[name] = fd
}

func (r *root) addFolder(name string) error {
	tree, err := newFilesystem("tmpfs", inert, "mode=755", "size=16m")
	if err != nil {
		return err
	}
	defer wire.Close(tree)
	if r.shared {
		return r.attachSealed(name, tree)
	} else if name, err = r.attach(name, tree); err != nil {
		return err
	}
	return r.seal(name)
}

// addLink makes a symlink. Among the sandbox's own files it is a mount, so that it stays, and is in no snapshot.
func (r *root) addLink(m Mount) error {
	dir, err := r.reach(path.Dir(m.Path), goal{kind: unix.S_IFDIR})
	if err != nil {
		return err
	}
	defer wire.Close(dir.fd)
	if r.isOwn(dir.fd) {
		return r.attachDraft(m, func(dir int, name string) error { return unix.Symlinkat(m.Link, dir, name) })
	}
	return r.addTo(dir, func(dir int) error { return unix.Symlinkat(m.Link, dir, path.Base(m.Path)) })
}

// addFile mounts a new file. A script is executable.
func (r *root) addFile(m Mount) error {
	mode := uint32(0o644)
	if m.Sealed {
		mode = 0
	} else if strings.HasPrefix(m.Text, "#!") {
		mode = 0o755
	}
	return r.attachDraft(m, func(dir int, name string) error { return writeNew(dir, name, m.Text, mode) })
}

// attachDraft mounts the file or symlink that create makes.
func (r *root) attachDraft(m Mount, create func(dir int, name string) error) error {
	const draft = ".draft"
	drafts := r.drafts
	if m.Editable {
		drafts = r.editableDrafts
	}
	defer unix.Unlinkat(drafts.handle, draft, 0) //nolint:errcheck // the next draft would report it
	if err := create(drafts.handle, draft); err != nil {
		return err
	}
	tree, err := unix.OpenTree(drafts.view, draft, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_SYMLINK_NOFOLLOW)
	if err != nil {
		return err
	}
	defer wire.Close(tree)
	if m.Editable {
		if err := unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH, &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}); err != nil {
			return err
		}
	}
	_, err = r.attach(m.Path, tree)
	return err
}

func writeNew(dir int, name, text string, mode uint32) error {
	file, err := unix.Openat(dir, name, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY|unix.O_CLOEXEC, mode)
	if err != nil {
		return err
	}
	_, err = unix.Write(file, []byte(text))
	return errors.Join(err, unix.Close(file))
}
