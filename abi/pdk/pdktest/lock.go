package pdktest

import (
	"slices"

	"github.com/sandhost/sandhost/abi"
)

// lock is a place in an owner's queue. The first with a name holds that lock.
type lock struct {
	owner *node
	name  string
}

func (l *lock) held() bool {
	first := slices.IndexFunc(l.owner.locks, func(other *lock) bool { return other.name == l.name })
	return first >= 0 && l.owner.locks[first] == l
}

func (l *lock) free() {
	l.owner.locks = slices.DeleteFunc(l.owner.locks, func(other *lock) bool { return other == l })
}

func lockAcquire(c *call, args abi.LockArgs) (abi.HandleArgs, error) {
	h := c.host
	owner, err := h.open(args.Owner, h.root)
	if err != nil {
		return abi.HandleArgs{}, err
	}
	l := &lock{owner, args.Name}
	n := h.attach(c.node, "lock", l)
	if owner.locks = append(owner.locks, l); l.held() {
		return abi.HandleArgs{Handle: n.handle}, nil
	}
	deadline := h.deadline(args.Timeout)
	return later(c, func() int64 { return deadline }, func() (none abi.HandleArgs, over bool, err error) {
		switch {
		case owner.closed:
			err = badHandle(owner.handle, "owner")
		case l.held():
			return abi.HandleArgs{Handle: n.handle}, true, nil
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
