package broker

import (
	"encoding/json"
	"slices"

	"github.com/sandhost/sandhost/abi"
)

const maxRescueState = 1 << 10

// lock is one place in a lock's queue. The first in the queue holds the lock.
type lock struct {
	owner *node
	name  string
	node  *node
	// rescue is the handler that gets it if the task taker ends with it.
	taker  uint64
	rescue string
	state  json.RawMessage
}

func (l *lock) held() bool { return !l.node.closed && l.owner.locks[l.name][0] == l }

// describe needs the scope's lock.
func (l *lock) describe() abi.Lock {
	info := abi.Lock{Handle: l.node.handle}
	if v, ok := l.owner.value.(*session); ok {
		info.Version = v.version
	}
	return info
}

// free leaves the queue. It needs the scope's lock.
func (l *lock) free() {
	queue := slices.DeleteFunc(l.owner.locks[l.name], func(other *lock) bool { return other == l })
	if len(queue) == 0 {
		delete(l.owner.locks, l.name)
		return
	}
	l.owner.locks[l.name] = queue
	queue[0].node.changed.Notify()
}

func lockAcquire(c *call, args abi.LockArgs) (abi.Lock, error) {
	if len(args.Name) > maxKey {
		return abi.Lock{}, abi.Errorf(abi.CodeInvalid, "a lock's name may have at most %d bytes", maxKey)
	}
	if len(args.State) > maxRescueState || len(args.Rescue) > maxName {
		return abi.Lock{}, abi.Errorf(abi.CodeLimit, "a rescue may have %d bytes of state and %d of name", maxRescueState, maxName)
	}
	s := c.scope
	return withOwner(c, args.Owner, func(owner *node) (abi.Lock, error) {
		if err := s.room(c.node); err != nil {
			return abi.Lock{}, err
		}
		l := &lock{owner: owner, name: args.Name, taker: c.id, rescue: args.Rescue, state: args.State}
		l.node = s.attach(c.node, "lock", l)
		if owner.locks == nil {
			owner.locks = map[string][]*lock{}
		}
		if owner.locks[l.name] = append(owner.locks[l.name], l); l.held() {
			return l.describe(), nil
		}
		turn := watch{node: l.node, holds: func(*abi.Fired) bool {
			s.mu.Lock()
			defer s.mu.Unlock()
			return l.held()
		}}
		return later(c, func() (abi.Lock, error) {
			fired, err := s.await(c.waits, []watch{{node: owner}, turn}, millis(args.Timeout))
			switch {
			case err != nil:
			case fired.Index == abi.TimedOut:
				err = abi.Errorf(abi.CodeTimeout, "the lock was still held after %v", millis(args.Timeout))
			case fired.Closed:
				err = badHandle(owner.handle, "owner")
			default:
				s.mu.Lock()
				defer s.mu.Unlock()
				return l.describe(), nil
			}
			s.close(l.node)
			return abi.Lock{}, err
		})
	})
}

// startRescues passes on the locks that an ending task was to close or pass on itself.
func (t *task) startRescues() {
	s := t.scope
	s.mu.Lock()
	defer s.mu.Unlock()
	for n := range t.node.children {
		l, ok := n.value.(*lock)
		if !ok || l.rescue == "" || l.taker != t.id || l.owner.closed || !l.held() {
			continue
		}
		if _, err := s.movable(n.handle, l.owner); err != nil {
			continue // it has been given its own owner, which is to close with it
		}
		carrier := s.attach(l.owner, "sub", nil)
		carrier.adopt(n)
		go func() {
			defer s.close(carrier)
			s.startBackground(t.caller, abi.Event{Handler: l.rescue, State: l.state, Fired: &abi.Fired{Index: abi.TimedOut, Lock: n.handle}}, nil, carrier)
		}()
	}
}
