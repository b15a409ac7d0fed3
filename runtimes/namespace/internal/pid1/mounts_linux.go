package pid1

import (
	"errors"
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
		case m.Source != "":
			err, trees = r.attach(m.Path, trees[0]), trees[1:]
		case m.Link != "":
			err = r.create(m.Path, func(dir int, name string) error { return unix.Symlinkat(m.Link, dir, name) })
		case m.Text != "" || m.Sealed:
			err = r.addFile(m)
		default:
			err = r.addFolder(m.Path)
		}
		if err != nil {
			skipped[m.Path] = wire.NewFailure(err)
		}
	}
	return skipped
}

// create has add make name, after any folders that lead to it.
func (r *root) create(name string, add func(dir int, name string) error) error {
	parent := path.Dir(name)
	dir, err := r.open(parent, true)
	if err != nil {
		return err
	}
	defer wire.Close(dir)
	if err = add(dir, path.Base(name)); !errors.Is(err, unix.EROFS) {
		return err
	}
	for sealed := parent; ; sealed = path.Dir(sealed) {
		if handle, ok := r.handles[sealed]; ok {
			writable, err := openPath(handle, "./"+strings.TrimPrefix(parent, sealed), unix.O_DIRECTORY, unix.RESOLVE_BENEATH)
			if err != nil {
				return unix.EROFS
			}
			defer wire.Close(writable)
			return add(writable, path.Base(name))
		} else if sealed == "/" {
			return unix.EROFS
		}
	}
}

// open opens a mount point, and makes it if need be.
func (r *root) open(name string, folder bool) (int, error) {
	fd, err := openPath(unix.AT_FDCWD, name, 0, 0)
	if !errors.Is(err, unix.ENOENT) {
		return fd, err
	}
	if err := r.create(name, func(dir int, name string) error {
		if folder {
			return unix.Mkdirat(dir, name, 0o755)
		}
		return unix.Mknodat(dir, name, unix.S_IFREG|0o644, 0)
	}); err != nil {
		return 0, err
	}
	return openPath(unix.AT_FDCWD, name, 0, 0)
}

func (r *root) attach(name string, tree int) error {
	var info unix.Stat_t
	if err := unix.Fstat(tree, &info); err != nil {
		return err
	}
	point, err := r.open(name, info.Mode&unix.S_IFMT == unix.S_IFDIR)
	if err != nil {
		return err
	}
	defer wire.Close(point)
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
	return restrict(mount, unix.MOUNT_ATTR_RDONLY)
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
	if err := r.attach(name, tree); err != nil {
		return err
	}
	return r.seal(name)
}

// addFile mounts a new file. Only what is attached can be mounted again, so the
// file begins its life in /dev, where the sandbox cannot write.
func (r *root) addFile(m Mount) error {
	const draft = ".draft"
	mode := uint32(0o644)
	if m.Sealed {
		mode = 0
	}
	file, err := unix.Openat(r.handles["/dev"], draft, unix.O_CREAT|unix.O_EXCL|unix.O_WRONLY|unix.O_CLOEXEC, mode)
	if err != nil {
		return err
	}
	defer unix.Unlinkat(r.handles["/dev"], draft, 0) //nolint:errcheck // the next draft would report it
	_, err = unix.Write(file, []byte(m.Text))
	if wire.Close(file); err != nil {
		return err
	}
	tree, err := unix.OpenTree(unix.AT_FDCWD, "/dev/"+draft, unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return err
	}
	defer wire.Close(tree)
	return r.attach(m.Path, tree)
}
