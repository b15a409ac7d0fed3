package vsh

import (
	"context"
	"io"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/interp"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/proc"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/stream"
)

// ErrInterrupted is what a [LineReader] returns for Ctrl-C.
var ErrInterrupted = interp.ErrInterrupted

// LineReader shows a prompt and reads a line for an interactive shell. In the
// prompt, bytes 1 and 2 enclose what takes no room. It returns [io.EOF] at the
// end, and must return when ctx ends, after which it may be called again.
type LineReader func(ctx context.Context, prompt string, history []string) (string, error)

// Terminal says that a process's streams are a terminal, which is then /dev/tty
// too. Echo, line editing and the keys that send signals are the host's part.
type Terminal struct {
	Cols, Rows int
	// SetMode, if set, is how "read -s" and "read -n" turn off echo or whole lines.
	SetMode func(echo, lines bool) (restore func())
}

// Pipe is a queue of 64 KiB to serve as a process's stdin or output. Unlike most
// readers it is never read ahead. The zero value is ready for use.
type Pipe = stream.Pipe

// Spec describes a process.
type Spec struct {
	// Argv starts with a path, or a name on the PATH. "bash -i" is an interactive
	// shell, in which each command has the limits anew.
	Argv []string
	// Env is the whole environment, as KEY=value. Nil stands for the shell's.
	Env []string
	// Dir is the shell's if it is empty.
	Dir string
	// A stream that has the method ReadContext or WriteContext of [Pipe] is used
	// through it. Any other is used from another goroutine, and a reader may be
	// read ahead.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Terminal sends all output to Stdout.
	Terminal *Terminal
	// ReadLine, if set, is where an interactive shell gets its commands.
	// Otherwise it prompts on stderr and reads stdin.
	ReadLine LineReader
	// Closed, if set, is told 1 or 2 once nothing in the tree can write to that
	// stream. It is not called on a terminal; see [Process.Gone].
	Closed func(fd int)
}

// Exit says how a process ended.
type Exit struct {
	// Code is 128 plus the signal's number on Linux where a signal ended it.
	Code   int
	Signal syscall.Signal
	// Err is the limit that it passed, or why its context ended.
	Err error
}

// Process is a virtual process with its tree: all that descends from it. Its
// methods are safe for concurrent use.
type Process struct{ process *interp.Process }

// Start starts a process. Its background jobs outlive it until ctx ends or
// [Process.Close], which the caller must call. A missing program or directory
// is an error that matches [io/fs.ErrNotExist].
func (s *Shell) Start(ctx context.Context, spec Spec) (*Process, error) {
	start := interp.Spec{
		Argv: spec.Argv, Env: spec.Env, Dir: s.path(spec.Dir), Stdin: spec.Stdin, Stdout: spec.Stdout, Stderr: spec.Stderr,
		Terminal: interp.Terminal{ReadLine: spec.ReadLine}, Closed: spec.Closed,
	}
	if spec.Env == nil {
		start.Env = s.env
	}
	if t := spec.Terminal; t != nil {
		start.OnTerminal, start.Columns, start.Rows, start.Terminal.SetMode = true, t.Cols, t.Rows, t.SetMode
	}
	process, err := s.system.Start(ctx, start)
	if err != nil {
		return nil, err
	}
	return &Process{process}, nil
}

// virtual returns the host's signal by its number on Linux.
func virtual(signal syscall.Signal) proc.Signal {
	s, _ := proc.Parse(unix.SignalName(signal)) // one that Linux lacks is 0, which does nothing
	return s
}

// PID returns the process's $$.
func (p *Process) PID() int { return p.process.PID }

// Wait returns when the process has ended and its output is written.
func (p *Process) Wait() Exit {
	exit := p.process.Wait()
	return Exit{exit.Code, unix.SignalNum("SIG" + exit.Signal.Name()), exit.Err}
}

// Gone is closed once the process and all its tree have ended.
func (p *Process) Gone() <-chan struct{} { return p.process.Tree.Empty() }

// Signal signals the process alone. If that ends it, the command that it waits for ends too.
func (p *Process) Signal(signal syscall.Signal) { p.process.Signal(virtual(signal)) }

// SignalForeground signals all that is not in the background, as Ctrl-C does.
// SIGINT makes an interactive shell drop its command and prompt again.
func (p *Process) SignalForeground(signal syscall.Signal) {
	p.process.Tree.SignalForeground(virtual(signal))
}

// Mark is a moment in the life of a tree. Zero is its start.
type Mark int

// Mark returns the present moment.
func (p *Process) Mark() Mark { return Mark(p.process.Tree.Mark()) }

// SignalTree signals the tree, or only the jobs begun after a mark, and reports
// whether there was anything to signal. Signal 0 only asks.
func (p *Process) SignalTree(signal syscall.Signal, since Mark) bool {
	return p.process.Tree.Signal(virtual(signal), int(since))
}

// HasChildren reports whether anything but the process runs in its tree.
func (p *Process) HasChildren() bool { return p.process.Tree.Signal(0, p.process.PID) }

// Busy reports whether the process waits for a command in the foreground.
func (p *Process) Busy() bool { return p.process.Tree.Busy() }

// Resize sets COLUMNS and LINES for an interactive shell's next command, and sends SIGWINCH.
func (p *Process) Resize(cols, rows int) { p.process.Resize(cols, rows) }

// Close kills the tree, and returns when it is gone.
func (p *Process) Close() { p.process.Close() }
