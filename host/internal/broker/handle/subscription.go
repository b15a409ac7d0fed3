package handle

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/principal"
)

// Subscription is a handler that is to start when a condition holds. It names
// the handler, and so pins no instance. It owns the handles that the handler's task will get.
type Subscription struct {
	Node  *Node
	Scope *Scope
	// Caller is who the handler runs for.
	Caller principal.Principal

	handler    string
	noHandler  bool
	state      json.RawMessage
	asked      []abi.Condition
	conditions []Condition
	deadline   time.Time // on the sandbox's clock; zero if it has none
	cost       int64     // against the store's limit

	// Under the scope's lock.
	fired *abi.Fired // set once the handler is due
}

// Kind implements [Resource].
func (*Subscription) Kind() Kind { return Kind{Prefix: "sub", Noun: "subscription"} }

// CloseLocked implements [Resource].
func (sub *Subscription) CloseLocked() Teardown {
	sub.Scope.storeBytes -= sub.cost
	return Teardown{}
}

// Subscribe adds a subscription, given args.For as prepared conditions. The caller must call [Subscription.Await], and then close its node.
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
		Scope: s, Caller: h.caller, handler: args.Handler, state: args.State, asked: args.For, conditions: conditions, cost: int64(len(args.State) + entryOverhead),
	}
	if args.Timeout > 0 {
		sub.deadline = s.Sandbox.Clock.Now().Add(Millis(args.Timeout))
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
	s, result := sub.Scope, sub.fired // only this method changes it
	if result == nil {
		conditions := append(slices.Clip(sub.conditions), Condition{Node: sub.Node})
		first, _ := s.Await(context.Background(), conditions, sub.timeLeft()) // fails only in a pause, after which no handler starts
		result = &first
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	sub.fired = result
	return abi.Event{Handler: sub.handler, State: sub.state, Fired: result}, !sub.Node.closed
}

// timeLeft is 0 only if the subscription has no timeout.
func (sub *Subscription) timeLeft() time.Duration {
	if sub.deadline.IsZero() {
		return 0
	}
	return max(1, sub.deadline.Sub(sub.Scope.Sandbox.Clock.Now()))
}

type savedSubscription struct {
	Caller    principal.Principal
	Handler   string
	State     []byte
	For       []abi.Condition
	TimeLeft  time.Duration
	Cost      int64
	Fired     *abi.Fired
	NoHandler bool `json:",omitempty"`
}

// SaveLocked implements [Resource].
func (sub *Subscription) SaveLocked(*Saver) any {
	return savedSubscription{
		Caller: sub.Caller, Handler: sub.handler, State: sub.state, For: sub.asked, TimeLeft: sub.timeLeft(), Cost: sub.cost, Fired: sub.fired,
		NoHandler: sub.noHandler,
	}
}

func restoreSubscription(r *Restoring, n *Node, saved savedSubscription) (Resource, error) {
	s := r.Scope
	sub := &Subscription{
		Node: n, Scope: s, Caller: r.callerFor(saved.Caller), handler: saved.Handler, state: saved.State, asked: saved.For, cost: saved.Cost, fired: saved.Fired,
		noHandler: saved.NoHandler,
	}
	if saved.TimeLeft > 0 {
		sub.deadline = s.Sandbox.Clock.Now().Add(saved.TimeLeft)
	}
	r.subscriptions = append(r.subscriptions, sub)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.storeBytes += sub.cost
	return sub, nil
}

// prepare gives a restored subscription its conditions. One whose handle has not come along finds it closed.
func (sub *Subscription) prepare(prepare func(*Scope, abi.Condition) (Condition, error)) {
	for _, asked := range sub.asked {
		condition, err := prepare(sub.Scope, asked)
		if err != nil {
			condition = Condition{Node: &Node{closed: true}}
		}
		sub.conditions = append(sub.conditions, condition)
	}
}
