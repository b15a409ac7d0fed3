package namespace

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/filecall"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/forker"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
	"github.com/sandhost/sandhost/workspace/layer"
)

// homeOfUnlisted is the home of an image's user that is only a number.
const homeOfUnlisted = "/home/user"

// imageState is the part of a [Sandbox] that only one with an image has.
type imageState struct {
	ids     *idLease
	manyIDs bool
	// workers make the file calls. inspector only lists what processes hold, so that no slow call delays the limits.
	workers, inspector fileWorkers
	// user is the image's, as it was at the boot.
	user   account
	lacks  []string
	closed sync.Once
}

// close is for when nothing of the sandbox runs any more.
func (i *imageState) close() {
	i.closed.Do(func() {
		i.workers.close()
		i.inspector.close()
		i.ids.release()
	})
}

// storeSpecs returns the trees of a sandbox's overlay: the store, and then the layers from the top.
func (s *Sandbox) storeSpecs() []treeSpec {
	opts := s.opts
	var owners *forker.Identity
	if s.image != nil && s.image.ids.separate {
		owners = new(s.image.ids.fromStored())
	}
	specs := []treeSpec{{Path: opts.Store, Writable: true, owners: owners}}
	layers := opts.Layers
	if opts.Image != nil {
		layers = slices.Concat(layers, opts.Image.Layers)
	}
	for _, folder := range layers {
		specs = append(specs, treeSpec{Path: folder, owners: owners})
	}
	if opts.Image == nil || opts.Image.Folder == "" {
		return specs
	} else if owners != nil {
		return append(specs, folderSpec(opts.Image.Folder, s.image.ids.host))
	}
	return append(specs, treeSpec{Path: opts.Image.Folder, Own: true})
}

// folderSpec has a root server show an image that is a folder with the folder's own users, as ids of the host.
// The folder's owner is root. If that is a subordinate id, the other users follow it.
func folderSpec(folder string, ids forker.Identity) treeSpec {
	var info unix.Stat_t
	_ = unix.Stat(folder, &info) // the mount reports a failure
	shift := func(root int) forker.IDMap {
		if root == 0 || root >= blockSize {
			return forker.Span(root, 0, blockSize)
		}
		return slices.Concat(forker.Span(root, 0, 1), forker.Span(1, 1, root-1), forker.Span(root+1, root+1, blockSize-root-1))
	}
	// An overlay shows nothing of what is mounted inside a layer.
	return treeSpec{Path: folder, alone: true, owners: new(forker.Identity{UIDs: shift(int(info.Uid)), GIDs: shift(int(info.Gid))}.Then(ids))}
}

// mountSpec returns the tree for a mount of the host. What is writable appears as the image's user's.
func (s *Sandbox) mountSpec(source string, writable bool) treeSpec {
	spec := treeSpec{Path: source, Writable: writable, Own: writable}
	var info unix.Stat_t
	if writable && s.image != nil && s.image.ids.separate && unix.Stat(source, &info) == nil {
		spec.owners = new(s.ownerAsUser(&info).Then(s.image.ids.host))
	}
	return spec
}

// ownerAsUser maps the owner of a folder of the host to the image's user.
func (s *Sandbox) ownerAsUser(folder *unix.Stat_t) forker.Identity {
	user := s.image.user
	return forker.Identity{UIDs: forker.Span(int(folder.Uid), user.UID, 1), GIDs: forker.Span(int(folder.Gid), user.GID, 1)}
}

// withStoredOwner opens a frozen sandbox's shared workspace again, with the ids that jobs have.
// The masks in it are among the mount points, which a copy leaves out. A failure releases the sandbox.
func (s *Sandbox) withStoredOwner(frozen runtimes.Frozen) (runtimes.Frozen, error) {
	var info, seen unix.Stat_t
	var fd int
	err := unix.Stat(s.opts.Shared, &info)
	if err == nil {
		fd, err = s.host.openMapped(treeSpec{Path: s.opts.Shared, owners: new(s.ownerAsUser(&info).Then(s.host.ids().stored))})
	}
	if err == nil && (unix.Fstat(fd, &info) != nil || unix.Fstat(int(frozen.Shared), &seen) != nil || info.Dev != seen.Dev || info.Ino != seen.Ino) {
		wire.Close(fd)
		err = fmt.Errorf("%s has been replaced since the sandbox started", s.opts.Shared)
	}
	release := frozen.Release
	if err != nil {
		release()
		return runtimes.Frozen{}, fmt.Errorf("opening the workspace: %w", err)
	}
	frozen.Shared, frozen.Release = layer.FD(fd), func() {
		release()
		wire.Close(fd)
	}
	return frozen, nil
}

