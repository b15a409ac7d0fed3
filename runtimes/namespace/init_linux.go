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

	talking sync.Mutex
	conn    wire.Conn // -1 once it is closed

	mu      sync.Mutex
	waiting map[int]chan syscall.WaitStatus // by the id in the sandbox
}

// startInit starts one in new namespaces, and in the version 2 group at the path cgroup if that is set.
func (h *Host) startInit(inside int, network bool, cgroup string) (*initProcess, error) {
	c := forker.Command{
		Name: pid1.Name, Who: h.sandboxUser(inside), Cgroup: cgroup,
		Namespaces: unix.CLONE_NEWNS | unix.CLONE_NEWPID | unix.CLONE_NEWIPC | unix.CLONE_NEWUTS,
	}
	if network {
		c.Namespaces |= unix.CLONE_NEWNET
	}
	exits, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	files := []int{int(theirs.Fd())}
	if h.program != nil {
		files, c.Program = append(files, int(h.program.Fd())), "/proc/self/fd/5"
	}
	started, err := h.rerun(c, files...)
	if err != nil {
		return nil, errors.Join(err, exits.Close())
	}
	p := &initProcess{process: started, conn: started.Conn, done: make(chan struct{}), waiting: map[int]chan syscall.WaitStatus{}}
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
	p.talking.Lock()
	wire.Close(int(p.conn))
	p.conn = -1
	p.talking.Unlock()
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

// exchange needs p.talking.
func (p *initProcess) exchange(message any, files []int) (reply pid1.Reply, received []int, err error) {
	if p.conn < 0 {
		return reply, nil, errGone
	}
	defer time.AfterFunc(answerTime, p.kill).Stop()
	if err := p.conn.Send(message, files...); errors.Is(err, unix.EPIPE) || errors.Is(err, unix.ECONNRESET) {
		return reply, nil, errGone
	} else if err != nil {
		return reply, nil, err
	}
	if received, err = p.conn.Receive(&reply); err != nil {
		p.kill()
		return reply, nil, fmt.Errorf("%w: %w", errGone, err)
	} else if reply.Failure != nil {
		return reply, nil, reply.Failure
	}
	return reply, received, nil
}

func (p *initProcess) setUp(setup pid1.Setup, files []int) ([]int, error) {
	p.talking.Lock()
	defer p.talking.Unlock()
	_, received, err := p.exchange(setup, files)
	return received, err
}

func (p *initProcess) call(request pid1.Request, files ...int) (pid1.Reply, error) {
	p.talking.Lock()
	defer p.talking.Unlock()
	reply, _, err := p.exchange(request, files)
	return reply, err
}

func (p *initProcess) spawn(spawn *pid1.Spawn, files []int) (local.Leader, error) {
	p.talking.Lock()
	defer p.talking.Unlock()
	reply, pidfd, err := p.exchange(pid1.Request{Spawn: spawn}, files)
	if err != nil {
		return local.Leader{}, err
	}
	defer wire.Close(pidfd...)
	exit := make(chan syscall.WaitStatus, 1)
	p.mu.Lock()
	p.waiting[reply.PID] = exit
	p.mu.Unlock()
	pid, err := hostPID(pidfd[0])
	if err = errors.Join(err, p.conn.Send(pid1.Request{})); err != nil {
		_ = unix.PidfdSendSignal(pidfd[0], unix.SIGKILL, nil, 0) // it may have ended
		return local.Leader{}, err
	}
	return local.Leader{PID: pid, Wait: func() syscall.WaitStatus { return <-exit }}, nil
}

// hostPID returns the id by which this program knows a process that is not reaped yet.
func hostPID(pidfd int) (int, error) {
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
