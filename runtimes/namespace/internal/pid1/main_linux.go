package pid1

import (
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// Doing this in an init function spares each sandbox the time and memory of
// setting up the server's packages, and works in any program that embeds it.
func init() {
	if len(os.Args) > 0 && os.Args[0] == Name && os.Getpid() == 1 {
		run()
	}
}

// server is the state of an init. Linux keeps capabilities and seccomp filters
// for each thread: the one that forks has lost its privileges for good, and
// only mounting and marking are done on another that has kept them.
type server struct {
	conn       wire.Conn
	root       *root
	cgroup     int // the tree of the sandbox's version 2 group, or -1
	null       int
	privileged chan func()
	reaper     reaper
	lifter     *lifter // nil without an overlay
	processes  uint64  // the sandbox's limit, or zero
	noListener string  // see [Reply]
	runner     *runner // nil but in a cell
}

// run reaps on the main thread, and never returns.
func run() {
	s := &server{conn: controlFD, cgroup: -1, privileged: make(chan func()), reaper: reaper{born: make(chan struct{}, 1)}}
	// Whatever the server was started with, and did not close, is not the sandbox's.
	s.failIf(unix.CloseRange(controlFD, math.MaxUint32, unix.CLOSE_RANGE_CLOEXEC))
	var setup Setup
	files, err := s.conn.Receive(&setup)
	if err == nil && setup.Runner != nil {
		handed, failed := s.startRunner(setup.Runner, files)
		s.failIf(failed)
		s.failIf(s.conn.Send(Reply{}, handed...))
		wire.Close(handed...)
		setup = Setup{}
		files, err = s.conn.Receive(&setup)
	}
	if err != nil {
		os.Exit(1)
	}
	handed, tasks, err := s.setUp(setup, files)
	s.failIf(err)
	go func() {
		runtime.LockOSThread()
		for do := range s.privileged {
			do()
		}
	}()
	ready, answered := make(chan error), make(chan struct{})
	go func() {
		runtime.LockOSThread()
		ready <- s.becomeSpawner(setup, tasks)
		<-answered
		for s.serve() == nil { //nolint:revive // serving is the loop's work
		}
		os.Exit(0)
	}()
	// A thread that this one started afterwards would be born without privileges.
	s.failIf(<-ready)
	_, err = confine(filterRules{noSetID: setup.NoSetID}, 0)
	s.failIf(err)
	s.failIf(s.conn.Send(Reply{NoListener: s.noListener}, handed...))
	wire.Close(handed...)
	close(answered)
	s.reaper.run()
}

// asPrivileged calls do on the thread that has kept its capabilities and has no filter.
func (s *server) asPrivileged(do func()) {
	done := make(chan struct{})
	s.privileged <- func() {
		defer close(done)
		do()
	}
	<-done
}

func (s *server) failIf(err error) {
	if err != nil {
		_ = s.conn.Send(Reply{Failure: wire.NewFailure(err)}) // the server may have gone
		os.Exit(1)
	}
}

// yieldMemoryFirst has a sandbox go before the server, where the machine itself runs out of memory.
func yieldMemoryFirst() {
	_ = os.WriteFile("/proc/self/oom_score_adj", []byte("500"), 0) // it may be higher already
}

// joinCgroups moves the calling thread to the version 1 groups of some "tasks" files, and closes them.
func joinCgroups(tasks []int) error {
	defer wire.Close(tasks...)
	for _, fd := range tasks {
		if _, err := unix.Write(fd, []byte("0")); err != nil {
			return fmt.Errorf("joining a cgroup: %w", err)
		}
	}
	return nil
}

func (s *server) setUp(setup Setup, files []int) (handed, tasks []int, err error) {
	yieldMemoryFirst()
	_ = os.WriteFile("/proc/self/comm", []byte(Name), 0) // it is only for ps
	if err := setup.Image.shieldLimits(); err != nil {
		return nil, nil, err
	}
	// This keeps the sandbox out of this process's memory and descriptors.
	if err := errors.Join(unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0), unix.Sethostname([]byte(setup.Hostname))); err != nil {
		return nil, nil, err
	}
	unix.Umask(0o022)
	trees := files[:1+setup.Layers]
	if tasks = files[len(trees):]; setup.Cgroup {
		s.cgroup, tasks = tasks[0], tasks[1:]
	}
	if s.lifter, err = newLifter(setup, trees[0], s.runner != nil); err != nil {
		return nil, nil, err
	}
	if s.root, err = buildRoot(setup, trees, s.runner != nil); err != nil {
		return nil, nil, err
	}
	if err := s.lifter.start(); err != nil {
		return nil, nil, err
	}
	if s.null, err = unix.Open("/dev/null", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		return nil, nil, err
	}
	top, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, nil, err
	}
	segments, err := unix.Open("/proc/sysvipc/shm", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil { // a kernel without System V IPC has an empty table
		if segments, err = unix.Open("/dev/null", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
			return nil, nil, err
		}
	}
	listeners, err := listen(setup.Port)
	if err == nil && setup.Image != nil {
		var workers []int
		workers, err = startFileWorkers()
		listeners = append(listeners, workers...)
	}
	if s.lifter != nil {
		listeners = append(listeners, s.lifter.serversEnd)
	}
	ignoreSandboxSignals()
	return append([]int{top, segments}, listeners...), tasks, err
}

