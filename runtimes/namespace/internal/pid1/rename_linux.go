package pid1

import (
	"errors"
	"fmt"
	"path"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// In a sandbox with an overlay, every rename waits for the init, which lifts the folders that the overlay
// would refuse to rename. The call then always goes on in the kernel, which makes every check itself.

// RenameCalls are the calls that wait for the init in a sandbox with an overlay.
var RenameCalls = append([]uint32{unix.SYS_RENAMEAT, unix.SYS_RENAMEAT2}, oldRenameCalls...)

// maxWaitingLifts bounds the renames of folders that wait. Beyond that, all others wait too.
const maxWaitingLifts = 64

// lifter lifts folders, one at a time, on a thread that has kept its capabilities.
type lifter struct {
	overlay
	requests chan liftRequest
	// serversEnd is the other end of [overlay.pauses], until the server has it.
	serversEnd int
}

// liftRequest asks for some open folders to be lifted, which are then closed.
type liftRequest struct {
	folders []int
	wanted  func() bool
	done    func()
}

// newLifter returns nil for a sandbox with no lower layers. It needs the tree of the store, before that is mounted.
func newLifter(setup Setup, store int, inCell bool) (*lifter, error) {
	if setup.Layers == 0 {
		return nil, nil
	}
	upper, err := unix.Openat(store, filesDir, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("opening the sandbox's files: %w", err)
	}
	lock, err := openFolder(store, ".")
	if err != nil {
		return nil, fmt.Errorf("opening the sandbox's store: %w", err)
	}
	pauses, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	return &lifter{overlay: overlay{upper: upper, store: lock, pauses: pauses[0], inCell: inCell}, serversEnd: pauses[1], requests: make(chan liftRequest, maxWaitingLifts)}, nil
}

// start undoes what a crash has left of a lift, and starts the thread, unless the lifter
// is nil. The overlay must be the root by now, and no process of the sandbox may run yet.
func (l *lifter) start() (err error) {
	if l == nil {
		return nil
	} else if l.merged, err = unix.OpenTree(unix.AT_FDCWD, "/", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC); err != nil {
		return fmt.Errorf("opening the overlay: %w", err)
	}
	started := make(chan struct{})
	go func() {
		runtime.LockOSThread()
		_ = l.moveBack() // on a full disk the next lift or start tries again, and snapshots have the entries meanwhile
		close(started)
		for request := range l.requests {
			for _, folder := range request.folders {
				_ = l.liftFolder(folder, request.wanted) // the rename then fails with EXDEV
			}
			wire.Close(request.folders...)
			request.done()
		}
	}()
	<-started
	return nil
}

// liftForServer lifts a folder, and then closes a pipe. The server gives up by closing the other end.
func (l *lifter) liftForServer(folder, pipe int) {
	l.requests <- liftRequest{
		folders: []int{folder},
		wanted: func() bool {
			closed, _ := unix.Poll([]unix.PollFd{{Fd: int32(pipe)}}, 0) // after a failure the next entry asks again
			return closed <= 0
		},
		done: func() { wire.Close(pipe) },
	}
}

// handleRename returns at once, and answers when the rename can go on.
func (s *callServer) handleRename(n *notification) {
	id := n.id
	proceed := func() { s.listener.answer(response{id: id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}) }
	folders := s.foldersToLift(n)
	if len(folders) == 0 {
		proceed()
		return
	}
	s.lifter.requests <- liftRequest{folders: folders, done: proceed, wanted: func() bool { return s.listener.isWaiting(id) }}
}

// renamed is one of the two paths of a rename.
type renamed struct {
	// from is the open folder at which the lookup of path starts, with the flags in resolve.
	from    int
	path    string
	resolve uint64
	// parent is the open folder that has the last name, and entry is that name's file, or -1.
	parent, entry int
	stat          unix.Statx_t
}

func (r *renamed) close() { wire.Close(r.from, r.parent, r.entry) }

func (r *renamed) isFolder() bool { return r.entry >= 0 && r.stat.Mode&unix.S_IFMT == unix.S_IFDIR }

// find opens the entry. The kernel refuses to rename "." and "..", so those count as missing.
func (r *renamed) find() {
	if name := path.Base(r.path); name == "." || name == ".." {
		return
	} else if fd, err := openPath(r.from, r.path, unix.O_NOFOLLOW, r.resolve); err == nil {
		r.entry = fd
		_ = unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, &r.stat) // without a mode it is no folder
	}
}

