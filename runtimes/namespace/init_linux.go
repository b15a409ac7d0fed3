package namespace

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/local"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/forker"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
)

// answerTime bounds the wait for an init, which is then killed.
const answerTime = time.Minute

// errGone is returned by a sandbox whose init has ended.
var errGone = errors.New("the sandbox has stopped")

// initProcess is the server's end of a sandbox's init.
type initProcess struct {
	process *forker.Process
	done    chan struct{} // closed when nothing of the sandbox runs any more

	// A caller takes the second before it frees the first, so replies go to callers in order.
	sending, receiving sync.Mutex
	conn               wire.Conn // -1 once it is closed
	seen               int       // the eventfd that lets the init reap

	mu      sync.Mutex
	waiting map[int]chan syscall.WaitStatus // by the id in the sandbox
}

// startInit starts one in new namespaces. The command says with which ids, and in which cgroup.
func (h *Host) startInit(by *forker.Forker, c forker.Command, network bool) (*initProcess, error) {
	c.Name, c.Namespaces = pid1.Name, unix.CLONE_NEWNS|unix.CLONE_NEWPID|unix.CLONE_NEWIPC|unix.CLONE_NEWUTS
	if network {
		c.Namespaces |= unix.CLONE_NEWNET
	}
	exits, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	seen, err := unix.Eventfd(0, unix.EFD_CLOEXEC)
	if err != nil {
		return nil, errors.Join(err, exits.Close())
	}
	files := []int{int(theirs.Fd()), seen}
	if h.program != nil {
		files, c.Program = append(files, int(h.program.Fd())), "/proc/self/fd/6"
	}
	started, err := h.rerun(by, c, files...)
	if err != nil {
		wire.Close(seen)
		return nil, errors.Join(err, exits.Close())
	}
	p := &initProcess{process: started, conn: started.Conn, seen: seen, done: make(chan struct{}), waiting: map[int]chan syscall.WaitStatus{}}
	go p.readExits(exits)
	return p, nil
}

func (p *initProcess) readExits(exits *os.File) {
	var record [8]byte
	for r := bufio.NewReaderSize(exits, 256); ; {
		if _, err := io.ReadFull(r, record[:]); err != nil {
			break
		}
		pid := int(binary.LittleEndian.Uint32(record[:]))
		p.mu.Lock()
		if exit := p.waiting[pid]; exit != nil {
			exit <- syscall.WaitStatus(binary.LittleEndian.Uint32(record[4:]))
			delete(p.waiting, pid)
		}
		p.mu.Unlock()
	}
	_ = exits.Close()
	p.process.Wait()
	p.sending.Lock()
	p.receiving.Lock()
	wire.Close(int(p.conn), p.seen)
	p.conn = -1
	p.receiving.Unlock()
	p.sending.Unlock()
	for _, exit := range p.waiting {
		exit <- syscall.WaitStatus(syscall.SIGKILL)
	}
	close(p.done)
}

// started reports whether a process, by its id in the sandbox, is one that the server has started.
func (p *initProcess) started(pid int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waiting[pid] != nil
}

func (p *initProcess) kill() { p.process.Kill() }

// ask sends a message, and returns with its reply. The next may be sent
// meanwhile, which keeps the init at work, but its reply waits until done.
func (p *initProcess) ask(message any, files []int) (reply pid1.Reply, received []int, done func(), err error) {
	defer time.AfterFunc(answerTime, p.kill).Stop()
	p.sending.Lock()
	if err = errGone; p.conn >= 0 {
		err = p.conn.Send(message, files...)
	}
	p.receiving.Lock()
	p.sending.Unlock()
	done = p.receiving.Unlock
	if errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		return reply, nil, done, errGone
	} else if err != nil {
		return reply, nil, done, err
	}
	if received, err = p.conn.Receive(&reply); err != nil {
		p.kill()
		return reply, nil, done, fmt.Errorf("%w: %w", errGone, err)
	} else if reply.Failure != nil {
		return reply, nil, done, reply.Failure
	}
	return reply, received, done, nil
}

func (p *initProcess) call(message any, files ...int) (pid1.Reply, []int, error) {
	reply, received, done, err := p.ask(message, files)
	done()
	return reply, received, err
}

func (p *initProcess) spawn(spawn *pid1.Spawn, files []int) (local.Leader, error) {
	reply, pidfd, done, err := p.ask(pid1.Request{Spawn: spawn}, files)
	defer done()
	if err != nil {
		return local.Leader{}, err
	}
	defer wire.Close(pidfd...)
	exit := make(chan syscall.WaitStatus, 1)
	p.mu.Lock()
	p.waiting[reply.PID] = exit
	p.mu.Unlock()
	pid, err := hostPID(pidfd[0])
	if _, unsaid := unix.Write(p.seen, binary.NativeEndian.AppendUint64(nil, 1)); err != nil || unsaid != nil {
		_ = unix.PidfdSendSignal(pidfd[0], unix.SIGKILL, nil, 0) // it may have ended
		return local.Leader{}, errors.Join(err, unsaid)
	}
	return local.Leader{PID: pid, InnerPID: reply.PID, Wait: func() syscall.WaitStatus { return <-exit }}, nil
}

// hostPID returns the id by which this program knows a process that is not reaped yet.
func hostPID(pidfd int) (int, error) {
	var info unix.PidfdInfo
	if unix.IoctlPidfdInfo(pidfd, &info) == nil && info.Pid > 0 {
		return int(info.Pid), nil
	}
	return hostPIDFromProc(pidfd)
}

// hostPIDFromProc is the slower way, for Linux before 6.13.
func hostPIDFromProc(pidfd int) (int, error) {
	info, err := os.ReadFile("/proc/self/fdinfo/" + strconv.Itoa(pidfd))
	if err != nil {
		return 0, err
	}
	_, rest, _ := bytes.Cut(info, []byte("\nPid:"))
	text, _, _ := bytes.Cut(rest, []byte("\n"))
	if pid, err := strconv.Atoi(string(bytes.TrimSpace(text))); err == nil && pid > 0 {
		return pid, nil
	}
	return 0, errGone
}
