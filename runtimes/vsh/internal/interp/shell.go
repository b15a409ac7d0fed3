// Package interp runs bash scripts in memory.
//
// A subshell is a copy of a [Shell] that shares all it can until one side
// writes. An error does not travel as a value: whatever finds it prints it and
// sets the shell's flow, and each step looks at the flow before it goes on.
package interp

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/pattern"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/proc"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
	"github.com/sandhost/sandhost/workspace"
)

// System is what the processes of one virtual machine share.
type System struct {
	FS workspace.FS
	// Commands are searched in order. They are not changed, so systems may share them.
	Commands []map[string]*command.Command
	Limits   command.Limits

	procs  proc.Table
	epochs atomic.Uint64
}

// task is what a process has whether or not it is a shell.
type task struct {
	sys  *System
	proc *proc.Proc
	// ctx ends when the process must. Background jobs derive theirs from base.
	ctx, base context.Context
	meter     *meter
	fds       descriptors
	origin    *origin
	dir       string
	umask     fs.FileMode
	// depth counts calls, and nest all that deepens the Go stack.
	depth, nest int
}

// flow says why statements are being skipped.
type flow uint8

const (
	running flow = iota
	breaking
	continuing
	returning
	aborting   // an error drops the rest of the line
	abandoning // an error drops all that is being evaluated
	exiting
	stopped // the context has ended
)

// Shell is the state of one shell or subshell. One goroutine uses it at a time.
type Shell struct {
	task
	owner   owner
	lineage *lineage
	// held is the memory that this shell answers for, of which reserved is in the budget.
	held, reserved int64

	flow flow
	// levels is how many loops break or continue has yet to leave.
	levels, loops int
	status        int
	// PIPESTATUS is pipeStatus after a pipeline, and else oneStatus, which spares
	// each command an allocation. That is -1 until a command has run.
	pipeStatus []int
	oneStatus  int
	// substituted says that a command substitution has set the status.
	substituted bool
	// tolerant is positive where a failure neither ends the shell nor runs the ERR trap.
	tolerant int
	// final says that the next simple command is the last, and may take over the process.
	final bool

	options   optionSet
	scopes    []scope
	env       []string
	params    []string
	functions shared[string, *function]
	aliases   shared[string, string]
	hashed    shared[string, hashEntry]
	disabled  shared[string, bool]
	traps     shared[proc.Signal, string]
	// parentTraps is what "trap" lists in a subshell that has set none.
	parentTraps map[proc.Signal]string
	inTrap      trapKinds
	// trapStatus is the status before the running trap, which a bare exit uses.
	trapStatus int
	frames     []frame
	dirStack   []string
	history    []string
	jobs       []*job
	jobEnded   chan struct{}
	// substitutions are the process substitutions of the commands under way.
	substitutions []substitution
	// arrays holds the (elements) among the arguments of a declaration, by position.
	arrays map[int][]element

	name, lastArg string
	// mode is 'c' for bash -c, 's' for a script on stdin, or 0.
	mode                  byte
	interactive           bool
	pid, lastJob          int
	subshells, traceDepth int
	// ownDepth is the depth at which the shell reads its own script.
	ownDepth int
	line     int
	current  *script.Stmt
	stdin    *file
	started  time.Time
	// lineShift makes the lines of a substitution count from that of its command.
	lineShift int
	knownSize uint64
	// lasting marks the shell of a session, whose process no program may take over.
	lasting                  bool
	seed, lastRandom         uint32
	optionOffset, arithDepth int
	keepRedirects            bool
	// paramsSet says that "set" has given new parameters outside a function,
	// which outlast a file that was sourced with its own. As in bash, a call forgets it.
	paramsSet bool
	// special says that a special builtin runs under the rules of POSIX, so that misuse is fatal.
	special  bool
	writeErr error

	spare    *expander
	scratch  []byte
	patterns map[patternKey]*pattern.Pattern
	regexps  map[regexpKey]*regex.Regexp
}

// owner says who may change a variable or table in place. A shell takes a new
// epoch whenever a copy of it may run at the same time.
type owner struct{ shell, epoch uint64 }

// lineage links a subshell to the shells that wait for it.
type lineage struct {
	parent *lineage
	// escaped says that a descendant shares state and is not waited for.
	escaped atomic.Bool
}

// shared is a map that is copied when a shell that does not own it writes.
type shared[K comparable, V any] struct {
	m     map[K]V
	epoch uint64
}

func (s *shared[K, V]) edit(sh *Shell) map[K]V {
	if s.m == nil {
		s.m = map[K]V{}
	} else if s.epoch != sh.owner.epoch {
		s.m = maps.Clone(s.m)
	}
	s.epoch = sh.owner.epoch
	return s.m
}

