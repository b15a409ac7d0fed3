package handle

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/savefile"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// Restorers has, by [Kind.Prefix], the function that makes each kind of resource from its saved state.
type Restorers map[string]func(r *Restoring, n *Node, state json.RawMessage) (Resource, error)

// AddRestorer adds a kind of resource, whose SaveLocked returns a State. Restore gets the node that the resource
// is for. Resources are restored oldest first. One for which restore returns nil is closed, like one that saved nil.
func AddRestorer[State any](all Restorers, kind Kind, restore func(r *Restoring, n *Node, state State) (Resource, error)) {
	all[kind.Prefix] = func(r *Restoring, n *Node, raw json.RawMessage) (Resource, error) {
		var state State
		if err := json.Unmarshal(raw, &state); err != nil {
			return nil, err
		}
		return restore(r, n, state)
	}
}

// RestoreOptions is what [Registry.Restore] needs from the packages above this one.
type RestoreOptions struct {
	// Kinds restores the resources that this package cannot.
	Kinds Restorers
	// Wanted reports whether to restore a plugin's tree.
	Wanted func(plugin string) bool
	// CopyRunsAs is set for a fork or a rollback. Saved handlers then run for it, and not for the callers that asked for them.
	CopyRunsAs *principal.Principal
	// Prepare turns the ABI's condition into one that the scope can test.
	Prepare func(*Scope, abi.Condition) (Condition, error)
	// Follow is given each subscription, as if [Holder.Subscribe] had returned it.
	Follow func(*Subscription)
}

// Restoring is a scope while its tree is restored.
type Restoring struct {
	Scope *Scope

	opts          RestoreOptions
	logs          []*bytelog.Log
	inherited     []savedEntry
	nodes         map[abi.Handle]*Node
	subscriptions []*Subscription
}

// Log returns a saved log, or nil. A resource that holds a reference must take its own.
func (r *Restoring) Log(ref LogRef) *bytelog.Log {
	if ref < 1 || int(ref) > len(r.logs) {
		return nil
	}
	return r.logs[ref-1]
}

// Output undoes [Saver.Output].
func (r *Restoring) Output(o SavedOutput) Output { return Output{o.Handle, r.Log(o.Log)} }

// callerFor returns who a saved handler runs for.
func (r *Restoring) callerFor(saved principal.Principal) principal.Principal {
	return *cmp.Or(r.opts.CopyRunsAs, &saved)
}

// absent stands for a resource that has not come along, until its node is closed.
type absent struct{}

func (absent) Kind() Kind            { return Kind{Noun: "handle"} }
func (absent) CloseLocked() Teardown { return Teardown{} }
func (absent) SaveLocked(*Saver) any { return nil }

// Restore gives a sandbox, which no plugin has used yet, the trees that [Cut.Save] wrote. Then it ends the tasks and
// streams that they had, as a crash would. After an error the caller must call [Registry.EndSandbox].
func (r *Registry) Restore(sb *sandbox.Sandbox, file *savefile.Reader, opts RestoreOptions) error {
	var tree savedTree
	if err := file.Decode(&tree); err != nil {
		return err
	}
	if err := sb.Masks.Add(tree.Masks); err != nil {
		return err
	}
	sb.Clock.Resume(tree.Clock)
	defer sb.Clock.Freeze()()
	var logs []*bytelog.Log
	defer func() { releaseAll(logs) }()
	for _, saved := range tree.Logs {
		log, err := r.logs.For(sb.ID).Restore(saved.State, file.Read(saved.Content))
		if err != nil {
			return err
		}
		logs = append(logs, log)
	}
	opts.Kinds = withOwnKinds(opts.Kinds)
	var all []*Restoring
	for _, saved := range tree.Scopes {
		if !opts.Wanted(saved.Plugin) {
			continue
		}
		s, err := r.Scope(saved.Plugin, sb)
		if err != nil {
			return err
		}
		restoring := &Restoring{Scope: s, opts: opts, logs: logs, inherited: saved.Inherited}
		if err := restoring.build(saved.Nodes); err != nil {
			return fmt.Errorf("plugin %q: %w", saved.Plugin, err)
		}
		all = append(all, restoring)
	}
	for _, restoring := range all {
		if opts.CopyRunsAs == nil {
			break
		} else if err := restoring.Scope.inherit(restoring.inherited); err != nil {
			return err
		}
	}
	// Nothing can fail from here on, so no handler runs in a sandbox that is then given up.
	for _, restoring := range all {
		restoring.start()
	}
	return nil
}

