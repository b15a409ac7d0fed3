package forker

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// An init function runs before the server's packages are set up, which keeps the
// forker small, and on the main thread, whose end is what kills the children.
func init() {
	if len(os.Args) > 0 && os.Args[0] == Name {
		serve(controlFD)
		os.Exit(0)
	}
}

// serve returns when the server has gone.
func serve(conn wire.Conn) {
	unix.CloseOnExec(int(conn))
	_ = os.WriteFile("/proc/self/comm", []byte(Name), 0) // it is only for ps
	// The first has Linux reap the children. The rest are meant for the server.
	signal.Ignore(unix.SIGCHLD, unix.SIGHUP, unix.SIGINT, unix.SIGTERM)
	for {
		var c Command
		files, err := conn.Receive(&c)
		if err != nil {
			return
		}
		if c.Program == "" {
			_ = conn.Send(reply{}) // if the server has gone, the next Receive says so
			continue
		}
		pid, pidfd, err := c.fork(files)
		if wire.Close(files...); err != nil {
			err = conn.Send(reply{Failure: wire.NewFailure(err)})
		} else {
			err = errors.Join(conn.Send(reply{PID: pid}, pidfd), unix.Close(pidfd))
		}
		if err != nil {
			return
		}
	}
}

func (c Command) fork(files []int) (pid, pidfd int, err error) {
	who := c.Who
	sys := &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | c.Namespaces,
		UidMappings: who.UIDs,
		GidMappings: who.GIDs,
		Credential:  &syscall.Credential{Uid: uint32(who.UIDs[0].ContainerID), Gid: uint32(who.GIDs[0].ContainerID), NoSetGroups: !c.DropGroups},
		// In a session of its own, it is reaped as an orphan if it outlasts the forker.
		GidMappingsEnableSetgroups: c.DropGroups, Setsid: true, Pdeathsig: syscall.SIGKILL, PidFD: &pidfd,
		AmbientCaps: []uintptr{
			unix.CAP_SYS_ADMIN, unix.CAP_SYS_RESOURCE, unix.CAP_SETPCAP, unix.CAP_NET_ADMIN, unix.CAP_NET_RAW, unix.CAP_NET_BIND_SERVICE,
			unix.CAP_DAC_OVERRIDE, unix.CAP_DAC_READ_SEARCH, unix.CAP_FOWNER, unix.CAP_CHOWN, unix.CAP_FSETID,
		},
	}
	if c.Cgroup != "" {
		if sys.CgroupFD, err = unix.Open(c.Cgroup, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
			return 0, 0, &os.PathError{Op: "open", Path: c.Cgroup, Err: err}
		}
		defer wire.Close(sys.CgroupFD)
		sys.UseCgroupFD = true
	}
	descriptors := []uintptr{0, 1, 2} // all are /dev/null
	for _, fd := range files {
		descriptors = append(descriptors, uintptr(fd))
	}
	if c.Owner != 0 {
		restore, err := actAs(c.Owner, c.Processes)
		if err != nil {
			return 0, 0, fmt.Errorf("becoming user %d: %w", c.Owner, err)
		}
		defer restore()
	}
	pid, err = syscall.ForkExec(c.Program, []string{c.Name}, &syscall.ProcAttr{Env: os.Environ(), Files: descriptors, Sys: sys})
	return pid, pidfd, err
}

// actAs makes the calling thread, which is root, another user with a limit on processes.
// The thread keeps its capabilities and its rights to files.
func actAs(uid int, processes uint64) (restore func(), err error) {
	header, limit := unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, unix.Rlimit{}
	var caps [2]unix.CapUserData
	if err := errors.Join(unix.Capget(&header, &caps[0]), unix.Getrlimit(unix.RLIMIT_NPROC, &limit)); err != nil {
		return nil, err
	}
	// The saved id stays 0. Package syscall would change every thread.
	become := func(uid int, processes uint64) error {
		if _, _, errno := unix.RawSyscall(unix.SYS_SETRESUID, uintptr(uid), uintptr(uid), 0); errno != 0 {
			return errno
		}
		return errors.Join(unix.Setfsuid(0), unix.Capset(&header, &caps[0]), unix.Setrlimit(unix.RLIMIT_NPROC, &unix.Rlimit{Cur: processes, Max: limit.Max}))
	}
	restore = func() {
		if become(0, limit.Cur) != nil {
			os.Exit(1) // the server starts another forker
		}
	}
	if err := become(uid, min(cmp.Or(processes, limit.Cur), limit.Max)); err != nil {
		restore()
		return nil, err
	}
	return restore, nil
}