// becomeSpawner gives the calling thread all that the sandbox's processes inherit.
func (s *server) becomeSpawner(setup Setup, tasks []int) error {
	s.asPrivileged(func() {}) // waits until the privileged thread has started
	listeners := make(chan listener, 1)
	if setup.NoSetID || s.lifter != nil {
		if err := startCallServer(setup.Image, &s.root.own, s.lifter, listeners); err != nil {
			return err
		}
	}
	startSpareThreads()
	if err := joinCgroups(tasks); err != nil {
		return err
	}
	if s.processes = setup.Processes; s.processes > 0 {
		setup.Processes += OwnThreads
	}
	// A limit of 1, unlike 0, also keeps a core dump from the host's crash reporter.
	if err := errors.Join(lower(unix.RLIMIT_NPROC, setup.Processes), lower(unix.RLIMIT_FSIZE, setup.FileSize), lower(unix.RLIMIT_CORE, 1)); err != nil {
		return err
	}
	defer close(listeners)
	rules := filterRules{noSetID: setup.NoSetID, keepMark: !setup.Cgroup, image: setup.Image}
	rules.askForOwnersAndModes, rules.askForRenames = setup.NoSetID, s.lifter != nil
	if s.runner != nil && s.lifter != nil { // this thread will fork nothing
		listeners <- s.runner.calls
		rules.askForRenames = false
	}
	if rules.askForOwnersAndModes || rules.askForRenames {
		l, err := confineWithListener(rules)
		if err == nil {
			listeners <- l
			return nil
		}
		// A process can have only one seccomp listener, and a container's runtime may have installed it.
		s.noListener = err.Error()
		rules.askForOwnersAndModes, rules.askForRenames = false, false
	}
	_, err := confine(rules, 0)
	return err
}

// serve answers one request.
func (s *server) serve() error {
	var request Request
	files, err := s.conn.Receive(&request)
	if err != nil {
		return err
	}
	var reply Reply
	switch {
	case request.Spawn != nil:
		return s.spawn(request.Spawn, files)
	case request.Socket != 0:
		return s.sendFile(unix.Socket(request.Socket, unix.SOCK_STREAM|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0))
	case request.Share:
		var tree int
		s.asPrivileged(func() { tree, err = s.root.share() })
		return s.sendFile(tree, err)
	case request.Gateway:
		return s.sendGatewaySockets()
	case request.Lift && s.lifter != nil:
		s.lifter.liftForServer(files[0], files[1])
		return s.conn.Send(reply)
	case request.Inotify:
		return s.sendFile(unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK))
	case request.SignalAll != 0:
		_ = unix.Kill(-1, request.SignalAll) // there may be none
	case request.FileSize != 0:
		s.asPrivileged(func() { limitFiles(request.FileSize) })
	case request.RemoveSegments != nil:
		s.asPrivileged(func() {
			for _, id := range request.RemoveSegments {
				_, _ = unix.SysvShmCtl(id, unix.IPC_RMID, nil) // it may have just gone
			}
		})
	default:
		s.asPrivileged(func() { reply.Skipped = s.root.addAll(request.Mounts, files) })
	}
	wire.Close(files...)
	return s.conn.Send(reply)
}

// sendFile answers with something that had to be opened in the sandbox's namespaces.
func (s *server) sendFile(fd int, err error) error {
	if err != nil {
		return s.conn.Send(Reply{Failure: wire.NewFailure(err)})
	}
	defer wire.Close(fd)
	return s.conn.Send(Reply{}, fd)
}

func (s *server) spawn(spawn *Spawn, files []int) error {
	var pidfd int
	pid, err := s.reaper.adopt(func() (int, error) { return s.fork(spawn, files, &pidfd) })
	wire.Close(files...)
	if err != nil {
		return s.conn.Send(Reply{Failure: wire.NewFailure(err)})
	}
	defer wire.Close(pidfd)
	return s.conn.Send(Reply{PID: pid}, pidfd)
}

func (s *server) fork(spawn *Spawn, files []int, pidfd *int) (pid int, err error) {
	stdin := s.null
	if len(files) > 3 {
		stdin = files[3]
	}
	if err := unix.Fchdir(files[0]); err != nil {
		return 0, err
	}
	sys := &syscall.SysProcAttr{Setsid: true, Setctty: spawn.Terminal, PidFD: pidfd, UseCgroupFD: spawn.Group != "", Credential: spawn.User.credential()}
	if spawn.User != nil {
		defer hideMemory() // the child shares it until its exec
	}
	if sys.UseCgroupFD {
		if sys.CgroupFD, err = unix.Openat(s.cgroup, spawn.Group, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0); err != nil {
			return 0, fmt.Errorf("opening a cgroup: %w", err)
		}
		defer wire.Close(sys.CgroupFD)
		s.root.aliasGroup(s.cgroup, spawn.Group)
	}
	if spawn.Mark != 0 {
		defer s.setMark(s.setMark(spawn.Mark))
	}
	attr := &syscall.ProcAttr{Env: spawn.Env, Files: []uintptr{uintptr(stdin), uintptr(files[1]), uintptr(files[2])}, Sys: sys}
	return forkWithin(s.processes, func() (int, error) { return syscall.ForkExec(spawn.Program, spawn.Argv, attr) })
}
