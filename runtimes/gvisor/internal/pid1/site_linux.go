package pid1

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/guest"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
	"github.com/sandhost/sandhost/runtimes/local"
)

// ttyGroup owns terminals, on Debian and most other systems.
const ttyGroup = 5

// site starts and reaps the sandbox's processes.
type site struct {
	null *os.File
	// forks go to the one thread whose capabilities and cgroup a child should inherit.
	forks chan func()
	born  chan struct{}
	limit processLimit

	mu sync.Mutex // held from a fork until its id is in awaited
	// awaited has a channel for the status of each leader. A terminal's helper has nil.
	awaited map[int]chan syscall.WaitStatus
}

func newSite() (*site, error) {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return nil, err
	}
	s := &site{null: null, forks: make(chan func()), born: make(chan struct{}, 1), limit: openProcessLimit(), awaited: map[int]chan syscall.WaitStatus{}}
	ready := make(chan error)
	go func() {
		runtime.LockOSThread()
		ready <- limitChildren()
		for fork := range s.forks {
			fork()
		}
	}()
	go s.reap()
	return s, <-ready
}

// onForkThread calls do on the thread that forks.
func (s *site) onForkThread(do func()) {
	done := make(chan struct{})
	s.forks <- func() {
		defer close(done)
		do()
	}
	<-done
}

// reap reaps every process that ends, and never returns.
func (s *site) reap() {
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, unix.WALL, nil)
		if errors.Is(err, unix.ECHILD) {
			<-s.born
		}
		if err != nil || status.Stopped() { // a child may have asked to be traced
			continue
		}
		s.mu.Lock()
		if exit := s.awaited[pid]; exit != nil {
			exit <- status
		}
		delete(s.awaited, pid)
		s.mu.Unlock()
	}
}

// hasOrphans reports whether a process runs that has lost its parent, as a daemon has.
func (s *site) hasOrphans() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, pid := range guest.Processes() {
		if _, known := s.awaited[pid]; !known {
			if state, parent := readState(pid); parent == 1 && state != 'Z' {
				return true
			}
		}
	}
	return false
}

// siteAs implements [local.Site] for one user.
type siteAs struct {
	*site
	user *wire.User
}

func (s siteAs) stat(name string) (fs.FileInfo, error) {
	return as(s.user, func() (fs.FileInfo, error) { return os.Stat(name) })
}

func (s siteAs) Spawn(spec runtimes.Spec, stdio [3]*os.File, group local.Group) (leader local.Leader, err error) {
	program := spec.Argv[0]
	if !strings.Contains(program, "/") { // a path needs no search, and so no change of user
		if program, err = as(s.user, func() (string, error) { return local.LookPath(spec, os.Stat) }); err != nil {
			return leader, err
		}
	}
	if err := s.share(stdio, spec.Terminal != nil); err != nil {
		return leader, fmt.Errorf("giving the process its streams: %w", err)
	}
	if stdio[0] == nil {
		stdio[0] = s.null
	}
	exit := make(chan syscall.WaitStatus, 1)
	var helper *terminalHelper
	s.onForkThread(func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if err = s.limit.admit(s.user); err != nil {
			return
		}
		local.ForkMarked(group.Mark, func() {
			if spec.Terminal != nil {
				leader.PID, helper, err = forkOnTerminal(program, spec, s.user, stdio[0])
			} else {
				leader.PID, err = forkOnPipes(program, spec, s.user, stdio)
			}
		})
		if err == nil {
			s.awaited[leader.PID] = exit
		}
		if helper != nil {
			s.awaited[helper.pid] = nil
		}
	})
	select {
	case s.born <- struct{}{}:
	default:
	}
	if err != nil {
		// The folder's own entry needs the right to enter it.
		return leader, local.StartError(program, spec.Dir, err, func(dir string) (fs.FileInfo, error) { return s.stat(dir + "/.") })
	}
	leader.Wait = func() syscall.WaitStatus { return <-exit }
	if helper != nil {
		leader.Helper, leader.Foreground = helper.pid, helper.foreground
		leader.Wait = func() syscall.WaitStatus {
			defer helper.hangUp()
			return <-exit
		}
	}
	return leader, nil
}

func forkOnPipes(program string, spec runtimes.Spec, user *wire.User, stdio [3]*os.File) (pid int, err error) {
	sys := &syscall.SysProcAttr{Setsid: true}
	if user != nil {
		defer hideMemory() // the child shares it until its exec
		sys.Credential = &syscall.Credential{Uid: uint32(user.UID), Gid: uint32(user.GID), Groups: groupsOf(user)}
	}
	return syscall.ForkExec(program, spec.Argv, &syscall.ProcAttr{
		Dir: spec.Dir, Env: spec.Env, Files: []uintptr{stdio[0].Fd(), stdio[1].Fd(), stdio[2].Fd()}, Sys: sys,
	})
}

// share lets a new process open its streams again, as "echo >/dev/stderr" does.
func (s siteAs) share(stdio [3]*os.File, terminal bool) (err error) {
	if terminal && s.user != nil {
		return stdio[0].Chown(s.user.UID, ttyGroup)
	}
	// gVisor cannot change the mode of a pipe, so only this user and root can open it again.
	for _, pipe := range stdio {
		if pipe != nil && s.user != nil {
			err = errors.Join(err, pipe.Chown(s.user.UID, s.user.GID))
		}
	}
	return err
}

func (siteAs) OpenTerminal() (master, tty *os.File, err error) {
	if master, err = os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		return nil, nil, err
	}
	var number uint32
	fd := int(master.Fd())
	if err = unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0); err == nil {
		number, err = unix.IoctlGetUint32(fd, unix.TIOCGPTN)
	}
	if err == nil {
		fd, err = unix.Open("/dev/pts/"+strconv.Itoa(int(number)), unix.O_RDWR|unix.O_NOCTTY|unix.O_CLOEXEC, 0)
	}
	if err != nil {
		return nil, nil, errors.Join(err, master.Close())
	}
	return master, os.NewFile(uintptr(fd), "tty"), nil
}

func (s siteAs) DialUnix(ctx context.Context, path string) (net.Conn, error) {
	// A socket's address holds about 100 bytes, and a path may be longer.
	socket, err := unix.Open(path, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &fs.PathError{Op: "connect", Path: path, Err: err}
	}
	defer unix.Close(socket)
	return new(net.Dialer).DialContext(ctx, "unix", "/proc/self/fd/"+strconv.Itoa(socket))
}
