package pid1

import (
	"errors"
	"path"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// In a workspace that is a folder of the host, no program may become set-id, and no file
// may get another owner. But a set-id bit is ordinary on a folder, where chmod and cp -a keep the
// one that it has inherited, and an image needs both changes in its own files. A seccomp filter
// cannot tell which file a call is for, so it hands the call to the init, which makes it if it is harmless.

// handleChange makes or refuses a chmod or a chown, and answers.
func (s *callServer) handleChange(n *notification) {
	r := response{id: n.id}
	if err := s.perform(n); err != nil {
		errno, _ := errors.AsType[unix.Errno](err)
		r.errno = -int32(max(errno, unix.EPERM))
	}
	s.listener.answer(r)
}

// handleRuntimeChown lets a cell's runtime change the owner of one of the sandbox's own files. For one of the host's it only reports success.
func (s *callServer) handleRuntimeChown(n *notification) {
	r := response{id: n.id}
	if own, err := s.runtimeHasOwn(n); err != nil {
		errno, _ := errors.AsType[unix.Errno](err)
		r.errno = -int32(max(errno, unix.EPERM))
	} else if own {
		r.flags = unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE
	}
	s.listener.answer(r)
}

// runtimeHasOwn is [callServer.isOwn] for the descriptor of a runtime's call. The runtime has its own copy of the mounts,
// so the file is looked up by its path. If it has been removed or renamed, a folder above it is on the same mount.
func (s *callServer) runtimeHasOwn(n *notification) (bool, error) {
	if err := s.thread.become(User{}, rootCapabilities|1<<unix.CAP_SYS_PTRACE); err != nil {
		return false, err
	}
	seen := make([]byte, unix.PathMax)
	size, err := unix.Readlinkat(s.proc, n.procFile("fd/"+strconv.Itoa(int(n.change().dir))), seen)
	if err != nil {
		return false, err
	}
	for name := pathInFiles(string(seen[:size])); ; name = path.Dir(name) {
		var info unix.Statx_t
		if err := unix.Statx(unix.AT_FDCWD, name, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_MNT_ID, &info); err == nil || name == "/" {
			return s.isOwn(&info), err
		}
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
func (s *callServer) perform(n *notification) error {
	c := n.change()
	file, err := s.openTarget(n, c)
	if err != nil {
		return err
	}
	defer wire.Close(file)
	var info unix.Statx_t
	if err := unix.Statx(file, "", unix.AT_EMPTY_PATH, unix.STATX_TYPE|unix.STATX_MNT_ID, &info); err != nil {
		return err
	}
	switch own := s.isOwn(&info); {
	case c.isChown && own:
		return unix.Fchownat(file, "", int(int32(c.values[0])), int(int32(c.values[1])), unix.AT_EMPTY_PATH)
	case c.isChown:
		// The file keeps its owner. A refusal would fail each tar and cp -a that root runs there.
		return unix.Fchownat(file, "", -1, -1, unix.AT_EMPTY_PATH)
	case own || info.Mode&unix.S_IFMT == unix.S_IFDIR:
		return unix.Fchmodat(s.proc, "self/fd/"+strconv.Itoa(file), uint32(c.values[0]), 0)
	}
	return unix.EPERM
}

// openTarget finds the file of a change as the caller would, and leaves the thread with the caller's rights.
func (s *callServer) openTarget(n *notification, c change) (file int, err error) {
	if s.thread != nil {
		if err := s.thread.become(User{}, rootCapabilities|1<<unix.CAP_SYS_PTRACE); err != nil {
			return 0, err
		}
	}
	var name string
	if !c.byDescriptor {
		if name, err = n.readPath(s.proc, c.name); err != nil {
			return 0, unix.EPERM
		} else if name == "" && c.flags&unix.AT_EMPTY_PATH == 0 {
			return 0, unix.ENOENT
		}
	}
	from, name, resolve, err := n.openStart(s.proc, c.dir, name)
	if err != nil {
		return 0, err
	}
	if s.thread != nil {
		err = n.impersonate(s.proc, s.listener, s.thread)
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
