// Package proc keeps the virtual shell's processes: their ids, their family and
// their signals. A process is only a record. Whoever starts one runs its work,
// and ends that work when its context ends.
package proc

import (
	"cmp"
	"context"
	"math/bits"
	"slices"
	"sync"
	"sync/atomic"
)

// firstPID keeps clear of the ids that mean something on a real system.
const firstPID = 100

// Table holds the processes that can signal each other. The zero value is empty.
type Table struct {
	mu    sync.Mutex
	last  int
	procs map[int]*Proc
}

// Tree is a first process and all that descends from it.
type Tree struct {
	table *Table
	root  *Proc
	live  int
	empty chan struct{}
	// Jobs counts what runs on a goroutine of its own.
	Jobs atomic.Int64
}

// Proc is one process.
type Proc struct {
	PID, Parent int
	Tree        *Tree
	// Group is the id of the background job that it belongs to, or else of the tree's root.
	Group int
	// branch is the id of its ancestor that the root started.
	branch int
	// leader is the nearest ancestor for which [Proc.Lead] was called.
	leader *Proc
	leads  bool

	pending atomic.Uint64

	// The table's lock guards the rest.
	trapped, ignored Set
	interactive      bool
	fatal            Signal
	cancel           context.CancelCauseFunc
	wake             context.CancelFunc
}

// NewTree starts the first process of a tree. It has no context until [Proc.Renew].
func (t *Table) NewTree() *Proc {
	t.mu.Lock()
	defer t.mu.Unlock()
	p := &Proc{Parent: 1, Tree: &Tree{table: t, empty: make(chan struct{})}, cancel: func(error) {}}
	t.add(p)
	p.Tree.root, p.Group = p, p.PID
	return p
}

// Len counts the processes.
func (t *Table) Len() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.procs)
}

func (t *Table) add(p *Proc) {
	if t.procs == nil {
		t.procs, t.last = map[int]*Proc{}, firstPID-1
	}
	t.last++
	p.PID, t.procs[t.last] = t.last, p
	p.Tree.live++
}

func (p *Proc) lock() *sync.Mutex {
	p.Tree.table.mu.Lock()
	return &p.Tree.table.mu
}

// Fork starts a child, whose context ends with ctx or a fatal signal.
func (p *Proc) Fork(ctx context.Context, background bool) (*Proc, context.Context) {
	child := &Proc{Parent: p.PID, Tree: p.Tree, Group: p.Group}
	ctx, child.cancel = context.WithCancelCause(ctx)
	defer p.lock().Unlock()
	p.Tree.table.add(child)
	if child.leader = p.leader; p.leads {
		child.leader = p
	}
	child.branch, child.ignored = cmp.Or(p.branch, child.PID), p.ignored
	if p.interactive {
		child.ignored &^= Terminate.Set() | Quit.Set()
	}
	if background {
		child.Group = child.PID
	}
	return child, ctx
}

// Renew gives the process a new context. That ends at once if a fatal signal
// has come, unless the signal is among those forgiven.
func (p *Proc) Renew(ctx context.Context, forgiven Set) context.Context {
	defer p.lock().Unlock()
	p.cancel(nil)
	ctx, p.cancel = context.WithCancelCause(ctx)
	if p.fatal.Set()&forgiven != 0 {
		p.fatal = 0
	} else if p.fatal != 0 {
		p.cancel(p.fatal)
	}
	return ctx
}

// Exit takes the process out of the table.
func (p *Proc) Exit() {
	defer p.lock().Unlock()
	p.cancel(nil)
	delete(p.Tree.table.procs, p.PID)
	if p.Tree.live--; p.Tree.live == 0 {
		close(p.Tree.empty)
	}
}

// Lead returns a function that signals the process, and all that it starts from now on.
func (p *Proc) Lead() func(Signal) {
	defer p.lock().Unlock()
	p.leads = true
	return func(s Signal) {
		p.Tree.table.Signal(s, func(other *Proc) bool {
			for other != nil && other != p {
				other = other.leader
			}
			return other == p
		})
	}
}

// IsRoot reports whether the process is the first of its tree.
func (p *Proc) IsRoot() bool { return p == p.Tree.root }

// Action is what a process does on a signal.
type Action int

// A trapped signal is kept for [Proc.Take].
const (
	Default Action = iota
	Ignore
	Trap
)

// Handle sets the action for some signals.
func (p *Proc) Handle(signals Set, action Action) {
	defer p.lock().Unlock()
	p.trapped, p.ignored = p.trapped&^signals, p.ignored&^signals
	switch action {
	case Trap:
		p.trapped |= signals
	case Ignore:
		p.ignored |= signals
	}
}

