// Package runtimes says what an isolation level must provide. A [Level] describes
// the level and opens its [Driver]; the driver boots a [Machine] for each sandbox;
// a machine starts each [Process]. No plugin can tell which level it has.
//
// Each level is a package below this one, which cmd/sandhost hands to the host.
// Package drivertest has the suite that every level passes.
package runtimes

import (
	"context"
	"errors"
	"io"
	"net"
	"syscall"
	"time"
)

// Size is that of a terminal, in characters.
type Size struct{ Cols, Rows int }

// Spec describes a process. Paths are as the sandbox sees them.
type Spec struct {
	// Argv starts with an absolute path, or a name on the PATH in Env.
	Argv []string
	// Env is the whole environment, as KEY=value.
	Env []string
	Dir string
	// User is a name or a number, with ":GROUP" if that is not the user's own. Empty stands for [View.User].
	User string
	// Terminal runs the process on a PTY, whose output goes to Stdout.
	Terminal *Size
	// Stdin gives the process an input to write to. Otherwise it reads EOF.
	Stdin bool
	// Stdout and Stderr are closed once nothing in the tree can write to them.
	// A write that blocks stalls the process.
	Stdout, Stderr io.WriteCloser
	// StderrFirst delivers what was written to stderr before anything that was
	// written to stdout later. A write to Stderr that blocks then stalls Stdout too.
	StderrFirst bool
}

// Exit says how a process ended.
type Exit struct {
	// Code is 128 plus the signal's number where a signal ended the process.
	Code   int
	Signal syscall.Signal
	// Limit says which of the sandbox's limits ended it or a child, in a sentence.
	Limit string
}

// Input is the writing end of a process's stdin. Closing a terminal's input
// types its end-of-file character.
type Input interface {
	io.WriteCloser
	SetWriteDeadline(time.Time) error
}

// Mark is a moment in the life of a process tree. The empty one is its start.
type Mark string

// ErrNoTerminal is returned for a terminal operation on a process without one.
var ErrNoTerminal = errors.New("the process has no terminal")

// Process is a started process together with its tree: all that descends from
// it, however it has detached itself. Its methods are safe for concurrent use.
type Process interface {
	// Wait returns when the process has ended and what it wrote is delivered,
	// even if its children still hold its output open.
	Wait() Exit
	// Input is nil unless the [Spec] asked for stdin or a terminal.
	Input() Input
	Resize(Size) error
	// Busy reports whether another job is in the foreground of its terminal.
	Busy() bool

	// Signal signals the process alone.
	Signal(syscall.Signal)
	// SignalForeground signals its terminal's foreground job, or else its group.
	SignalForeground(syscall.Signal)
	// SignalTree signals the tree, or only the jobs begun after a mark, and
	// reports whether there was anything to signal. Signal 0 only asks.
	SignalTree(sig syscall.Signal, since Mark) bool
	// HasChildren reports whether anything but the process runs in its tree.
	HasChildren() bool
	Mark() Mark

	// Dial connects to a Unix socket on which the tree listens.
	Dial(ctx context.Context, path string) (net.Conn, error)
	// Close kills the tree and frees all that it holds.
	Close()
}

// killPatience bounds the wait for a process that SIGKILL cannot end at once,
// such as one stuck on a dead network mount.
const killPatience = 5 * time.Second

// Stop ends a tree, or its jobs since a mark: with sig, and with SIGKILL for
// whatever is left after grace. It returns when they are gone.
func Stop(p Process, sig syscall.Signal, since Mark, grace time.Duration) {
	StopOnClock(p, sig, since, grace, time.Now)
}

// StopOnClock is [Stop] with the grace measured by now.
func StopOnClock(p Process, sig syscall.Signal, since Mark, grace time.Duration, now func() time.Time) {
	if !p.SignalTree(sig, since) {
		return
	}
	// A stopped process acts on no signal until it is continued.
	if sig != syscall.SIGKILL {
		p.SignalTree(syscall.SIGCONT, since)
	}
	if !repeatUntilGone(p, 0, since, grace, now) {
		repeatUntilGone(p, syscall.SIGKILL, since, killPatience, time.Now)
	}
}

func repeatUntilGone(p Process, sig syscall.Signal, since Mark, limit time.Duration, now func() time.Time) bool {
	deadline := now().Add(limit)
	for pause := time.Millisecond; p.SignalTree(sig, since); pause = min(2*pause, 50*time.Millisecond) {
		if !now().Before(deadline) {
			return false
		}
		time.Sleep(pause)
	}
	return true
}
