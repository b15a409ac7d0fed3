package handle

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
)

// Subscription is a handler that is to start when a condition holds. It names
// the handler, and so pins no instance. It owns the handles that the handler's task will get.
type Subscription struct {
	Node *Node

	scope      *Scope
	handler    string
	state      json.RawMessage
	conditions []Condition
	timeout    time.Duration
	cost       int64 // against the store's limit
}

// Kind implements [Resource].
func (*Subscription) Kind() Kind { return Kind{Prefix: "sub", Noun: "subscription"} }

// CloseLocked implements [Resource].
func (sub *Subscription) CloseLocked() Teardown {
	sub.scope.storeBytes -= sub.cost
	return Teardown{}
}

// Subscribe adds a subscription. The caller must call [Subscription.Await], and then close its node.
func (h *Holder) Subscribe(args abi.SubscribeArgs, conditions []Condition) (*Subscription, error) {
	s := h.Scope
	s.mu.Lock()
	defer s.mu.Unlock()
	owner, err := s.ownerOrRootLocked(args.Owner)
	if err != nil {
		return nil, err
	}
	if err := s.checkRoomLocked(owner); err != nil {
		return nil, err
	}
	carried := make([]*Node, len(args.Carry))
	for i, handle := range args.Carry {
		if carried[i], err = s.movableLocked(handle, owner); err != nil {
			return nil, err
		}
	}
	sub := &Subscription{
		scope: s, handler: args.Handler, state: args.State, conditions: conditions, timeout: Millis(args.Timeout), cost: int64(len(args.State) + entryOverhead),
	}
	if err := h.spendLocked(sub.cost); err != nil {
		return nil, err
	}
	sub.Node = s.attachLocked(owner, sub)
	if args.Work {
		s.markWorkLocked(sub.Node)
	}
	for _, child := range carried {
		sub.Node.adoptLocked(child)
	}
	return sub, nil
}

// Await blocks until the subscription fires, and returns the event for its handler.
// It reports false if the subscription was closed first.
func (sub *Subscription) Await() (event abi.Event, fired bool) {
	conditions := append(slices.Clip(sub.conditions), Condition{Node: sub.Node})
	result, _ := sub.scope.Await(context.Background(), conditions, sub.timeout) // cannot be cancelled
	return abi.Event{Handler: sub.handler, State: sub.state, Fired: &result}, !sub.scope.IsClosed(sub.Node)
}