func withOwnKinds(others Restorers) Restorers {
	all := Restorers{}
	maps.Copy(all, others)
	AddRestorer(all, Log{}.Kind(), restoreLog)
	AddRestorer(all, (*Holder).Kind(nil), restoreHolder)
	AddRestorer(all, (*Session).Kind(nil), restoreSession)
	AddRestorer(all, (*lock).Kind(nil), restoreLock)
	AddRestorer(all, (*Subscription).Kind(nil), restoreSubscription)
	AddRestorer(all, (*scratch).Kind(nil), restoreScratch)
	return all
}

// build makes the tree and its resources.
func (r *Restoring) build(nodes []savedNode) error {
	s := r.Scope
	if err := r.linkNodes(nodes); err != nil {
		return err
	}
	slices.SortFunc(nodes, func(a, b savedNode) int { return cmp.Compare(a.Order, b.Order) })
	for _, saved := range nodes {
		n, restore := r.nodes[saved.Handle], r.opts.Kinds[saved.Kind]
		if saved.State == nil {
			continue
		} else if restore == nil {
			return fmt.Errorf("this Sandhost has no handles of the kind %.32q; upgrade it", saved.Kind)
		}
		resource, err := restore(r, n, saved.State)
		if err != nil {
			return fmt.Errorf("%s: %w", saved.Handle, err)
		} else if resource != nil {
			s.mu.Lock()
			n.Resource, n.order = resource, s.registry.counter.Add(1)
			s.mu.Unlock()
		}
	}
	return nil
}

// linkNodes makes the tree's nodes, with their stores and as yet no resources.
func (r *Restoring) linkNodes(nodes []savedNode) error {
	s := r.Scope
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.handles) > 1 || s.root.closed {
		return errors.New("it has used the sandbox already")
	}
	r.nodes = map[abi.Handle]*Node{abi.Sandbox: s.root}
	for _, saved := range nodes {
		n := s.root
		if saved.Handle != abi.Sandbox {
			owner := r.nodes[saved.Owner]
			if owner == nil || r.nodes[saved.Handle] != nil {
				return savefile.ErrDamaged
			}
			n = &Node{Handle: saved.Handle, Resource: absent{}}
			r.nodes[n.Handle], s.handles[n.Handle] = n, n
			owner.adoptLocked(n)
		}
		if saved.Work {
			s.markWorkLocked(n)
		}
		for _, key := range saved.Store {
			e := &entry{value: key.Value, version: key.Version}
			n.putLocked(key.Key, e)
			s.storeBytes += e.cost(key.Key)
		}
	}
	return nil
}

// inherit keeps the keys that a copy gets from its parent.
func (s *Scope) inherit(keys []savedEntry) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, key := range keys {
		if err := s.loadKeptLocked(); err != nil {
			return err
		}
		old, e := s.root.store[key.Key], &entry{value: key.Value, version: key.Version, kept: true, inherit: true}
		if err := s.keepKeyLocked(key.Key, old, e); err != nil {
			return err
		}
		s.root.putLocked(key.Key, e)
		s.storeBytes += e.cost(key.Key) - old.cost(key.Key)
	}
	return nil
}

// start sets the restored tree going.
func (r *Restoring) start() {
	s := r.Scope
	for _, sub := range r.subscriptions {
		sub.prepare(r.opts.Prepare)
	}
	// All rescues are taken before any task ends, which would pass its lock to a task that has never had it.
	var ending []*Node
	for _, n := range r.nodes {
		switch resource := n.Resource.(type) {
		case *Holder:
			r.subscriptions, ending = append(r.subscriptions, resource.TakeRescues()...), append(ending, n)
		case absent:
			ending = append(ending, n)
		}
	}
	var finishing []*Subscription
	s.mu.Lock()
	for _, n := range ending {
		if h, ok := n.Resource.(*Holder); ok {
			if sub := h.letJobFinishLocked(); sub != nil {
				finishing = append(finishing, sub)
			}
		}
	}
	for _, n := range ending {
		s.closeLocked(n)
	}
	s.resumeSessionsLocked()
	s.mu.Unlock()
	for _, sub := range finishing {
		sub.prepare(r.opts.Prepare)
	}
	for _, sub := range append(r.subscriptions, finishing...) {
		r.opts.Follow(sub)
	}
}
