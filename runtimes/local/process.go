package local

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/sandhost/sandhost/runtimes"
)

var _ runtimes.Observer = (*process)(nil)

// process implements [runtimes.Process].
type process struct {
	site   Site
	leader Leader
	reaped atomic.Bool
	stdio  *stdio
	done   chan struct{}
	exit   runtimes.Exit

	mu   sync.Mutex
	tree tree // nil once it is known to be empty
}

func (p *process) reap() {
	status := p.leader.Wait()
	p.reaped.Store(true)
	p.exit.Code = status.ExitStatus()
	if status.Signaled() {
		p.exit = runtimes.Exit{Code: 128 + int(status.Signal()), Signal: status.Signal()}
	}
	p.stdio.flush()
	p.mu.Lock()
	if p.tree != nil && p.tree.leaderGone() {
		p.forgetTree()
	}
	p.mu.Unlock()
	close(p.done)
}

// forgetTree needs p.mu.
func (p *process) forgetTree() {
	if p.tree != nil {
		p.tree.release()
		p.tree = nil
	}
}

func (p *process) Wait() runtimes.Exit {
	<-p.done
	return p.exit
}

func (p *process) Flush() {
	for _, pump := range p.stdio.pumps {
		_ = pump.drain() // the pump itself acts on the end of its input
	}
}

func (p *process) Input() runtimes.Input { return p.stdio.input }

func (p *process) Resize(size runtimes.Size) error { return p.stdio.resize(size) }

// foreground returns the terminal's foreground process group, or 0.
func (p *process) foreground() int {
	if p.leader.Foreground != nil {
		return p.leader.Foreground()
	}
	return p.stdio.foreground()
}

func (p *process) Busy() bool {
	group := p.foreground()
	return group > 0 && group != p.leader.PID && !p.reaped.Load()
}

func (p *process) Signal(sig syscall.Signal) { p.kill(p.leader.PID, sig) }

func (p *process) PID() int { return cmp.Or(p.leader.InnerPID, p.leader.PID) }

func (p *process) Catches(sig syscall.Signal) bool {
	return !p.reaped.Load() && catches(p.leader.PID, sig)
}

func (p *process) SignalForeground(sig syscall.Signal) {
	group := p.foreground()
	if group <= 0 {
		group = p.leader.PID
	}
	p.kill(-group, sig)
}

// kill does nothing once the leader is reaped, as its id may then be reused.
func (p *process) kill(pid int, sig syscall.Signal) {
	if !p.reaped.Load() {
		_ = syscall.Kill(pid, sig) // it may have just ended
	}
}

func (p *process) members() []int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tree == nil {
		return nil
	}
	reaped := p.reaped.Load()
	pids := slices.DeleteFunc(p.tree.members(), func(pid int) bool { return pid == p.leader.Helper })
	if reaped && len(pids) == 0 {
		p.forgetTree()
	}
	return pids
}

func (p *process) SignalTree(sig syscall.Signal, since runtimes.Mark) bool {
	pids := p.members()
	switch listed, isJob := strings.CutPrefix(string(since), jobPrefix); {
	case isJob:
		pids = inJob(pids, p.leader.PID, listed)
	case since != "":
		pids = jobsSince(pids, p.leader.PID, since)
	case sig == syscall.SIGKILL && len(pids) > 0:
		p.mu.Lock()
		if p.tree != nil {
			p.tree.killAtomically()
		}
		p.mu.Unlock()
	}
	// The leader goes first, or it could see a child die and run its next command.
	if i := slices.Index(pids, p.leader.PID); i > 0 {
		pids[0], pids[i] = pids[i], pids[0]
	}
	for _, pid := range pids {
		_ = syscall.Kill(pid, sig) // it may have just ended
	}
	return len(pids) > 0
}

func (p *process) HasChildren() bool {
	return slices.ContainsFunc(p.members(), func(pid int) bool { return pid != p.leader.PID })
}

func (p *process) Mark() runtimes.Mark {
	m := now()
	if m != (moment{}) {
		return m.mark()
	}
	// Whatever the tree starts from now on comes after its newest member.
	for _, pid := range p.members() {
		if e, ok := readEntry(pid); ok && m.precedes(e) {
			m = moment{e.started, pid}
		}
	}
	return m.mark()
}

func (p *process) Usage(since runtimes.Mark) (usage runtimes.Usage) {
	mark, _ := parseMark(since) // the empty one is before every start
	for _, pid := range p.members() {
		if e, ok := readEntry(pid); ok {
			usage.Spawned = usage.Spawned || pid != p.leader.PID && mark.precedes(e)
			usage.CPU += readCPU(pid)
		}
	}
	return usage
}

func (p *process) Dial(ctx context.Context, path string) (net.Conn, error) {
	conn, err := p.site.DialUnix(ctx, path)
	if err != nil {
		return nil, err
	}
	if pid, err := peerPID(conn.(*net.UnixConn)); err != nil || !p.hasThread(pid) {
		_ = conn.Close()
		return nil, fmt.Errorf("%s does not belong to this process: %w", path, syscall.EPERM)
	}
	return conn, nil
}

// hasThread reports whether an id is that of a process of the tree, or of one of their
// threads. gVisor names a socket's peer by the thread that listens, where Linux names the process.
func (p *process) hasThread(id int) bool {
	members := p.members()
	return slices.Contains(members, id) || slices.ContainsFunc(members, func(pid int) bool {
		_, err := os.Stat(fmt.Sprintf("/proc/%d/task/%d", pid, id))
		return err == nil
	})
}

func (p *process) Close() {
	runtimes.Stop(p, syscall.SIGKILL, "", 0)
	p.stdio.close()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.forgetTree()
}
