package interp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync/atomic"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/proc"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/stream"
)

const defaultUmask = 0o022

// Terminal is what the host's terminal can do for a shell. Each field may be nil.
type Terminal struct {
	ReadLine func(ctx context.Context, prompt string, history []string) (string, error)
	SetMode  func(echo, lines bool) (restore func())
}

// Spec describes the first process of a tree.
type Spec struct {
	Argv, Env      []string
	Dir            string
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// OnTerminal says that the three streams are a terminal.
	OnTerminal bool
	Terminal   Terminal
	// Columns and Rows are the terminal's size, or 0.
	Columns, Rows int
	// Closed, if set, is told 1 or 2 once nothing in the tree can write to that stream.
	Closed func(fd int)
}

// origin is what the processes of one tree share.
type origin struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	stdin    *file
	stderr   stream.Writer
	tty      *file
	terminal Terminal
	// size has the terminal's columns in its high half, and its rows in the low.
	size atomic.Uint64
	// renewable lets the root start its limits afresh for each command.
	renewable bool
}

// root returns the first process of a new tree.
func (s *System) root(ctx context.Context, spec Spec, stdin stream.Reader, stdout, stderr stream.Writer) *task {
	o := &origin{stdin: &file{in: stdin, terminal: spec.OnTerminal}, stderr: stderr, terminal: spec.Terminal}
	o.ctx, o.cancel = context.WithCancelCause(ctx)
	o.size.Store(packSize(spec.Columns, spec.Rows))
	t := &task{sys: s, proc: s.procs.NewTree(), origin: o, dir: spec.Dir, umask: defaultUmask, meter: newMeter(o.ctx, s.Limits, len(spec.Argv) > 0, stderr)}
	t.base = t.meter.ctx
	t.ctx = t.proc.Renew(t.base, 0)
	if spec.OnTerminal {
		o.tty = &file{in: stdin, out: stdout, terminal: true, counted: true}
		o.stdin = o.tty.hold()
		for fd := range 3 {
			t.fds.set(fd, o.tty)
		}
		return t
	}
	o.stdin.device.Store(isDevice(spec.Stdin))
	t.fds.set(0, o.stdin)
	for i, out := range [...]stream.Writer{stdout, stderr} {
		f := &file{out: out, counted: true}
		if spec.Closed != nil {
			f.onClose = func() { spec.Closed(i + 1) }
		}
		t.fds.set(i+1, f)
	}
	return t
}

func packSize(columns, rows int) uint64 { return uint64(uint32(columns))<<32 | uint64(uint32(rows)) }

// Exit says how a process ended.
type Exit struct {
	Code int
	// Signal is the one that ended it, or 0.
	Signal proc.Signal
	// Err is the limit that it passed, or why the host's context ended.
	Err error
}

// Process is the first process of a tree.
type Process struct {
	*proc.Proc
	origin *origin
	meter  *meter
	done   chan struct{}
	exit   Exit
}

// Start runs a program on a goroutine of its own.
func (s *System) Start(ctx context.Context, spec Spec) (*Process, error) {
	if len(spec.Argv) == 0 {
		return nil, errors.New("there is no program to start: Argv is empty")
	}
	stdout := stream.NewWriter(spec.Stdout)
	stderr := stdout
	if !spec.OnTerminal && !sameWriter(spec.Stdout, spec.Stderr) {
		stderr = stream.NewWriter(spec.Stderr)
	}
	t := s.root(ctx, spec, stream.NewReader(spec.Stdin), stdout, stderr)
	p := &Process{Proc: t.proc, origin: t.origin, meter: t.meter, done: make(chan struct{})}
	name, err := t.prepare(spec)
	if err != nil {
		t.meter.release()
		t.proc.Exit()
		t.origin.cancel(nil)
		return nil, err
	}
	go func() {
		code := LimitCode
		t.guarded(func() {
			var err error
			if code, err = t.execute(name, spec.Argv, spec.Env); err != nil {
				t.warn(name + ": " + refusal{err}.Error() + "\n")
				code = failureCode(err)
			}
		})
		p.exit = t.outcome(ctx, code)
		t.meter.release()
		t.exit()
		close(p.done)
	}()
	return p, nil
}

// prepare returns the file to run, or why a process cannot start.
func (t *task) prepare(spec Spec) (string, error) {
	if pool := t.sys.Limits.Pool; pool != nil && pool.Processes > 0 && int64(t.sys.procs.Len()) > pool.Processes {
		return "", &command.LimitError{Option: t.sys.Limits.Option("Pool.Processes"), Limit: fmt.Sprintf("%d processes in all", pool.Processes)}
	}
	if err := t.checkDir(spec.Dir); err != nil {
		return "", &fs.PathError{Op: "chdir", Path: spec.Dir, Err: cmp.Or(errors.Unwrap(err), err)}
	}
	name := t.searchEnv(spec.Argv[0], spec.Env)
	if name == "" || !t.usable(name, false) {
		return "", &fs.PathError{Op: "start", Path: spec.Argv[0], Err: syscall.ENOENT}
	}
	return name, nil
}

func (t *task) outcome(host context.Context, code int) Exit {
	exit := Exit{Code: code, Err: t.meter.failure()}
	if signal, ok := errors.AsType[proc.Signal](context.Cause(t.ctx)); ok && code == 128+int(signal) {
		exit.Signal = signal
	} else if exit.Err != nil {
		exit.Code = LimitCode
	} else if t.ctx.Err() != nil {
		exit.Err = context.Cause(host)
	}
	return exit
}

// Wait returns once the process has ended, though its jobs may go on.
func (p *Process) Wait() Exit {
	<-p.done
	return p.exit
}

// Resize tells the shell of the terminal's new size.
func (p *Process) Resize(columns, rows int) {
	p.origin.size.Store(packSize(columns, rows))
	p.Tree.SignalForeground(proc.Resized)
}

// Close kills the tree, and returns when it is gone.
func (p *Process) Close() {
	p.origin.cancel(proc.Kill)
	<-p.Tree.Empty()
}

// Run runs a program, and waits for its jobs too.
func (s *System) Run(ctx context.Context, spec Spec) (Exit, error) {
	p, err := s.Start(ctx, spec)
	if err != nil {
		return Exit{}, err
	}
	defer p.Close()
	exit := p.Wait()
	jobs := p.Tree.Signal(0, 0)
	if <-p.Tree.Empty(); exit.Err == nil {
		if exit.Err = p.meter.failure(); exit.Err != nil {
			exit.Code = LimitCode
		} else if jobs {
			exit.Err = context.Cause(ctx)
		}
	}
	return exit, nil
}