// foldersToLift opens the folders that a rename moves. It returns none for a rename that would fail
// anyway, since a lift takes time and space, and leaves a process that works in the folder behind.
func (s *callServer) foldersToLift(n *notification) (folders []int) {
	p, cwd := n.parameters, int64(unix.AT_FDCWD)
	if n.call == unix.SYS_RENAMEAT {
		p[4] = 0
	} else if n.call != unix.SYS_RENAMEAT2 {
		p = [6]uint64{uint64(cwd), p[0], uint64(cwd), p[1]}
	}
	exchange := p[4]&unix.RENAME_EXCHANGE != 0
	if s.thread != nil && s.thread.become(User{}, rootCapabilities|1<<unix.CAP_SYS_PTRACE) != nil {
		return nil
	}
	old, err := s.openRenamed(n, int32(p[0]), p[1])
	defer old.close()
	if err != nil || !exchange && (!old.isFolder() || s.lifter.canRename(old.entry)) {
		return nil
	}
	target, err := s.openRenamed(n, int32(p[2]), p[3])
	defer target.close()
	if err != nil || s.thread != nil && n.impersonate(s.proc, s.listener, s.thread) != nil || !s.mayChange(old, old) || !s.mayChange(target, old) {
		return nil
	}
	if !exchange && target.entry >= 0 && (p[4]&unix.RENAME_NOREPLACE != 0 || !isEmptyFolder(target.entry)) || isWithin(target.parent, old.entry) {
		return nil
	}
	if old.isFolder() {
		folders, old.entry = append(folders, old.entry), -1
	}
	if exchange && target.isFolder() {
		folders, target.entry = append(folders, target.entry), -1
	}
	return folders
}

func (s *callServer) openRenamed(n *notification, dir int32, address uint64) (*renamed, error) {
	r := &renamed{from: -1, parent: -1, entry: -1}
	name, err := n.readPath(s.proc, address)
	if err != nil {
		return r, err
	}
	from, name, resolve, err := n.openStart(s.proc, dir, name)
	if err != nil {
		return r, err
	}
	r.from, r.path, r.resolve = from, strings.TrimRight(name, "/"), resolve
	r.find()
	return r, nil
}

// mayChange opens a path's folder, and reports whether the calling thread may move the entry old out of it or into it.
func (s *callServer) mayChange(r, old *renamed) bool {
	dir, _ := path.Split(r.path)
	parent, err := openPath(r.from, dir+".", unix.O_DIRECTORY, r.resolve)
	if err != nil {
		return false
	}
	r.parent = parent
	var stat unix.Statx_t
	err = errors.Join(unix.Statx(parent, "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS|unix.STATX_MNT_ID, &stat), unix.Faccessat2(parent, ".", unix.W_OK|unix.X_OK, unix.AT_EACCESS))
	if err != nil || stat.Mnt_id != old.stat.Mnt_id {
		return false
	} else if s.thread == nil || r.entry < 0 || stat.Mode&unix.S_ISVTX == 0 {
		return true
	}
	user := uint32(s.thread.who.UID)
	return user == stat.Uid || user == r.stat.Uid || s.thread.caps&(1<<unix.CAP_FOWNER) != 0
}

func isEmptyFolder(entry int) bool {
	err := forEachName(entry, func(string) error { return unix.ENOTEMPTY })
	return err == nil || errors.Is(err, unix.EACCES)
}

// isWithin reports whether an open folder is another, or lies in it.
func isWithin(inner, outer int) bool {
	var paths [2]string
	for i, fd := range []int{inner, outer} {
		buf := make([]byte, unix.PathMax)
		size, _ := unix.Readlink(descriptorPath(fd), buf) // a lift fails on such a path too
		paths[i] = string(buf[:max(size, 0)]) + "/"
	}
	return strings.HasPrefix(paths[0], paths[1])
}
