package broker

import (
	"strings"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/notify"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/termtext"
	"github.com/sandhost/sandhost/runtimes"
)

// proc is a process that a plugin has started.
type proc struct {
	handle         abi.Handle
	sandbox        *sandbox.Sandbox
	process        runtimes.Process
	stdin          *stdin // nil if it has none
	stdout, stderr output
	ownsLogs       bool
	resident       bool
	busyFile       string // "" if it has none
	label          string
	grace          time.Duration
	cancelTimeout  func()        // nil if it has none
	ended          chan struct{} // closed when exit, endedAt and endCause are set
	endedAt        time.Time
	endCause       string // see [proc.stopCause]
	spawnerDone    <-chan struct{}
	changed        notify.Signal

	mu        sync.Mutex
	exit      runtimes.Exit
	exited    bool
	stopping  chan struct{} // closed when a stop of the whole tree is over
	timedOut  bool
	killed    bool
	signalled syscall.Signal
	terminal  *runtimes.Size

	screenMu sync.Mutex
	screen   *termtext.Screen
	drawnTo  int64
}

// supervise publishes the exit. A process that is being stopped counts as
// running until its whole tree has gone.
func (p *proc) supervise() {
	exit := p.process.Wait()
	p.endCause = p.sandbox.StopCause()
	if p.cancelTimeout != nil {
		p.cancelTimeout()
	}
	p.mu.Lock()
	p.exit, p.exited = exit, true
	// A shell that catches a signal and dies of it reports it as an exit code.
	p.killed = p.killed || p.signalled != 0 && !p.timedOut && exit.Code == 128+int(p.signalled)
	stopping := p.stopping
	p.mu.Unlock()
	if stopping != nil {
		<-stopping
	}
	p.sandbox.Ended()
	p.endedAt = time.Now()
	close(p.ended)
	p.changed.Notify()
}

func (p *proc) hasEnded() bool { return isDone(p.ended) }

func isDone(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}

// working reports whether closing the process would kill work in progress.
func (p *proc) working() bool {
	return !p.hasEnded() && (!p.resident || p.saysBusy()) || p.process.HasChildren()
}

// saysBusy reports whether the process has its [abi.SpawnArgs.BusyFile] in place.
func (p *proc) saysBusy() bool {
	if p.busyFile == "" {
		return false
	}
	_, err := p.sandbox.FS.Lstat(p.busyFile)
	return err == nil
}

// stop ends the tree, and records why if it is the first to.
func (p *proc) stop(sig syscall.Signal, grace time.Duration, timedOut bool) {
	p.mu.Lock()
	if timedOut && p.exited {
		p.mu.Unlock()
		return
	}
	if p.stopping == nil && !p.exited {
		p.stopping, p.timedOut, p.killed = make(chan struct{}), timedOut, !timedOut
		defer close(p.stopping)
	}
	p.mu.Unlock()
	p.sandbox.StopTree(p.process, sig, "", grace)
}

func (p *proc) expire() { p.stop(syscall.SIGTERM, p.grace, true) }

// destroy kills the tree and frees the process.
func (p *proc) destroy() {
	for _, o := range []*output{&p.stdout, &p.stderr} {
		if o.log.Lossless() {
			_ = o.log.Close() // or its writer could wait for ever
		}
	}
	p.stop(syscall.SIGKILL, 0, false)
	select {
	case <-p.ended: // its last output is in the logs
	case <-time.After(time.Second):
	}
	p.process.Close()
}

func (p *proc) describe() abi.Proc {
	// The status is read first, so that an ended process's logs are complete.
	info := abi.Proc{Handle: p.handle, Running: !p.hasEnded(), StopCause: p.stopCause()}
	if !info.Running {
		p.mu.Lock()
		info.ExitCode, info.TimedOut, info.Killed = p.exit.Code, p.timedOut, p.killed
		if info.Limit = p.exit.Limit; p.exit.Signal != 0 {
			info.Signal = unix.SignalName(p.exit.Signal)
		}
		p.mu.Unlock()
	}
	info.Stdout, info.Stderr = describeLog(p.stdout.handle, p.stdout.log), describeLog(p.stderr.handle, p.stderr.log)
	return info
}

func (p *proc) describeFully() abi.Proc {
	info := p.describe()
	info.Label, info.Busy = p.label, info.Running && p.process.Busy()
	return info
}

// watch is the condition that the process has ended, or with idle that it has
// its terminal's foreground.
func (p *proc) watch(n *node, idle bool) watch {
	w := watch{node: n, signal: &p.changed, settles: true, holds: func(fired *abi.Fired) bool {
		if !p.hasEnded() {
			return idle && !p.process.Busy()
		}
		fired.Proc = new(p.describe())
		return true
	}}
	if idle {
		w.recheck = func() time.Duration { return idlePoll }
	}
	return w
}

func (s *scope) proc(h abi.Handle) (*proc, error) {
	_, p, err := find[*proc](s, h, "process")
	return p, err
}

func procStatus(c *call, args abi.HandleArgs) (abi.Proc, error) {
	p, err := c.scope.proc(args.Handle)
	if err != nil {
		return abi.Proc{}, err
	}
	return p.describeFully(), nil
}

func procList(c *call, args abi.HandleArgs) (abi.Procs, error) {
	owner, err := c.scope.owner(args.Handle, c.node)
	if err != nil {
		return abi.Procs{}, err
	}
	c.scope.mu.Lock()
	nodes := procsOf(owner)
	c.scope.mu.Unlock()
	procs := make([]abi.Proc, len(nodes))
	for i, n := range nodes {
		procs[i] = n.value.(*proc).describeFully()
	}
	return abi.Procs{Procs: procs}, nil
}

func procMark(c *call, args abi.HandleArgs) (abi.Mark, error) {
	p, err := c.scope.proc(args.Handle)
	if err != nil {
		return abi.Mark{}, err
	}
	return abi.Mark{Mark: string(p.process.Mark())}, nil
}

func procSignal(c *call, args abi.SignalArgs) (abi.None, error) {
	p, err := c.scope.proc(args.Proc)
	if err != nil {
		return abi.None{}, err
	}
	sig := unix.SignalNum("SIG" + strings.TrimPrefix(strings.ToUpper(args.Signal), "SIG"))
	switch {
	case sig == 0:
		return abi.None{}, abi.Errorf(abi.CodeInvalid, "%.32q is not a signal; use a name such as SIGTERM, SIGINT or SIGKILL", args.Signal)
	case args.Target != abi.TargetTree && args.Target != abi.TargetProcess && args.Target != abi.TargetForeground:
		return abi.None{}, abi.Errorf(abi.CodeUnsupported, "there is no target %.32q", args.Target)
	case args.Target != abi.TargetTree && (args.Stop || args.Since != ""):
		return abi.None{}, abi.Errorf(abi.CodeInvalid, "stop and since apply only to a tree")
	}
	if args.Since == "" {
		p.mu.Lock()
		p.signalled = sig
		p.mu.Unlock()
	}
	return later(c, func() (abi.None, error) {
		switch since := runtimes.Mark(args.Since); {
		case args.Target == abi.TargetProcess:
			p.process.Signal(sig)
		case args.Target == abi.TargetForeground:
			p.process.SignalForeground(sig)
		case !args.Stop:
			p.process.SignalTree(sig, since)
		case since != "":
			p.sandbox.StopTree(p.process, sig, since, p.grace)
		default:
			p.stop(sig, p.grace, false)
			select {
			case <-p.ended:
			case <-time.After(time.Second): // its output may be waiting for a reader
			}
		}
		return abi.None{}, nil
	})
}
