package namespace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/forker"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
	"github.com/sandhost/sandhost/workspace/layer"
)

// treeSpec asks for a file or folder of the host as a mount that is attached
// nowhere, and from which ".." leads nowhere.
type treeSpec struct {
	Path     string
	Writable bool
	// Own has its owner's files belong to the sandboxes' user.
	Own bool
	// alone leaves out what is mounted below it.
	alone bool
	// owners, if set, maps the owners on disk to the ids of the host that they appear as. Only root can have it.
	owners *forker.Identity
}

type tree struct {
	fd  int
	err error
}

// open needs the right to mount. Mapping is a user namespace through which owners are seen, or nil.
func (spec treeSpec) open(mapping *os.File) (int, error) {
	flags := uint(unix.OPEN_TREE_CLONE | unix.OPEN_TREE_CLOEXEC)
	if !spec.alone {
		flags |= unix.AT_RECURSIVE
	}
	fd, err := unix.OpenTree(unix.AT_FDCWD, spec.Path, flags)
	if err != nil {
		return 0, &fs.PathError{Op: "mount", Path: spec.Path, Err: err}
	}
	attributes := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV, Propagation: unix.MS_PRIVATE}
	if !spec.Writable {
		attributes.Attr_set |= unix.MOUNT_ATTR_RDONLY
	}
	if mapping != nil {
		attributes.Attr_set |= unix.MOUNT_ATTR_IDMAP
		attributes.Userns_fd = uint64(mapping.Fd())
	}
	if err := unix.MountSetattr(fd, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, attributes); err != nil {
		wire.Close(fd)
		return 0, &fs.PathError{Op: "mount", Path: spec.Path, Err: err}
	}
	return fd, nil
}

// mayMount reports whether this process can open trees without a helper.
func mayMount() bool {
	_, err := unix.OpenTree(unix.AT_FDCWD, "", unix.OPEN_TREE_CLONE)
	return !errors.Is(err, unix.EPERM)
}

// openTrees returns a tree or an error beside each spec.
func (h *Host) openTrees(specs []treeSpec) ([]tree, error) {
	trees := make([]tree, len(specs))
	if len(specs) == 0 || mayMount() {
		for i, spec := range specs {
			trees[i].fd, trees[i].err = h.openMapped(spec)
		}
		return trees, nil
	}
	helper := forker.Command{Who: forker.Single(userID, os.Geteuid(), os.Getegid()), Namespaces: unix.CLONE_NEWNS}
	out, files, err := h.send(context.Background(), &h.forker, helper, errand{Trees: specs}, nil)
	if err != nil {
		return nil, err
	}
	for i, missing := range out.Missing {
		if missing != nil {
			trees[i].err = missing
			continue
		}
		if trees[i].fd, files = files[0], files[1:]; h.foreignOwner(specs[i]) != nil {
			wire.Close(trees[i].fd)
			trees[i].err = h.cannotOwn(specs[i], unix.EPERM)
		}
	}
	return trees, nil
}

// foreignOwner returns the map that lends a folder to the sandboxes' user, or nil if it needs none.
func (h *Host) foreignOwner(spec treeSpec) *forker.Identity {
	var info unix.Stat_t
	if !spec.Own || !h.root || unix.Stat(spec.Path, &info) != nil || int(info.Uid) == h.uid {
		return nil
	}
	return &forker.Identity{UIDs: forker.Span(int(info.Uid), h.uid, 1), GIDs: forker.Span(int(info.Gid), h.gid, 1)}
}

// errNotOwned is returned where a folder of another user cannot be lent to the sandboxes' user.
var errNotOwned = errors.New("it cannot be mounted with another owner here")

func (h *Host) cannotOwn(spec treeSpec, cause error) error {
	return fmt.Errorf("sandboxes run as user %d, and %s belongs to another; %w (%w), so run chown -R %[1]d:%[5]d on it", h.uid, spec.Path, errNotOwned, cause, h.gid)
}

func (h *Host) openMapped(spec treeSpec) (int, error) {
	owners := cmp.Or(spec.owners, h.foreignOwner(spec))
	if owners == nil {
		return spec.open(nil)
	}
	mapping, err := h.mapping(*owners)
	if err != nil {
		return 0, err
	}
	fd, err := spec.open(mapping)
	if err != nil && spec.owners != nil && !errors.Is(err, fs.ErrNotExist) {
		return 0, fmt.Errorf("a sandbox with an image needs this folder on a filesystem that has idmapped mounts, such as ext4, XFS or Btrfs: %w", err)
	} else if err != nil && spec.owners == nil {
		return 0, h.cannotOwn(spec, err)
	}
	return fd, err
}

// mapping returns a user namespace with a map, for an idmapped mount.
// Only a process can make one, so a helper waits in it until it is open.
func (h *Host) mapping(owners forker.Identity) (*os.File, error) {
	h.mappingsMu.Lock()
	defer h.mappingsMu.Unlock()
	key := fmt.Sprint(owners)
	if mapping := h.mappings[key]; mapping != nil {
		return mapping, nil
	}
	helper, err := h.rerun(&h.forker, forker.Command{Name: helperName, Who: owners})
	if err != nil {
		return nil, err
	}
	defer wire.Close(int(helper.Conn))
	defer helper.Wait()
	mapping, err := os.Open("/proc/" + strconv.Itoa(helper.PID) + "/ns/user")
	// Only a helper that is still there shows that the id was its own.
	if found := helper.Kill(); err != nil {
		return nil, err
	} else if !found {
		return nil, errors.Join(errors.New("the helper process was killed"), mapping.Close())
	}
	h.mappings[key] = mapping
	return mapping, nil
}

// OpenTree opens a root filesystem for a job, as sandboxes see it.
func (h *Host) OpenTree(dir string) (layer.FD, error) {
	spec := treeSpec{Path: dir, Own: true}
	if ids := h.ids(); ids.first != 0 && h.noIDMapReason() == nil {
		spec = folderSpec(dir, ids.stored)
	}
	trees, err := h.openTrees([]treeSpec{spec})
	if err != nil {
		return 0, err
	}
	return layer.FD(trees[0].fd), trees[0].err
}

// allOpen returns the trees' descriptors, or closes them and returns the first error.
func allOpen(trees []tree) (files []int, err error) {
	for _, t := range trees {
		if t.err == nil {
			files = append(files, t.fd)
		} else if err == nil {
			err = t.err
		}
	}
	if err != nil {
		wire.Close(files...)
		return nil, err
	}
	return files, nil
}
