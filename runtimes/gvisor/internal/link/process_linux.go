package link

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/gvisor/internal/wire"
)

// maxMark bounds the text of a mark.
const maxMark = 64

var _ interface {
	runtimes.Process
	runtimes.Observer
	runtimes.PortOwner
	runtimes.Identified
} = (*Process)(nil)

// Process is a process of the sandbox. Once the link has ended, its tree is empty and its methods do nothing.
type Process struct {
	client                *Client
	id                    uint64
	pid                   int
	terminal, stderrFirst bool
	input                 *wire.Outbound // nil if it has none
	stdout, stderr        *wire.Inbound

	done chan struct{}
	exit runtimes.Exit
	// gone says that the tree is known to be empty for good.
	gone      atomic.Bool
	closeOnce sync.Once
	// closed ends the wait for the exit and for a flush.
	closed context.Context
	giveUp context.CancelFunc
}

func (c *Client) openProcess(s savedProcess) *Process {
	p := &Process{
		client: c, id: s.ID, pid: s.PID, terminal: s.Terminal, stderrFirst: s.StderrFirst, done: make(chan struct{}),
		stdout: c.conn.Inbound(wire.Key{ID: s.ID, Slot: wire.SlotOutput}, true, s.Stdout),
		stderr: c.conn.Inbound(wire.Key{ID: s.ID, Slot: wire.SlotErrors}, true, s.Stderr),
	}
	p.closed, p.giveUp = context.WithCancel(context.Background())
	if s.Input != nil {
		p.input = c.conn.Outbound(wire.Key{ID: s.ID, Slot: wire.SlotInput}, true, *s.Input)
	}
	return p
}

// Start is [runtimes.Machine.Start], but takes the user in place of [runtimes.Spec.User].
func (c *Client) Start(ctx context.Context, spec runtimes.Spec, user *User) (*Process, error) {
	id, err := c.newObject()
	if err != nil {
		return nil, err
	}
	fresh := savedProcess{ID: id, Terminal: spec.Terminal != nil, StderrFirst: spec.StderrFirst}
	if spec.Stdin || fresh.Terminal {
		fresh.Input = &wire.OutboundState{}
	}
	p := c.openProcess(fresh)
	args := wire.StartArgs{Argv: spec.Argv, Env: spec.Env, Dir: spec.Dir, Terminal: (*wire.Size)(spec.Terminal), Stdin: spec.Stdin, StderrFirst: spec.StderrFirst}
	starting := begin(ctx, c, wire.Start, wire.Head{New: id, User: user}, args)
	if errors.Is(starting.err, syscall.E2BIG) {
		starting.err = fmt.Errorf("starting %s: an argument or environment variable is too long: %w", spec.Argv[0], starting.err)
	}
	if p.pid, err = starting.await(ctx); err != nil {
		p.forget()
		c.abandon(id, err)
		return nil, err
	}
	c.keep(id, p)
	p.run(spec.Stdout, spec.Stderr)
	return p, nil
}

// run begins to deliver the output, and to wait for the exit.
func (p *Process) run(stdout, stderr io.WriteCloser) {
	deliver := func(from, first *wire.Inbound, to io.WriteCloser) {
		from.Deliver(to, first, func(failed error) {
			if failed != nil {
				from.Refuse()
			}
			_ = to.Close() // a log, whose failures its readers see
		})
	}
	var first *wire.Inbound
	if p.stderrFirst {
		first = p.stderr
	}
	go deliver(p.stdout, first, stdout)
	go deliver(p.stderr, nil, stderr)
	go func() {
		exit, err := call(p.closed, p.client, wire.Wait, wire.Head{Object: p.id}, wire.None{})
		p.exit = runtimes.Exit{Code: int(exit.Code), Signal: syscall.Signal(exit.Signal)}
		if err != nil {
			p.exit = runtimes.Exit{Code: 128 + int(syscall.SIGKILL), Signal: syscall.SIGKILL}
		}
		p.stderr.Flush()
		p.stdout.Flush()
		if p.input != nil && !p.terminal {
			p.input.Forget()
		}
		close(p.done)
	}()
}

// forget takes the streams off the link.
func (p *Process) forget() {
	p.giveUp()
	p.stdout.Forget()
	p.stderr.Forget()
	if p.input != nil {
		p.input.Forget()
	}
}

// ID implements [runtimes.Identified].
func (p *Process) ID() runtimes.ID { return runtimes.ID(p.id) }

// PID implements [runtimes.Observer].
func (p *Process) PID() int { return p.pid }

