package handle

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/savefile"
)

const maxRescueState = 1 << 10

// lock is one place in a lock's queue. The first in the queue holds the lock.
type lock struct {
	owner *Node // has the queue
	name  string
	node  *Node
	// If the task with the id taker ends while it holds the lock, the handler rescue starts and takes the lock over.
	taker uint64
	// Resume takes its place in a restored tree.
	rescue, resume string
	state          json.RawMessage
}

func (*lock) Kind() Kind { return Kind{Prefix: "lock", Noun: "lock"} }

// CloseLocked leaves the queue, and wakes the next in it.
func (l *lock) CloseLocked() Teardown {
	queue := slices.DeleteFunc(l.owner.locks[l.name], func(other *lock) bool { return other == l })
	if len(queue) == 0 {
		delete(l.owner.locks, l.name)
	} else {
		l.owner.locks[l.name] = queue
		queue[0].node.Changed.Notify()
	}
	return Teardown{}
}

type savedLock struct {
	Owner  abi.Handle
	Name   string
	Rescue string `json:",omitempty"`
	State  []byte `json:",omitempty"`
}

func (l *lock) SaveLocked(*Saver) any {
	if l.owner.closed {
		return nil
	}
	saved := savedLock{Owner: l.owner.Handle, Name: l.name}
	if h, ok := l.node.parent.Resource.(*Holder); ok && h.task == l.taker {
		saved.Rescue, saved.State = cmp.Or(l.resume, l.rescue), l.state
	}
	return saved
}

// restoreLock relies on older locks being restored first, as they are ahead in the queue.
func restoreLock(r *Restoring, n *Node, saved savedLock) (Resource, error) {
	l := &lock{owner: r.nodes[saved.Owner], name: saved.Name, node: n, taker: restoredTask, rescue: saved.Rescue, state: saved.State}
	if l.owner == nil {
		return nil, savefile.ErrDamaged
	}
	r.Scope.mu.Lock()
	defer r.Scope.mu.Unlock()
	l.enqueueLocked()
	return l, nil
}

// enqueueLocked puts l last in its queue. The scope's lock must be held.
func (l *lock) enqueueLocked() {
	if l.owner.locks == nil {
		l.owner.locks = map[string][]*lock{}
	}
	l.owner.locks[l.name] = append(l.owner.locks[l.name], l)
}

// heldLocked reports whether l is first in its queue. The scope's lock must be held.
func (l *lock) heldLocked() bool { return !l.node.closed && l.owner.locks[l.name][0] == l }

// describeLocked needs the scope's lock to be held.
func (l *lock) describeLocked() abi.Lock {
	info := abi.Lock{Handle: l.node.Handle}
	if session := l.owner.Session(); session != nil {
		info.Version = session.version
	}
	return info
}

// Acquire takes a place in a lock's queue. If the lock is free, it returns the lock.
// Otherwise it returns a function that waits for it.
func (h *Holder) Acquire(args abi.LockArgs) (held abi.Lock, wait func(context.Context) (abi.Lock, error), err error) {
	if len(args.Name) > maxKey {
		return held, nil, abi.Errorf(abi.CodeInvalid, "a lock's name may have at most %d bytes", maxKey)
	}
	if len(args.State) > maxRescueState || max(len(args.Rescue), len(args.Resume)) > MaxName {
		return held, nil, abi.Errorf(abi.CodeLimit, "a rescue may have %d bytes of state and %d of name", maxRescueState, MaxName)
	} else if args.Resume != "" && args.Rescue == "" {
		return held, nil, abi.Errorf(abi.CodeInvalid, "resume needs a rescue")
	}
	s := h.Scope
	s.mu.Lock()
	defer s.mu.Unlock()
	owner, err := s.ownerOrRootLocked(args.Owner)
	if err == nil {
		err = s.checkRoomLocked(h.Node)
	}
	if err != nil {
		return held, nil, err
	}
	l := &lock{owner: owner, name: args.Name, taker: h.task, rescue: args.Rescue, resume: args.Resume, state: args.State}
	l.node = s.attachLocked(h.Node, l)
	l.enqueueLocked()
	if l.heldLocked() {
		return l.describeLocked(), nil, nil
	}
	timeout := Millis(args.Timeout)
	return held, func(ctx context.Context) (abi.Lock, error) { return s.awaitLock(ctx, l, timeout) }, nil
}

// awaitLock waits until l is first in its queue. On a failure it leaves the queue.
func (s *Scope) awaitLock(ctx context.Context, l *lock, timeout time.Duration) (abi.Lock, error) {
	first := Condition{Node: l.node, Holds: func(*abi.Fired) bool {
		s.mu.Lock()
		defer s.mu.Unlock()
		return l.heldLocked()
	}}
	fired, err := s.Await(ctx, []Condition{{Node: l.owner}, first}, timeout)
	switch {
	case err != nil:
	case fired.Index == abi.TimedOut:
		err = abi.Errorf(abi.CodeTimeout, "the lock was still held after %v", timeout)
	case fired.Closed:
		err = badHandle(l.owner.Handle, "owner")
	default:
		s.mu.Lock()
		defer s.mu.Unlock()
		return l.describeLocked(), nil
	}
	s.Close(l.node)
	return abi.Lock{}, err
}

// TakeRescues is for a task that is ending. It takes from the task each held lock that names
// a rescue handler, so that the lock stays held. It returns those handlers as subscriptions that are due.
func (h *Holder) TakeRescues() (rescues []*Subscription) {
	s := h.Scope
	s.mu.Lock()
	defer s.mu.Unlock()
	for n := range h.Node.children {
		l, ok := n.Resource.(*lock)
		if !ok || l.rescue == "" || l.taker != h.task || l.owner.closed || !l.heldLocked() {
			continue
		}
		if _, err := s.movableLocked(n.Handle, l.owner); err != nil {
			continue // the lock has been given its own owner, which is to close with it
		}
		sub := &Subscription{Scope: s, Caller: h.caller, handler: l.rescue, state: l.state, fired: &abi.Fired{Index: abi.TimedOut, Lock: n.Handle}}
		sub.Node = s.attachLocked(l.owner, sub)
		sub.Node.adoptLocked(n)
		rescues = append(rescues, sub)
	}
	return rescues
}