// Replace forgets the traps, as when another program takes over the process.
func (p *Proc) Replace() {
	defer p.lock().Unlock()
	if p.interactive {
		p.ignored &^= Terminate.Set() | Quit.Set()
	}
	p.trapped, p.interactive = 0, false
	p.pending.Store(0)
}

// SetInteractive marks a shell that outlives an interrupt, SIGTERM and SIGQUIT.
func (p *Proc) SetInteractive() {
	defer p.lock().Unlock()
	p.interactive, p.ignored = true, p.ignored|Terminate.Set()|Quit.Set()
}

// Pending reports whether [Proc.Take] has a signal to give.
func (p *Proc) Pending() bool { return p.pending.Load() != 0 }

// Take returns a trapped signal that has come, or 0.
func (p *Proc) Take() Signal {
	pending := p.pending.Load()
	if pending == 0 {
		return 0
	}
	s := Signal(bits.TrailingZeros64(pending) + 1)
	p.pending.And(^uint64(s.Set()))
	return s
}

// Wakeable returns a context for one wait, which a trapped signal ends too.
func (p *Proc) Wakeable(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	defer p.lock().Unlock()
	if p.wake = cancel; p.Pending() {
		cancel()
	}
	return ctx, cancel
}

// CatchInterrupts traps SIGINT for a command, which gets it on the channel.
func (p *Proc) CatchInterrupts() <-chan struct{} {
	interrupts := make(chan struct{}, 1)
	defer p.lock().Unlock()
	p.trapped |= Interrupt.Set()
	p.wake = func() {
		select {
		case interrupts <- struct{}{}:
		default: // one is waiting already
		}
	}
	return interrupts
}

// Signal signals the process alone.
func (p *Proc) Signal(s Signal) {
	defer p.lock().Unlock()
	p.deliver(s)
}

func (p *Proc) deliver(s Signal) {
	switch set := s.Set(); {
	case s != Kill && p.trapped&set != 0:
		if p.pending.Or(uint64(set)); p.wake != nil {
			p.wake()
		}
	case s == Kill || set&^(p.ignored|harmless) != 0:
		if p.fatal == 0 || p.fatal == Interrupt || s == Kill {
			p.fatal = s
		}
		p.cancel(s)
	}
}

// choose returns parents before their children, so that a shell has its signal
// by the time that it sees its child end.
func (t *Table) choose(match func(*Proc) bool) (procs []*Proc) {
	for _, p := range t.procs {
		if match(p) {
			procs = append(procs, p)
		}
	}
	slices.SortFunc(procs, func(a, b *Proc) int { return a.PID - b.PID })
	return procs
}

// Signal signals the processes that match, and reports whether there were any.
func (t *Table) Signal(s Signal, match func(*Proc) bool) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	procs := t.choose(match)
	for _, p := range procs {
		p.deliver(s)
	}
	return len(procs) > 0
}

// Mark returns a moment for [Tree.Signal].
func (t *Tree) Mark() int {
	defer t.root.lock().Unlock()
	return t.table.last
}

// Signal signals what the root has started since a mark, or with 0 the whole
// tree. It reports whether there was anything to signal.
func (t *Tree) Signal(s Signal, since int) bool {
	return t.table.Signal(s, func(p *Proc) bool { return p.Tree == t && (since == 0 || p.branch > since) })
}

// Busy reports whether the root waits for a command.
func (t *Tree) Busy() bool {
	return t.table.Signal(0, func(p *Proc) bool { return p.Group == t.root.PID && p != t.root })
}

// SignalForeground signals what is not in the background, as a terminal does.
func (t *Tree) SignalForeground(s Signal) {
	defer t.root.lock().Unlock()
	procs := t.table.choose(func(p *Proc) bool { return p.Group == t.root.PID })
	for i, p := range slices.Backward(procs) {
		if p.interactive {
			// An interactive shell hands the terminal to its command, and gives
			// up only if that command does.
			handled := func(p *Proc) bool { return (p.trapped|p.ignored)&s.Set() != 0 }
			if procs = procs[i:]; len(procs) > 1 && (s != Interrupt || handled(p) || slices.ContainsFunc(procs[1:], handled)) {
				procs = procs[1:]
			}
			break
		}
	}
	for _, p := range procs {
		p.deliver(s)
	}
}

// Empty is closed once every process of the tree has ended.
func (t *Tree) Empty() <-chan struct{} { return t.empty }
