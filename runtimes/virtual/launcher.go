// Package virtual is the driver of isolation "virtual", whose processes
// are those of the virtual shell, inside the server.
package virtual

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/virtual/internal/tty"
	"github.com/sandhost/sandhost/runtimes/vsh"
)

// Advice goes with whatever fails for want of a real process.
const Advice = `isolation "virtual" runs no real process, and that needs isolation = "namespace"`

// Launcher starts processes in one shell. It holds nothing while none runs.
type Launcher struct{ Shell *vsh.Shell }

// Start starts a process in a tree of its own.
func (l Launcher) Start(spec runtimes.Spec) (runtimes.Process, error) {
	p := &process{}
	start := vsh.Spec{Argv: spec.Argv, Env: append([]string{}, spec.Env...), Dir: spec.Dir, Stdout: spec.Stdout, Stderr: spec.Stderr}
	closeStdout, closeStderr := closer(spec.Stdout), closer(spec.Stderr)
	switch size := spec.Terminal; {
	case size != nil:
		p.size.Store(new(*size))
		p.terminal = tty.New(spec.Stdout, size.Cols, p.SignalForeground)
		p.input = &input{write: p.terminal.Type}
		p.input.close = func() error {
			_, err := p.input.Write([]byte{0x04})
			return err
		}
		start.Stdin, start.Stdout, start.ReadLine = p.terminal, p.terminal, p.terminal.ReadLine
		start.Terminal = &vsh.Terminal{Cols: size.Cols, Rows: size.Rows, SetMode: p.terminal.SetMode}
	case spec.Stdin:
		p.stdin = new(vsh.Pipe)
		p.input = &input{write: p.stdin.WriteContext, close: func() error { p.stdin.CloseWrite(); return nil }}
		start.Stdin = p.stdin
	}
	// Stderr lasts until the tree is gone, as a limit is reported after the descriptors are closed.
	start.Closed = func(fd int) {
		if fd == 1 {
			closeStdout()
		}
	}
	var err error
	if p.Process, err = l.Shell.Start(context.WithValue(context.Background(), processKey{}, p), start); err != nil {
		if e, ok := errors.AsType[*fs.PathError](err); ok && e.Op == "start" {
			err = fmt.Errorf("%w; %s", err, Advice)
		}
		return nil, err
	}
	if p.terminal != nil {
		closeStderr()
	}
	go p.tend(closeStdout, closeStderr)
	return p, nil
}

func closer(w io.Closer) func() {
	return sync.OnceFunc(func() {
		if w != nil {
			_ = w.Close() // there is no one to tell
		}
	})
}

// process implements [runtimes.Process].
type process struct {
	*vsh.Process
	input    *input
	stdin    *vsh.Pipe
	terminal *tty.Terminal
	size     atomic.Pointer[runtimes.Size]
}

// tend closes what the process, and then its tree, leaves open.
func (p *process) tend(closeStdout, closeStderr func()) {
	p.Wait() // which closes its stdin
	if <-p.Gone(); p.terminal != nil {
		p.terminal.Close()
		p.terminal.Flush()
	}
	closeStdout()
	closeStderr()
}

func (p *process) Wait() runtimes.Exit {
	exit := p.Process.Wait()
	if p.stdin != nil {
		p.stdin.CloseWrite()
	}
	return runtimes.Exit{Code: exit.Code, Signal: exit.Signal}
}

func (p *process) Input() runtimes.Input {
	if p.input == nil {
		return nil
	}
	return p.input
}

func (p *process) Resize(size runtimes.Size) error {
	if p.terminal == nil {
		return runtimes.ErrNoTerminal
	}
	p.size.Store(&size)
	p.terminal.Resize(size.Cols)
	p.Process.Resize(size.Cols, size.Rows)
	return nil
}

func (p *process) Busy() bool { return p.terminal != nil && p.Process.Busy() }

// SignalForeground hides the embedded method, so that a terminal can be given it before Process is set.
func (p *process) SignalForeground(sig syscall.Signal) { p.Process.SignalForeground(sig) }

func (p *process) Mark() runtimes.Mark { return runtimes.Mark(strconv.Itoa(int(p.Process.Mark()))) }

func (p *process) SignalTree(sig syscall.Signal, since runtimes.Mark) bool {
	mark, err := strconv.Atoi(string(since))
	return (err == nil || since == "") && p.Process.SignalTree(sig, vsh.Mark(mark))
}

func (*process) Dial(_ context.Context, path string) (net.Conn, error) {
	return nil, fmt.Errorf("nothing can listen on %s: %s: %w", path, Advice, syscall.ENOTSUP)
}
