package drivertest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path"
	"strings"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
)

// call is one run of a fake program.
type call struct {
	ctx    context.Context
	spec   runtimes.Spec
	args   []string
	files  workspace.FS
	stdin  io.Reader
	stdout io.Writer
}

func (c call) open(flag int) (workspace.File, error) {
	name := c.args[0]
	if !path.IsAbs(name) {
		name = path.Join(c.spec.Dir, name)
	}
	return c.files.OpenFile(name, flag, 0o644)
}

func (c call) println(text string) error {
	_, err := fmt.Fprintln(c.stdout, text)
	return err
}

// programs are what a [FakeMachine] can run. An error goes to stderr, with the exit code 1.
var programs = map[string]func(call) error{
	"echo":  func(c call) error { return c.println(strings.Join(c.args, " ")) },
	"pwd":   func(c call) error { return c.println(c.spec.Dir) },
	"false": func(call) error { return errors.New("false") },
	"printenv": func(c call) error {
		for _, entry := range c.spec.Env {
			if value, ok := strings.CutPrefix(entry, c.args[0]+"="); ok {
				return c.println(value)
			}
		}
		return errors.New("not set")
	},
	"cat": func(c call) error {
		if len(c.args) > 0 {
			file, err := c.open(os.O_RDONLY)
			if err != nil {
				return err
			}
			defer file.Close()
			c.stdin = file
		}
		_, err := io.Copy(c.stdout, c.stdin)
		return err
	},
	"tee": func(c call) error {
		file, err := c.open(os.O_WRONLY | os.O_CREATE | os.O_TRUNC)
		if err != nil {
			return err
		}
		_, err = io.Copy(io.MultiWriter(file, c.stdout), c.stdin)
		return errors.Join(err, file.Close())
	},
	"sleep": func(c call) error {
		d, err := time.ParseDuration(c.args[0] + "s")
		select {
		case <-time.After(d):
		case <-c.ctx.Done():
		}
		return err
	},
}

// findProgram makes the checks with which a start begins.
func (m *FakeMachine) findProgram(ctx context.Context, spec runtimes.Spec) (func(call) error, error) {
	if err := runtimes.CheckRunning(ctx, m); err != nil {
		return nil, err
	}
	if _, err := m.View().Account(spec.User); err != nil {
		return nil, err
	}
	program := programs[path.Base(spec.Argv[0])]
	if program == nil {
		return nil, fmt.Errorf("starting %s: %w", spec.Argv[0], fs.ErrNotExist)
	} else if _, err := m.view.FS.Stat(spec.Dir); err != nil {
		return nil, fmt.Errorf("cannot enter the working directory %s: %w", spec.Dir, err)
	}
	return program, nil
}

// Start implements [runtimes.Machine].
func (m *FakeMachine) Start(ctx context.Context, spec runtimes.Spec) (runtimes.Process, error) {
	program, err := m.findProgram(ctx, spec)
	if err != nil {
		return nil, err
	}
	p := &fakeProcess{terminal: spec.Terminal != nil, done: make(chan struct{})}
	c := call{spec: spec, args: spec.Argv[1:], files: m.view.FS, stdin: strings.NewReader(""), stdout: io.Discard}
	c.ctx, p.kill = context.WithCancelCause(m.life)
	if spec.Stdout != nil {
		c.stdout = spec.Stdout
	}
	if spec.Stdin || p.terminal {
		stdin, input := net.Pipe()
		c.stdin, p.input = stdin, input
		context.AfterFunc(c.ctx, func() { _ = stdin.Close() }) // cannot fail
	}
	go p.run(program, c)
	return p, nil
}

// signalled is the cause with which a signal ends a process's context.
type signalled struct{ syscall.Signal }

func (s signalled) Error() string { return s.String() }

// fakeProcess implements [runtimes.Process]. It has no children, and catches no signal.
type fakeProcess struct {
	input    runtimes.Input
	terminal bool
	kill     context.CancelCauseFunc
	done     chan struct{}
	exit     runtimes.Exit
}

func (p *fakeProcess) run(program func(call) error, c call) {
	defer close(p.done)
	defer p.kill(nil)
	switch err := program(c); {
	case c.ctx.Err() != nil:
		by := signalled{syscall.SIGKILL} // unless the cause is a signal, the machine has ended
		errors.As(context.Cause(c.ctx), &by)
		p.exit = runtimes.Exit{Code: 128 + int(by.Signal), Signal: by.Signal}
	case err != nil:
		p.exit.Code = 1
		if c.spec.Stderr != nil {
			_, _ = fmt.Fprintln(c.spec.Stderr, err) // there is no one else to tell
		}
	}
	closeOutputs(c.spec.Stdout, c.spec.Stderr)
}

func closeOutputs(outputs ...io.Closer) {
	for _, output := range outputs {
		if output != nil {
			_ = output.Close() // there is no one to tell
		}
	}
}

func (p *fakeProcess) Wait() runtimes.Exit {
	<-p.done
	return p.exit
}

func isFatal(sig syscall.Signal) bool {
	return sig != 0 && sig != syscall.SIGCONT && sig != syscall.SIGWINCH
}

func (p *fakeProcess) Signal(sig syscall.Signal) {
	if isFatal(sig) {
		p.kill(signalled{sig})
	}
}

func (p *fakeProcess) SignalTree(sig syscall.Signal, since runtimes.Mark) bool {
	select {
	case <-p.done:
		return false
	default:
	}
	if since == "" { // no job has begun after any mark
		p.Signal(sig)
	}
	return since == ""
}

func (p *fakeProcess) Resize(runtimes.Size) error {
	if !p.terminal {
		return runtimes.ErrNoTerminal
	}
	return nil
}

func (p *fakeProcess) Input() runtimes.Input               { return p.input }
func (p *fakeProcess) SignalForeground(sig syscall.Signal) { p.Signal(sig) }
func (p *fakeProcess) Close()                              { p.Signal(syscall.SIGKILL) }
func (*fakeProcess) Busy() bool                            { return false }
func (*fakeProcess) HasChildren() bool                     { return false }
func (*fakeProcess) Mark() runtimes.Mark                   { return "now" }

func (*fakeProcess) Dial(context.Context, string) (net.Conn, error) {
	return nil, syscall.ECONNREFUSED
}
