package namespace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/local"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/filecall"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// site implements [local.Site].
type site struct{ *Sandbox }

func (s site) Spawn(spec runtimes.Spec, stdio [3]*os.File, group local.Group) (local.Leader, error) {
	files := s.allFiles()
	if s.image != nil {
		user, err := s.account(spec.User)
		if err != nil {
			return local.Leader{}, err
		}
		files = s.filesAs(user)
	}
	program, err := local.LookPath(spec, files.Stat)
	if err != nil {
		return local.Leader{}, err
	}
	spawn := &pid1.Spawn{Program: program, Argv: spec.Argv, Env: spec.Env, Terminal: spec.Terminal != nil, Mark: group.Mark, User: files.user}
	streams := []int{int(stdio[1].Fd()), int(stdio[2].Fd())}
	if stdio[0] != nil {
		streams = append(streams, int(stdio[0].Fd()))
	}
	if group.Path != "" {
		spawn.Group = filepath.Base(group.Path)
	}
	if err := s.share(spawn, streams, group); err != nil {
		return local.Leader{}, err
	}
	// Until its exec the child has the init's descriptors, so it is given no path that could lead through them.
	var dir int
	if err := files.as("open", spec.Dir, func() (err error) {
		dir, err = files.open(spec.Dir, unix.O_PATH|unix.O_DIRECTORY, 0)
		return err
	}); err != nil {
		return local.Leader{}, fmt.Errorf("cannot enter the working directory %s: %w", spec.Dir, errors.Unwrap(err))
	}
	defer wire.Close(dir)
	leader, err := s.init.spawn(spawn, append([]int{dir}, streams...))
	if err == nil {
		return leader, nil
	}
	if _, onHost := os.Stat(program); onHost == nil && s.opts.Image == nil {
		if _, inside := s.FS.Stat(program); errors.Is(inside, fs.ErrNotExist) {
			return leader, fmt.Errorf("%s is outside what the sandbox sees; add its folder to sandbox.mounts in sandbox.toml: %w", program, err)
		}
	}
	return leader, local.StartError(program, spec.Dir, err, files.Stat)
}

// share lets a new process open its streams again, as "echo >/dev/stderr" does, and lets the init start it in its cgroup.
func (s site) share(spawn *pid1.Spawn, streams []int, group local.Group) (err error) {
	h, uid := s.host, s.host.uid
	switch {
	case s.image != nil && spawn.Terminal && spawn.User != nil:
		err = s.allFiles().do(filecall.Call{Op: filecall.Chown, UID: spawn.User.UID, GID: pid1.TTYGroup}, streams[0])
	case s.image != nil && !spawn.Terminal:
		// The process may become any user. Only those who may inspect it can reach its pipes.
		for _, fd := range streams {
			err = errors.Join(err, unix.Fchmod(fd, 0o666))
		}
	case s.image == nil && h.root:
		for _, fd := range streams {
			err = errors.Join(err, unix.Fchown(fd, h.uid, h.gid))
		}
	}
	if s.image != nil {
		uid = s.image.ids.rootUID()
	}
	if h.root && group.Path != "" {
		err = errors.Join(err, unix.Fchown(group.FD, uid, -1), unix.Fchownat(group.FD, "cgroup.procs", uid, -1, 0))
	}
	return err
}

func (s site) OpenTerminal() (master, tty *os.File, err error) {
	err = s.host.asSandbox(func() error {
		fd, err := s.allFiles().open("/dev/pts/ptmx", unix.O_RDWR|unix.O_NOCTTY, 0)
		if err != nil {
			return err
		}
		if err := unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0); err != nil {
			wire.Close(fd)
			return err
		}
		peer, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), unix.TIOCGPTPEER, unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC)
		if errno != 0 {
			wire.Close(fd)
			return errno
		}
		master, tty = os.NewFile(uintptr(fd), "terminal"), os.NewFile(peer, "tty")
		return nil
	})
	return master, tty, err
}

func (s site) DialUnix(ctx context.Context, path string) (net.Conn, error) {
	if err := context.Cause(ctx); err != nil {
		return nil, err
	}
	fd, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	socket, files := os.NewFile(uintptr(fd), path), s.allFiles()
	defer socket.Close()
	// Such a connection is made or refused at once.
	if err := files.at("connect", path, func(target int) error { return files.do(filecall.Call{Op: filecall.Connect}, target, fd) }); err != nil {
		return nil, err
	}
	return net.FileConn(socket)
}
