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
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// site implements [local.Site].
type site struct{ *Sandbox }

func (s site) Spawn(spec runtimes.Spec, stdio [3]*os.File, group local.Group) (local.Leader, error) {
	program, err := local.LookPath(spec, s.FS.Stat)
	if err != nil {
		return local.Leader{}, err
	}
	spawn := &pid1.Spawn{Program: program, Argv: spec.Argv, Env: spec.Env, Terminal: spec.Terminal != nil, Mark: group.Mark}
	streams := []int{int(stdio[1].Fd()), int(stdio[2].Fd())}
	if stdio[0] != nil {
		streams = append(streams, int(stdio[0].Fd()))
	}
	if group.Path != "" {
		spawn.Group = filepath.Base(group.Path)
	}
	if h := s.host; h.root {
		// Only its owner can open a pipe again, as "echo >/dev/stderr" does.
		for _, fd := range streams {
			err = errors.Join(err, unix.Fchown(fd, h.uid, h.gid))
		}
		if group.Path != "" {
			err = errors.Join(err, unix.Fchown(group.FD, h.uid, -1), unix.Fchownat(group.FD, "cgroup.procs", h.uid, -1, 0))
		}
		if err != nil {
			return local.Leader{}, err
		}
	}
	// Until its exec the child has the init's descriptors, so it is given no path that could lead through them.
	var dir int
	if err := s.host.asSandbox(func() (err error) {
		dir, err = s.allFiles().open(spec.Dir, unix.O_PATH|unix.O_DIRECTORY, 0)
		return err
	}); err != nil {
		return local.Leader{}, fmt.Errorf("cannot enter the working directory %s: %w", spec.Dir, err)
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
	return leader, local.StartError(program, spec.Dir, err, s.FS.Stat)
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

func (s site) DialUnix(ctx context.Context, path string) (conn net.Conn, err error) {
	err = s.allFiles().at("connect", path, func(fd int) error {
		conn, err = new(net.Dialer).DialContext(ctx, "unix", byDescriptor(fd))
		return err
	})
	return conn, err
}
