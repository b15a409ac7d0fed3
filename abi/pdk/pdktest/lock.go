package pdktest

import (
	"slices"

	"github.com/sandhost/sandhost/abi"
)

// lock is a place in an owner's queue. The first with a name holds that lock.
type lock struct {
	owner *node
	name  string
	// rescue starts if the task taker ends with the lock.
	taker  *task
	rescue abi.Event
}

func (l *lock) held() bool {
	first := slices.IndexFunc(l.owner.locks, func(other *lock) bool { return other.name == l.name })
	return first >= 0 && l.owner.locks[first] == l
}

func (l *lock) free() {
	l.owner.locks = slices.DeleteFunc(l.owner.locks, func(other *lock) bool { return other == l })
}

func (l *lock) describe(h abi.Handle) abi.Lock {
	if v, ok := l.owner.value.(*session); ok {
		return abi.Lock{Handle: h, Version: v.Version}
	}
	return abi.Lock{Handle: h}
}

func lockAcquire(c *call, args abi.LockArgs) (abi.Lock, error) {
	if args.Resume != "" && args.Rescue == "" {
		return abi.Lock{}, abi.Errorf(abi.CodeInvalid, "resume needs a rescue")
	}
	h := c.host
	owner, err := h.open(args.Owner, h.root)
	if err != nil {
		return abi.Lock{}, err
	}
	l := &lock{owner, args.Name, c.task, abi.Event{Handler: args.Rescue, State: args.State}}
	n := h.attach(c.node, "lock", l)
	if owner.locks = append(owner.locks, l); l.held() {
		return l.describe(n.handle), nil
	}
	deadline := h.deadline(args.Timeout)
	return later(c, func() int64 { return deadline }, func() (none abi.Lock, over bool, err error) {
		switch {
		case owner.closed:
			err = badHandle(owner.handle, "owner")
		case l.held():
			return l.describe(n.handle), true, nil
		case h.now >= deadline:
			err = abi.Errorf(abi.CodeTimeout, "the lock was still held after %d ms", args.Timeout)
		case c.cancelled():
			err = errCancelled
		default:
			return none, false, nil
		}
		h.close(n)
		return none, true, err
	})
}

func (h *Host) startRescues(ending *task) {
	for _, n := range slices.Clone(ending.node.children) {
		l, ok := n.value.(*lock)
		if !ok || l.rescue.Handler == "" || l.taker != ending || l.owner.closed || !l.held() {
			continue
		}
		if _, err := h.movable(n.handle, l.owner); err != nil {
			continue // it has been given its own owner, which is to close with it
		}
		carrier := h.attach(l.owner, "sub", nil)
		n.moveTo(carrier)
		l.rescue.Fired = &abi.Fired{Index: abi.TimedOut, Lock: n.handle}
		h.schedule(func() bool {
			h.handOver(carrier, l.rescue)
			return true
		}, func() int64 { return h.now })
	}
}
