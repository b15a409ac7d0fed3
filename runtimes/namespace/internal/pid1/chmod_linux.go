package pid1

import (
	"errors"
	"runtime"
	"slices"
	"strconv"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// In a workspace that is a folder of the host, no program may become set-id, and no file
// may get another owner. But a set-id bit is ordinary on a folder, where chmod and cp -a keep the
// one that it has inherited, and an image needs both changes in its own files. A seccomp filter
// cannot tell which file a call is for, so it hands the call to the init, which makes it if it is harmless.

// response is struct seccomp_notif_resp.
type response struct {
	id    uint64
	_     int64
	errno int32
	flags uint32
}

// modeGuard serves those calls on a thread of its own.
type modeGuard struct {
	proc, listener int
	// thread is nil without an image. The thread then has the one user's rights for good.
	thread *actor
	// ownMounts has the ids of an image's mounts that hold nothing of the host.
	ownMounts []uint64
	// lifter serves the renames, which come through the same listener. It is nil without an overlay.
	lifter *lifter
}

// startModeGuard starts the thread. It serves the seccomp listener that it is sent, if any.
func startModeGuard(image *ImageSetup, lifter *lifter, listener <-chan int) (err error) {
	g := &modeGuard{lifter: lifter}
	if g.proc, err = openPath(unix.AT_FDCWD, "/proc", unix.O_DIRECTORY, 0); err != nil {
		return err
	}
	if image != nil {
		g.thread = &actor{oneID: !image.ManyIDs}
		for _, name := range []string{"/", "/dev/pts", "/dev/shm", scratch} {
			var info unix.Statx_t
			if unix.Statx(unix.AT_FDCWD, name, 0, unix.STATX_MNT_ID, &info) == nil { // an image may have something else there
				g.ownMounts = append(g.ownMounts, info.Mnt_id)
			}
		}
	}
	confined := make(chan error)
	go func() {
		runtime.LockOSThread()
		var err error
		if image == nil {
			_, err = confine(filterRules{}, 0)
		}
		confined <- err
		if fd, ok := <-listener; ok {
			g.listener = fd
			g.serve()
		}
	}()
	return <-confined
}

// serve answers calls until the listener fails. They then fail with ENOSYS.
func (g *modeGuard) serve() {
	defer wire.Close(g.listener)
	for {
		var n notification
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(g.listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&n)))
		if errno == unix.EINTR || errno == unix.ENOENT {
			continue
		} else if errno != 0 {
			return
		} else if g.lifter.hear(g, n) {
			continue
		}
		r := response{id: n.id}
		if err := g.perform(&n); err != nil {
			errno, _ := errors.AsType[unix.Errno](err)
			r.errno = -int32(max(errno, unix.EPERM))
		}
		_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(g.listener), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&r))) // the caller may have gone
	}
}

// change is a chmod or a chown, in any of their forms.
type change struct {
	dir int32
	// name is the address of a path. It is not used if byDescriptor is set.
	name         uint64
	byDescriptor bool
	flags        uint64 // of AT_
	isChown      bool
	// values are the mode, or the user and the group.
	values []uint64
}

func (n *notification) change() change {
	p := n.parameters
	switch n.call {
	case unix.SYS_FCHMOD, unix.SYS_FCHOWN:
		return change{dir: int32(p[0]), byDescriptor: true, isChown: n.call == unix.SYS_FCHOWN, values: p[1:]}
	case unix.SYS_FCHMODAT:
		return change{dir: int32(p[0]), name: p[1], values: p[2:]}
	case unix.SYS_FCHMODAT2:
		return change{dir: int32(p[0]), name: p[1], flags: p[3], values: p[2:]}
	case unix.SYS_FCHOWNAT:
		return change{dir: int32(p[0]), name: p[1], flags: p[4], isChown: true, values: p[2:]}
	}
	flags, isChown := oldChownCalls[n.call]
	return change{dir: unix.AT_FDCWD, name: p[0], flags: flags, isChown: isChown, values: p[1:]}
}

// perform makes the caller's call if it is harmless. It checks and changes one
// descriptor, so the caller cannot swap in another file between the two.
func (g *modeGuard) perform(n *notification) error {
	c := n.change()
	file, err := g.openTarget(n, c)
	if err != nil {
		return err
	}
	defer wire.Close(file)
	var info unix.Statx_t
	if err := unix.Statx(file, "", unix.AT_EMPTY_PATH, unix.STATX_TYPE|unix.STATX_MNT_ID, &info); err != nil {
		return err
	}
	switch own := slices.Contains(g.ownMounts, info.Mnt_id); {
	case c.isChown && own:
		return unix.Fchownat(file, "", int(int32(c.values[0])), int(int32(c.values[1])), unix.AT_EMPTY_PATH)
	case c.isChown:
		// The file keeps its owner. A refusal would fail each tar and cp -a that root runs there.
		return unix.Fchownat(file, "", -1, -1, unix.AT_EMPTY_PATH)
	case own || info.Mode&unix.S_IFMT == unix.S_IFDIR:
		return unix.Fchmodat(g.proc, "self/fd/"+strconv.Itoa(file), uint32(c.values[0]), 0)
	}
	return unix.EPERM
}

// openTarget finds the file of a change as the caller would, and leaves the thread with the caller's rights.
func (g *modeGuard) openTarget(n *notification, c change) (file int, err error) {
	if g.thread != nil {
		if err := g.thread.become(User{}, rootCapabilities|1<<unix.CAP_SYS_PTRACE); err != nil {
			return 0, err
		}
	}
	var name string
	if !c.byDescriptor {
		if name, err = n.readPath(g.proc, c.name); err != nil {
			return 0, unix.EPERM
		} else if name == "" && c.flags&unix.AT_EMPTY_PATH == 0 {
			return 0, unix.ENOENT
		}
	}
	from, name, resolve, err := n.openStart(g.proc, c.dir, name)
	if err != nil {
		return 0, err
	}
	if g.thread != nil {
		err = n.impersonate(g.proc, g.listener, g.thread)
	}
	if err == nil && name == "" {
		return from, nil
	}
	defer wire.Close(from)
	if err != nil {
		return 0, err
	} else if c.flags&unix.AT_SYMLINK_NOFOLLOW != 0 {
		return openPath(from, name, unix.O_NOFOLLOW, resolve)
	}
	return openPath(from, name, 0, resolve)
}
