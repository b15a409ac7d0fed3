package handle

import (
	"cmp"
	"container/list"
	"sync"
	"sync/atomic"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/tally"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/keep"
	"github.com/sandhost/sandhost/host/internal/notify"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/workspace"
)

// maxHandles bounds what one plugin holds in one sandbox.
const maxHandles = 200_000

// Scope is all that one plugin holds in one sandbox: a tree of handles, each
// closed with its owner. A handle means nothing in any other scope.
type Scope struct {
	Plugin  string
	Sandbox *sandbox.Sandbox
	// Logs makes logs that count against the sandbox's share.
	Logs *bytelog.Store
	// Number is 1 for the plugin's first scope, 2 for its second, and so on.
	Number int
	// Requests counts those that the plugin has answered in the sandbox.
	Requests tally.Counter

	registry    *Registry
	root        *Node
	fileWatches atomic.Int64
	cut         atomic.Pointer[Cut] // nil unless the sandbox is being saved
	paused      chan struct{}       // closed by [Cut.End]
	scans       chan struct{}       // holds a token for each scan under way

	mu         sync.Mutex
	handles    map[abi.Handle]*Node
	sessions   map[sessionKey]*Session
	byUse      map[string]*list.List   // each kind's sessions, least recently used first
	scratches  map[string]workspace.FS // the files, as the user who made each
	storeBytes int64
	kept       *keep.Store // nil until it is first needed, and once the scope has closed
	work       int         // counts the open nodes that have work set
}

// Node is a handle's place in the tree.
type Node struct {
	Handle   abi.Handle
	Resource Resource
	// Changed fires when the node closes, and when its session is updated or its lock granted.
	Changed notify.Signal

	order uint64

	// Under the scope's lock.
	parent   *Node
	children map[*Node]struct{}
	closed   bool
	work     bool // see [abi.SubscribeArgs.Work]
	store    map[string]*entry
	locks    map[string][]*lock
}

// root is the resource of [abi.Sandbox].
type root struct{}

func (root) Kind() Kind            { return Kind{Noun: "sandbox"} }
func (root) CloseLocked() Teardown { return Teardown{} }
func (root) SaveLocked(*Saver) any { return nil }

func newScope(r *Registry, plugin string, sb *sandbox.Sandbox, number int) *Scope {
	top := &Node{Handle: abi.Sandbox, Resource: root{}}
	return &Scope{
		Plugin: plugin, Sandbox: sb, Logs: r.logs.For(sb.ID), Number: number,
		registry: r, root: top, paused: make(chan struct{}), scans: make(chan struct{}, maxScans), handles: map[abi.Handle]*Node{abi.Sandbox: top},
		sessions: map[sessionKey]*Session{}, byUse: map[string]*list.List{}, scratches: map[string]workspace.FS{},
	}
}

// UniqueName returns a name that starts with prefix, and that this run of the server gives out only once.
func (s *Scope) UniqueName(prefix string) string {
	name, _ := s.registry.newHandle(prefix)
	return string(name)
}

// Add gives a resource a handle under an owner. If that fails, the caller must free the resource.
func (s *Scope) Add(owner *Node, r Resource) (*Node, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkRoomLocked(owner); err != nil {
		return nil, err
	}
	return s.attachLocked(owner, r), nil
}

// AddBound is [Scope.Add] for a resource that must know its handle. It calls bind before anyone can find the resource.
func (s *Scope) AddBound(owner *Node, r Resource, bind func(self abi.Handle)) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkRoomLocked(owner); err != nil {
		return err
	}
	bind(s.attachLocked(owner, r).Handle)
	return nil
}

// SessionName returns the name of the session that a node is or belongs to, or "".
func (s *Scope) SessionName(n *Node) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ; n != nil; n = n.parent {
		if session := n.Session(); session != nil {
			return session.name
		}
	}
	return ""
}

// checkRoomLocked fails unless an owner can take a few more handles. s.mu must be held.
func (s *Scope) checkRoomLocked(owner *Node) error {
	switch {
	case s.root.closed && s.Paused():
		return ErrPaused
	case s.root.closed && s.Sandbox.Stopped.Load():
		return sandbox.ErrStopped
	case s.root.closed:
		return ErrShuttingDown
	case owner.closed:
		return badHandle(owner.Handle, "owner")
	case len(s.handles) >= maxHandles:
		return abi.Errorf(abi.CodeLimit, "plugin %q holds %d handles, which is the limit", s.Plugin, maxHandles)
	}
	return nil
}

// attachLocked is [Scope.Add] without the check for room. s.mu must be held.
func (s *Scope) attachLocked(owner *Node, r Resource) *Node {
	n := &Node{Resource: r}
	n.Handle, n.order = s.registry.newHandle(r.Kind().Prefix)
	s.handles[n.Handle] = n
	owner.adoptLocked(n)
	return n
}

// adoptLocked makes n the owner of child. The scope's lock must be held.
func (n *Node) adoptLocked(child *Node) {
	if child.parent != nil {
		delete(child.parent.children, child)
	}
	if n.children == nil {
		n.children = map[*Node]struct{}{}
	}
	child.parent, n.children[child] = n, struct{}{}
}

// Find returns a handle's node and its resource, which must be a T. It also finds
// a closed handle that is still [Teardown.Readable].
func Find[T Resource](s *Scope, h abi.Handle) (*Node, T, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return findLocked[T](s, h)
}

// findLocked is [Find]. s.mu must be held.
func findLocked[T Resource](s *Scope, h abi.Handle) (*Node, T, error) {
	if n := s.handles[h]; n != nil {
		if r, ok := n.Resource.(T); ok {
			return n, r, nil
		}
	}
	var none T
	return nil, none, badHandle(h, none.Kind().Noun)
}

// Lookup returns the node of an open handle of any kind.
func (s *Scope) Lookup(h abi.Handle) (*Node, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lookupLocked(h)
}

// lookupLocked is [Scope.Lookup]. s.mu must be held.
func (s *Scope) lookupLocked(h abi.Handle) (*Node, error) {
	if n := s.handles[h]; n != nil && !n.closed {
		return n, nil
	}
	return nil, badHandle(h, "handle")
}

// ownerOrRootLocked looks up an owner, which by default is the sandbox. s.mu must be held.
func (s *Scope) ownerOrRootLocked(h abi.Handle) (*Node, error) {
	return s.lookupLocked(cmp.Or(h, abi.Sandbox))
}

// Move gives a handle another owner.
func (s *Scope) Move(h abi.Handle, owner *Node) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.checkRoomLocked(owner); err != nil {
		return err
	}
	n, err := s.movableLocked(h, owner)
	if err == nil {
		owner.adoptLocked(n)
	}
	return err
}

// movableLocked returns the node of a handle, if it may go to an owner. s.mu must be held.
func (s *Scope) movableLocked(h abi.Handle, owner *Node) (*Node, error) {
	n, err := s.lookupLocked(h)
	if err != nil {
		return nil, err
	}
	if n.Session() != nil || n == s.root {
		return nil, abi.Errorf(abi.CodeInvalid, "%s cannot be given an owner", h)
	}
	for above := owner; above != nil; above = above.parent {
		if above == n {
			return nil, abi.Errorf(abi.CodeInvalid, "%s cannot own itself", h)
		}
	}
	return n, nil
}