// Wait implements [runtimes.Process].
func (p *Process) Wait() runtimes.Exit {
	<-p.done
	return p.exit
}

// Flush implements [runtimes.Observer].
func (p *Process) Flush() {
	// The answer waits for room in the streams, so it has no time limit. After an error no more output comes.
	_, _ = call(p.closed, p.client, wire.Flush, wire.Head{Object: p.id}, wire.None{})
	p.stderr.Flush()
	p.stdout.Flush()
}

// Input implements [runtimes.Process].
func (p *Process) Input() runtimes.Input {
	if p.input == nil {
		return nil
	}
	return input{p.input, p.terminal}
}

type input struct {
	stream   *wire.Outbound
	terminal bool
}

func (i input) Write(data []byte) (int, error) { return i.stream.WriteThrough(data) }

func (i input) SetWriteDeadline(t time.Time) error {
	i.stream.SetDeadline(t)
	return nil
}

func (i input) Close() error {
	if !i.terminal {
		return i.stream.Close()
	}
	const endOfFile = 0x04
	_, err := i.Write([]byte{endOfFile})
	return err
}

// Resize implements [runtimes.Process].
func (p *Process) Resize(size runtimes.Size) error {
	if !p.terminal {
		return runtimes.ErrNoTerminal
	}
	_, err := callPromptly(p.client, wire.Resize, p.id, wire.Size(size))
	return err
}

// callOnTree makes a call about the tree. The result is zero if the tree is empty, or the link has ended.
func callOnTree[Args, Result any](p *Process, op wire.Op[Args, Result], args Args) (result Result) {
	if !p.gone.Load() {
		result, _ = callPromptly(p.client, op, p.id, args)
	}
	return result
}

// Busy implements [runtimes.Process].
func (p *Process) Busy() bool { return p.terminal && callOnTree(p, wire.Busy, wire.None{}) }

// Signal implements [runtimes.Process].
func (p *Process) Signal(sig syscall.Signal) { callOnTree(p, wire.Signal, sig) }

// SignalForeground implements [runtimes.Process].
func (p *Process) SignalForeground(sig syscall.Signal) { callOnTree(p, wire.SignalForeground, sig) }

// SignalTree implements [runtimes.Process].
func (p *Process) SignalTree(sig syscall.Signal, since runtimes.Mark) bool {
	return callOnTree(p, wire.SignalTree, wire.TreeSignal{Signal: sig, Since: string(since)})
}

// HasChildren implements [runtimes.Process].
func (p *Process) HasChildren() bool { return callOnTree(p, wire.HasChildren, wire.None{}) }

// Catches implements [runtimes.Observer].
func (p *Process) Catches(sig syscall.Signal) bool { return callOnTree(p, wire.Catches, sig) }

// Mark implements [runtimes.Process].
func (p *Process) Mark() runtimes.Mark {
	if mark := callOnTree(p, wire.Mark, wire.None{}); mark != "" && len(mark) <= maxMark {
		return runtimes.Mark(mark)
	}
	return "unknown" // no job has begun after it, whereas the empty mark would stand for the whole tree
}

// Usage implements [runtimes.Observer].
func (p *Process) Usage(since runtimes.Mark) runtimes.Usage {
	usage := callOnTree(p, wire.Usage, string(since))
	return runtimes.Usage{Spawned: usage.Spawned, CPU: time.Duration(max(usage.CPUNanos, 0))}
}

// CheckListener implements [runtimes.PortOwner].
func (p *Process) CheckListener(port uint16) error {
	_, err := callPromptly(p.client, wire.CheckListener, p.id, port)
	return err
}

// Dial implements [runtimes.Process].
func (p *Process) Dial(ctx context.Context, path string) (net.Conn, error) {
	return p.client.connect(true, func(id uint64) (wire.Ends, error) {
		_, err := call(ctx, p.client, wire.DialUnix, wire.Head{Object: p.id, New: id}, path)
		return wire.Ends{}, err
	})
}

// Close implements [runtimes.Process]. Output that has arrived is still delivered.
func (p *Process) Close() {
	p.closeOnce.Do(func() {
		p.client.releaseID(p.id)
		_, _ = callPromptly(p.client, wire.Close, p.id, wire.None{}) // nothing more can be done
		p.gone.Store(true)
		p.stdout.End()
		p.stderr.End()
		p.giveUp()
		go func() {
			p.stderr.Flush()
			p.stdout.Flush()
			p.forget()
		}()
	})
}