// adoptImageUser finds the image's user, once the root is mounted, and notes what the sandbox lacks.
func (s *Sandbox) adoptImageUser() error {
	image, wanted := s.image, s.opts.Image.User
	user, err := s.findAccount(cmp.Or(wanted, "0"))
	if err != nil && wanted != "" {
		return fmt.Errorf("finding the image's user: %w", err)
	} else if err != nil { // what a sandbox has done to its files is no reason to lock root out
		user = account{name: "root", home: "/root"}
	}
	if !image.manyIDs {
		image.lacks = append(image.lacks, "The sandbox has no user but root: packages install, but chown, su and sudo -u change nothing, and programs that refuse to run as root, "+
			"such as PostgreSQL, do not start. The cause is that "+s.host.ids().singleIDReason)
		if user.UID != 0 || user.GID != 0 {
			image.lacks = append(image.lacks, fmt.Sprintf("Commands run as root, in place of the image's user %s.", wanted))
			user.name, user.User = "root", pid1.User{}
		}
	} else if hasNoNewPrivileges() {
		image.lacks = append(image.lacks, "Set-id programs such as sudo give a user no rights, as the server runs with no-new-privileges. Start it without that setting, or run the command with the user root.")
	}
	if s.opts.Shared != "" && user.UID != 0 && !image.ids.separate {
		return fmt.Errorf("the image's user %s could not write to the workspace %s, which is a folder of the host; "+
			"use an image whose user is root, create a sandbox with a workspace of its own, or run the server as root", wanted, s.opts.Shared)
	}
	var info unix.Stat_t
	if folder := s.opts.Image.Folder; !s.host.root && folder != "" && unix.Stat(folder, &info) == nil && !s.host.stores(int(info.Uid)) {
		image.lacks = append(image.lacks, "The root filesystem belongs to another user than the server's, so its files cannot be changed, and sudo and apt do not work. "+
			"Import a tar of it with sandhost image import, or run the server as root.")
	}
	user.home = cmp.Or(s.opts.Home, user.home, homeOfUnlisted)
	image.user, s.opts.Home = user, user.home
	return nil
}

// imageMounts returns what an image needs to work in this sandbox.
func (s *Sandbox) imageMounts() []runtimes.Mount {
	if s.image == nil || s.image.manyIDs {
		return nil
	} else if _, err := s.allFiles().Stat(filepath.Dir(aptSetting)); err != nil {
		return nil
	}
	return []runtimes.Mount{{Path: aptSetting, Text: "// Sandhost: this sandbox has no user but root.\nAPT::Sandbox::User \"root\";\n"}}
}

// makeImageFolders gives the image's user a home and a workspace. One that the image has keeps
// its owner, unless it is empty at the first boot. What a sandbox has done to its folders
// is no reason to lock it out, so failures are ignored.
func (s *Sandbox) makeImageFolders(firstBoot bool) {
	root, user := s.allFiles(), s.image.user
	for _, folder := range []string{user.home, s.opts.Workspace} {
		info, err := root.Stat(folder)
		give := err != nil && root.MkdirAll(folder, 0o755) == nil
		if user.UID == 0 || folder == s.opts.Workspace && s.opts.Shared != "" {
			continue
		}
		if give || err == nil && firstBoot && info.Mode()&0o002 == 0 && root.isEmpty(folder) {
			_ = root.at("chown", folder, func(fd int) error {
				return root.do(filecall.Call{Op: filecall.Chown, UID: user.UID, GID: user.GID}, fd)
			})
		}
	}
}

func (f files) isEmpty(folder string) bool {
	fd, err := f.openForServer(folder)
	if err != nil {
		return false
	}
	dir := os.NewFile(uintptr(fd), folder)
	defer dir.Close()
	names, _ := dir.Readdirnames(1) // the end of the list is an error
	info, err := dir.Stat()
	return err == nil && info.IsDir() && len(names) == 0
}

// usersFinding tells "sandhost doctor" which users a sandbox with an image has.
func (h *Host) usersFinding() runtimes.Finding {
	finding := runtimes.Finding{Name: "users in images", OK: true}
	lease, err := h.leaseIDs()
	if err != nil {
		return runtimes.Finding{Name: finding.Name, Detail: err.Error(), Key: []string{"sandbox", "first_id"}}
	}
	defer lease.release()
	switch ids := h.ids(); {
	case ids.singleIDReason != "":
		finding.Detail, finding.Fix = "only root: packages install, but su, chown and programs such as PostgreSQL need more users", ids.singleIDReason
	case hasNoNewPrivileges():
		finding.Detail, finding.Fix = "all, but sudo does not work for them", "start the server without no-new-privileges"
	case lease.separate:
		finding.Detail = "all, in a range of the host's ids for each sandbox"
	case ids.first != 0:
		finding.Detail, finding.Fix = "all, in one range of the host's ids for all sandboxes", "for a range each, mend this: "+h.noIDMapReason().Error()
	default:
		finding.Detail = "all, in the subordinate ids of the server's user"
	}
	return finding
}