// fork returns a subshell, which the caller must run and then finish. One that
// is not detached must end before this shell goes on, with [Shell.rejoin].
func (sh *Shell) fork(detached, background bool) *Shell {
	if detached {
		sh.disown()
		for l := sh.lineage.parent; l != nil; l = l.parent {
			l.escaped.Store(true)
		}
	}
	child := new(Shell)
	*child = *sh
	epoch := sh.sys.epochs.Add(1)
	child.owner, child.lineage = owner{epoch, epoch}, new(lineage)
	if detached {
		child.proc, child.ctx = sh.proc.Fork(sh.base, background)
	} else {
		child.lineage.parent = sh.lineage
		child.proc, child.ctx = sh.proc.Fork(sh.ctx, false)
	}
	child.fds, child.scopes, child.frames = sh.fds.clone(), slices.Clone(sh.scopes), slices.Clip(sh.frames)
	child.held, child.reserved, child.loops, child.interactive, child.final = 0, 0, 0, false, false
	child.history, child.jobs = slices.Clip(sh.history), slices.Clone(sh.jobs)
	child.substitutions, child.spare, child.scratch, child.patterns, child.regexps = nil, nil, nil, nil, nil
	child.seed, child.jobEnded, child.writeErr, child.lasting = 0, nil, nil, false
	child.subshells++
	child.depth++
	child.resetTraps()
	child.charge(shellCost + int64(len(sh.scopes))*32)
	if child.meter.Depth(int64(child.depth)) != nil {
		child.flow = stopped
	}
	return child
}

func (sh *Shell) disown() { sh.owner.epoch = sh.sys.epochs.Add(1) }

func (sh *Shell) rejoin() {
	if sh.lineage.escaped.Swap(false) {
		sh.disown()
	}
	sh.halted()
}

// finish runs the EXIT trap, frees what the shell holds, and returns its exit code.
func (sh *Shell) finish() int {
	if sh.halted(); sh.flow == stopped {
		sh.status = stopCode(sh.ctx)
	}
	sh.exitTrap()
	sh.fds.close()
	sh.meter.Release(sh.reserved)
	sh.held, sh.reserved = 0, 0
	return sh.status & 0xff
}

// halted reports whether to skip the next step.
func (sh *Shell) halted() bool {
	if sh.ctx.Err() != nil {
		sh.flow = stopped
	}
	return sh.flow != running
}

func (sh *Shell) leave(f flow, status int) {
	if sh.flow < f {
		sh.flow, sh.status = f, status
	}
}

// errorf prints a message as bash does, after the script's name and the line.
func (sh *Shell) errorf(format string, args ...any) {
	if sh.flow >= aborting {
		return
	}
	name := sh.name
	if n := len(sh.frames); n > 0 {
		name = sh.frames[n-1].source
	}
	if sh.options.has(optInteractive) {
		sh.warn("bash: " + fmt.Sprintf(format, args...) + "\n")
	} else {
		sh.warn(fmt.Sprintf("%s: line %d: %s\n", name, sh.line, fmt.Sprintf(format, args...)))
	}
}

// failf is [Shell.errorf] for a builtin that then returns a status.
func (sh *Shell) failf(status int, format string, args ...any) int {
	sh.errorf(format, args...)
	return status
}

// abortf reports an error that drops the rest of the line.
func (sh *Shell) abortf(format string, args ...any) {
	if sh.errorf(format, args...); sh.options.has(optErrexit) && sh.tolerant == 0 {
		sh.leave(exiting, 1)
	}
	sh.abort()
}

func (sh *Shell) abort() {
	if sh.options.has(optPosix) && !sh.interactive {
		sh.fatal()
	}
	sh.leave(aborting, 1)
}

// fatal ends a shell that is not interactive.
func (sh *Shell) fatal() {
	switch {
	case sh.interactive:
		sh.leave(aborting, 1)
	case sh.mode == 'c' && sh.subshells == 0 && !sh.options.has(optErrexit):
		sh.leave(exiting, 127)
	default:
		sh.leave(exiting, 1)
	}
}

// host lets the reader of scripts see the shell.
type host struct{ *Shell }

func (h host) Alias(name string) (string, bool) {
	value, ok := h.aliases.m[name]
	return value, ok && h.options.has(optExpandAliases)
}

func (h host) Extglob() bool { return h.options.has(optExtglob) }

func (h host) Afford(n int64) error {
	if !h.fits(n) {
		return context.Cause(h.ctx)
	}
	return nil
}
