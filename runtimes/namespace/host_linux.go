package namespace

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/internal/cgroup"
	"github.com/sandhost/sandhost/runtimes/local"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/forker"
)

// userID is the user and group that a sandbox's processes see themselves as.
const userID = 1000

// Host is what the sandboxes of one server share.
type Host struct {
	uid, gid int  // of sandboxes, on the host
	root     bool // the server is root, and so not that user
	groups   []int
	hidden   []string
	program  *os.File // this binary, on a read-only mount; nil for root, whose binary no sandbox owns
	cgroups  *cgroup.Server
	forker   forker.Forker
	table    local.ProcessTable
	disks    diskWatch
	memory   memoryWatch
	private  *privateFiles // nil for root, whose sandboxes are another user
	// spare is for sandboxes without an image.
	spare, imageSpare spare
	// ids are for sandboxes with an image, and for jobs. foundIDs has them once they have been asked for.
	ids      func() *idSpace
	foundIDs atomic.Pointer[idSpace]
	// noIDMapReason says why a root server runs all sandboxes with the stored ids, or returns nil.
	noIDMapReason func() error

	mappingsMu sync.Mutex
	mappings   map[string]*os.File
}

// Open prepares to boot sandboxes. Whether the system allows it shows only at the first boot.
func Open(opts HostOptions) (*Host, error) {
	// Since Linux 5.14 a limit on processes holds for each namespace.
	if err := checkKernel(5, 14); err != nil {
		return nil, err
	}
	h := &Host{uid: os.Geteuid(), gid: os.Getegid(), hidden: opts.Hidden, mappings: map[string]*os.File{}}
	h.ids = sync.OnceValue(func() *idSpace {
		h.foundIDs.Store(h.findIDs(opts.FirstID))
		return h.foundIDs.Load()
	})
	h.noIDMapReason = sync.OnceValue(func() error { return h.checkIDMappedMounts(opts.Dir) })
	// This comes before the forker starts, as a server can hand limits down only while it is alone in its group.
	h.cgroups = cgroup.Open(!opts.NoCgroup)
	if h.root = h.uid == 0 && !onlyRootInName(); h.root {
		h.uid, h.gid = opts.ID, opts.ID
		h.groups, _ = os.Getgroups() // cannot fail for the caller itself
		return h, nil
	}
	h.private = &privateFiles{}
	if err := h.openProgram(); err != nil {
		h.Close()
		return nil, err
	}
	return h, nil
}

// onlyRootInName reports whether this is a user namespace, as a rootless
// container's can be, whose one user is a plain one outside.
func onlyRootInName() bool {
	mapping, _ := os.ReadFile("/proc/self/uid_map") // without it there are no namespaces
	fields := strings.Fields(string(mapping))
	return len(fields) == 3 && fields[1] != "0" && fields[2] == "1"
}

// checkKernel fails on a Linux older than a release.
func checkKernel(needMajor, needMinor int) error {
	var name unix.Utsname
	var major, minor int
	_ = unix.Uname(&name) // cannot fail
	release := unix.ByteSliceToString(name.Release[:])
	if _, err := fmt.Sscanf(release, "%d.%d", &major, &minor); err == nil && (major < needMajor || major == needMajor && minor < needMinor) {
		return fmt.Errorf("this is Linux %s, and it needs %d.%d or later", release, needMajor, needMinor)
	}
	return nil
}

// openProgram keeps a sandbox that runs /proc/self/exe from changing the binary.
func (h *Host) openProgram() error {
	path, err := os.Executable()
	if err != nil {
		return err
	}
	trees, err := h.openTrees([]treeSpec{{Path: path}})
	if err != nil {
		return err
	}
	if trees[0].err != nil {
		return trees[0].err
	}
	h.program = os.NewFile(uintptr(trees[0].fd), path)
	return nil
}

// Watched returns the limits that are enforced by polling, each with the reason why no cgroup enforces it.
func (h *Host) Watched() map[string]string {
	reasons := map[string]string{}
	for controller, err := range h.cgroups.Lacks {
		reasons[controller] = fmt.Sprintf("no %s cgroup can be made (%v)", controller, err)
	}
	return reasons
}

// UsesCgroup reports whether process trees are followed, and sandboxes held still, by cgroup.
func (h *Host) UsesCgroup() bool { return h.cgroups.Unified() }

// Close frees the host. Its sandboxes must be closed first.
func (h *Host) Close() {
	if h.private != nil {
		h.private.closed.Store(true)
	}
	h.spare.close()
	h.imageSpare.close()
	if ids := h.foundIDs.Load(); ids != nil {
		ids.close()
	}
	h.forker.Close()
	h.cgroups.Close()
	for _, mapping := range h.mappings {
		_ = mapping.Close()
	}
	if h.program != nil {
		_ = h.program.Close()
	}
}

// Give makes the sandboxes' user the owner of a folder.
func (h *Host) Give(dir string) error { return os.Lchown(dir, h.uid, h.gid) }

// MakeStore makes the folder for [runtimes.BootSpec.Store], unless it is there.
func (h *Host) MakeStore(dir string) error {
	for _, folder := range []string{dir, filepath.Join(dir, runtimes.FilesDir)} {
		info, err := os.Lstat(folder)
		if err != nil {
			if err := errors.Join(os.Mkdir(folder, 0o755), os.Chmod(folder, 0o755), h.Give(folder)); err != nil {
				return err
			}
		} else if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != h.uid && (folder == dir || !h.stores(owner)) {
			return fmt.Errorf("%s belongs to user %d, and sandboxes now run as %d; run chown -R --from=%[2]d %[3]d:%d on the data directory", folder, owner, h.uid, h.gid)
		}
	}
	return nil
}

// stores reports whether a user of the host is what one of a sandbox's users is stored as.
func (h *Host) stores(uid int) bool {
	_, ok := h.ids().stored.UIDs.Inside(uid)
	return ok
}

// asSandbox calls do with the sandboxes' rights to files.
func (h *Host) asSandbox(do func() error) error {
	if !h.root {
		return do()
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if len(h.groups) > 0 {
		if err := unix.Setgroups(nil); err != nil {
			return err
		}
		defer unix.Setgroups(h.groups) //nolint:errcheck // it has just been allowed
	}
	// These cannot fail for one who could map the user. Each returns the id before.
	gid, _ := unix.SetfsgidRetGid(h.gid)
	defer unix.SetfsgidRetGid(gid) //nolint:errcheck // as above
	uid, _ := unix.SetfsuidRetUid(h.uid)
	defer unix.SetfsuidRetUid(uid) //nolint:errcheck // as above
	return do()
}

// rerun runs this binary under another name, in a new user namespace.
func (h *Host) rerun(by *forker.Forker, c forker.Command, files ...int) (p *forker.Process, err error) {
	c.Program, c.DropGroups = cmp.Or(c.Program, forker.Self), h.root || by.IDs != nil
	// The forker itself may start now.
	if p, err = by.Start(c, files...); err != nil {
		return nil, fmt.Errorf("starting a process in new namespaces: %w", err)
	}
	return p, nil
}
