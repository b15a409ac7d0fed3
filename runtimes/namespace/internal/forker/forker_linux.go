// Package forker starts processes in new user namespaces, by way of a small
// process of its own.
//
// Such a start needs a real fork, which copies the page tables and descriptors
// of the process that does it. The server's grow with every sandbox, and the
// forker's do not. It is this same binary under the name [Name]. It ends when
// the server does, and Linux then kills all that it has started.
package forker

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// Name is the first argument under which the binary is a forker.
const Name = "sandhost-forker"

// Self is the path by which a process runs its own binary again.
const Self = "/proc/self/exe"

const controlFD = 3

// Command describes a process. In its namespace it has the capabilities to
// mount, to set up a network and to reach its user's files.
type Command struct {
	// Program is run with Name as its only argument.
	Program, Name string
	Who           Identity
	// DropGroups sheds the server's other groups, and lets the process set its own.
	// Only root may ask for it, or a forker that has IDs.
	DropGroups bool
	// Owner, unless it is zero, is the user who creates the namespace. Linux counts all of a
	// namespace's processes towards its creator, and holds them to Processes unless that is zero.
	Owner     int
	Processes uint64
	// Namespaces are the flags of those that it gets besides.
	Namespaces uintptr
	// Cgroup is the path of the version 2 group that it starts in, or "".
	Cgroup string
}

type reply struct {
	Failure *wire.Failure `json:",omitempty"`
	PID     int           `json:",omitempty"`
}

// errLost says that the forker has ended, and so has all that it started.
var errLost = errors.New("the " + Name + " process has ended")

// Forker is the server's end. The zero value is ready: its process starts on
// first use, and again if it has been killed.
type Forker struct {
	// IDs, if set, puts a plain user's forker in a user namespace with these subordinate
	// ids. It can then hand them on by itself, and its commands name ids as it sees them.
	IDs *Identity

	mu     sync.Mutex
	cmd    *exec.Cmd // nil while there is none
	conn   wire.Conn
	closed bool
}

// Start starts a process. Its descriptor 3 is a socket that leads to
// [Process.Conn], and files follow that.
func (f *Forker) Start(c Command, files ...int) (*Process, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer wire.Close(pair[1])
	files = append([]int{pair[1]}, files...)
	f.mu.Lock()
	defer f.mu.Unlock()
	pid, pidfd, err := f.ask(c, files)
	if errors.Is(err, errLost) {
		pid, pidfd, err = f.ask(c, files)
	}
	if err != nil {
		wire.Close(pair[0])
		return nil, err
	}
	return newProcess(pid, pidfd, wire.Conn(pair[0])), nil
}

// Launch starts the forker's process now, unless it runs.
func (f *Forker) Launch() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.launch()
}

// ask needs f.mu, as do launch and stop.
func (f *Forker) ask(c Command, files []int) (pid, pidfd int, err error) {
	if err := f.launch(); err != nil {
		return 0, 0, err
	}
	if err := f.conn.Send(c, files...); errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		return 0, 0, f.lost()
	} else if err != nil {
		return 0, 0, err
	}
	var r reply
	switch received, err := f.conn.Receive(&r); {
	case errors.Is(err, unix.EMFILE):
		return 0, 0, err // the process ends when its socket is closed
	case err != nil:
		return 0, 0, f.lost()
	case r.Failure != nil:
		return 0, 0, r.Failure
	default:
		return r.PID, received[0], nil
	}
}

func (f *Forker) launch() error {
	if f.closed {
		return os.ErrClosed
	} else if f.cmd != nil {
		return nil
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	theirs := os.NewFile(uintptr(pair[1]), "socket")
	defer theirs.Close()
	cmd := &exec.Cmd{
		Path: Self, Args: []string{Name}, Dir: "/", Env: environment, ExtraFiles: []*os.File{theirs},
		// A group of its own spares it the keys of the server's terminal.
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if f.IDs != nil {
		cmd.SysProcAttr.Cloneflags = unix.CLONE_NEWUSER
		cmd.SysProcAttr.AmbientCaps = []uintptr{unix.CAP_SETUID, unix.CAP_SETGID, unix.CAP_SETFCAP, unix.CAP_KILL, unix.CAP_SYS_ADMIN, unix.CAP_DAC_OVERRIDE}
	}
	if err := cmd.Start(); err != nil {
		wire.Close(pair[0])
		return err
	}
	f.cmd, f.conn = cmd, wire.Conn(pair[0])
	if f.IDs == nil {
		return nil
	}
	// newuidmap refuses a process that is still in its exec, so the forker must first answer an empty command.
	_ = theirs.Close() // or the answer of a forker that has ended would be waited for
	if err = f.conn.Send(Command{}); err == nil {
		_, err = f.conn.Receive(&reply{})
	}
	if err == nil {
		err = f.IDs.grant(cmd.Process.Pid)
	}
	if err != nil {
		f.stop()
	}
	return err
}

// environment is that of the forker and all that it starts. An init has two threads
// that wait in system calls. With a third processor to spare, Go lets each keep its
// own; with fewer, a thread that wakes may have to wait for one.
var environment = []string{"GOMAXPROCS=3", "GORACE=atexit_sleep_ms=0"}

func (f *Forker) lost() error { return fmt.Errorf("%w (%v)", errLost, f.stop()) }

func (f *Forker) stop() *os.ProcessState {
	cmd := f.cmd
	f.cmd = nil
	wire.Close(int(f.conn))
	_ = cmd.Process.Kill() // it may have ended
	_ = cmd.Wait()         // the state says how
	return cmd.ProcessState
}

// Close ends the forker, and so whatever it has started.
func (f *Forker) Close() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed = true; f.cmd != nil {
		f.stop()
	}
}
