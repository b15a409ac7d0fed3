package broker

import (
	"cmp"
	"container/list"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/keep"
	"github.com/sandhost/sandhost/host/internal/notify"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// maxHandles bounds what one plugin holds in one sandbox.
const maxHandles = 200_000

// scope is all that one plugin holds in one sandbox: a tree of handles, each
// closed with its owner. A handle means nothing in any other scope.
type scope struct {
	broker  *Broker
	plugin  string
	sandbox *sandbox.Sandbox
	logs    *bytelog.Store
	lane    int // see [instance.lanes]

	mu         sync.Mutex
	root       *node
	handles    map[abi.Handle]*node
	sessions   map[sessionKey]*session
	byUse      map[string]*list.List // each kind's sessions, least recently used first
	scratches  map[string]struct{}
	storeBytes int64
	kept       *keep.Store // nil until it is first needed, and once the scope has closed
	work       int         // counts the open nodes that have work set

	fileWatches atomic.Int64
	scans       chan struct{} // holds a token for each; see [scanFile]
}

// node is a handle's place in the tree. Its fields are under the scope's lock.
type node struct {
	handle   abi.Handle
	value    any // *session, *proc, *bytelog.Log, *socket, *stream, *lock, *fileWatch, scratch or nil
	parent   *node
	children map[*node]struct{}
	order    uint64
	closed   bool
	work     bool          // see [abi.SubscribeArgs.Work]
	changed  notify.Signal // on closing, and on a session's update

	store map[string]*entry
	locks map[string][]*lock
}

func newScope(b *Broker, plugin string, sb *sandbox.Sandbox) *scope {
	root := &node{handle: abi.Sandbox}
	return &scope{
		broker: b, plugin: plugin, sandbox: sb, root: root, handles: map[abi.Handle]*node{abi.Sandbox: root},
		sessions: map[sessionKey]*session{}, byUse: map[string]*list.List{}, scratches: map[string]struct{}{},
		scans: make(chan struct{}, maxScans), logs: b.Logs.For(sb.ID), lane: b.nextLane(plugin),
	}
}

func badHandle(h abi.Handle, kind string) error {
	return abi.Errorf(abi.CodeBadHandle, "%.64q is not an open %s of this plugin; its session may have ended", h, kind)
}

// add gives value a handle under an owner.
func (s *scope) add(owner *node, kind string, value any) (*node, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.room(owner); err != nil {
		return nil, err
	}
	return s.attach(owner, kind, value), nil
}

// room says whether an owner can take a few more handles. It needs s.mu.
func (s *scope) room(owner *node) error {
	switch {
	case s.root.closed && s.sandbox.Stopped.Load():
		return sandbox.ErrStopped
	case s.root.closed:
		return errShuttingDown
	case owner.closed:
		return badHandle(owner.handle, "owner")
	case len(s.handles) >= maxHandles:
		return abi.Errorf(abi.CodeLimit, "plugin %q holds %d handles, which is the limit", s.plugin, maxHandles)
	}
	return nil
}

// attach needs s.mu.
func (s *scope) attach(owner *node, kind string, value any) *node {
	n := &node{handle: s.broker.newHandle(kind), value: value, order: s.broker.counter.Load()}
	s.handles[n.handle] = n
	owner.adopt(n)
	return n
}

func (n *node) adopt(child *node) {
	if child.parent != nil {
		delete(child.parent.children, child)
	}
	if n.children == nil {
		n.children = map[*node]struct{}{}
	}
	child.parent, n.children[child] = n, struct{}{}
}

// find returns a handle's node and its value as a T.
func find[T any](s *scope, h abi.Handle, kind string) (*node, T, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n := s.handles[h]; n != nil {
		if value, ok := n.value.(T); ok {
			return n, value, nil
		}
	}
	var none T
	return nil, none, badHandle(h, kind)
}

// owner returns the node of an owner's handle, or fallback for the empty one.
func (s *scope) owner(h abi.Handle, fallback *node) (*node, error) {
	if h == "" {
		return fallback, nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open(h)
}

// open needs s.mu.
func (s *scope) open(h abi.Handle) (*node, error) {
	if n := s.handles[h]; n != nil && !n.closed {
		return n, nil
	}
	return nil, badHandle(h, "handle")
}

func (s *scope) isClosed(n *node) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return n.closed
}

// close closes a node and all below it. Processes and folders go in the background.
func (s *scope) close(n *node) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closeLocked(n)
}

// closeLocked returns a function that waits until the processes and folders are gone.
func (s *scope) closeLocked(n *node) (wait func()) {
	if n.closed {
		return func() {}
	}
	if n.parent != nil {
		delete(n.parent.children, n)
	}
	var slow teardown
	s.closeTree(n, nil, &slow)
	if len(slow.procs)+len(slow.folders) == 0 {
		return func() {}
	}
	done := make(chan struct{})
	s.broker.cleanups.Go(func() {
		defer close(done)
		slow.run(s.sandbox)
	})
	return func() { <-done }
}

// holdsSlow reports whether closing n takes time. It needs the scope's lock.
func (n *node) holdsSlow() bool {
	switch n.value.(type) {
	case nil, *lock, *bytelog.Log:
	default:
		return true
	}
	for child := range n.children {
		if child.holdsSlow() {
			return true
		}
	}
	return false
}

// teardown is the part of closing that takes time.
type teardown struct {
	procs   []*proc
	folders []string
}

func (t teardown) run(sb *sandbox.Sandbox) {
	var wg sync.WaitGroup
	for _, p := range t.procs {
		wg.Go(p.destroy)
	}
	wg.Wait()
	for _, folder := range t.folders {
		_ = sb.FS.RemoveAll(folder) // what stays goes with the sandbox's scratch root
	}
}

// closeTree closes n and its descendants. The processes and logs of a session
// that is in use stay readable until its users leave, so that they can still
// report how their commands ended.
func (s *scope) closeTree(n *node, inUse *session, slow *teardown) {
	if n.closed = true; n.work {
		s.work--
	}
	for key, e := range n.store {
		s.storeBytes -= e.cost(key)
	}
	n.store = nil
	readable := false
	switch v := n.value.(type) {
	case *session:
		s.unlist(v)
		if v.users > 0 {
			inUse = v
		}
	case *proc:
		slow.procs, readable = append(slow.procs, v), true
	case *bytelog.Log:
		readable = true
	case *socket:
		v.close()
	case *stream:
		v.cancel()
	case *fileWatch:
		v.stop()
	case *lock:
		v.free()
	case scratch:
		delete(s.scratches, string(v))
		slow.folders = append(slow.folders, string(v))
	}
	if readable && inUse != nil {
		inUse.remains = append(inUse.remains, n)
	} else {
		s.forget(n)
	}
	for child := range n.children {
		s.closeTree(child, inUse, slow)
	}
	n.children = nil
	n.changed.Notify()
}

// forget needs s.mu.
func (s *scope) forget(n *node) {
	delete(s.handles, n.handle)
	if log, ok := n.value.(*bytelog.Log); ok {
		log.Release()
	}
}

func (s *scope) shutDown() {
	s.mu.Lock()
	s.closeKeptLocked()
	wait := s.closeLocked(s.root)
	s.mu.Unlock()
	wait()
}

// handOver moves all that from owns to another owner, and closes it. It
// reports false if from was closed already.
func (s *scope) handOver(from, to *node) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if from.closed || to.closed {
		return false
	}
	for child := range from.children {
		to.adopt(child)
	}
	if from.work {
		s.markWorkLocked(to)
	}
	s.closeLocked(from)
	return true
}

// markWorkLocked has a new node count as work until it closes. s.mu must be held.
func (s *scope) markWorkLocked(n *node) {
	n.work = true
	s.work++
}

// hasWork reports whether the plugin has declared work that is not over.
func (s *scope) hasWork() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.work > 0
}

// movable returns the node of a handle that may go to an owner. It needs s.mu.
func (s *scope) movable(h abi.Handle, owner *node) (*node, error) {
	n, err := s.open(h)
	if err != nil {
		return nil, err
	}
	if _, isSession := n.value.(*session); isSession || n == s.root {
		return nil, abi.Errorf(abi.CodeInvalid, "%s cannot be given an owner", h)
	}
	for above := owner; above != nil; above = above.parent {
		if above == n {
			return nil, abi.Errorf(abi.CodeInvalid, "%s cannot own itself", h)
		}
	}
	return n, nil
}

// procsOf returns the nodes of an owner's processes, oldest first. It needs s.mu.
func procsOf(owner *node) []*node {
	var procs []*node
	for child := range owner.children {
		if _, ok := child.value.(*proc); ok {
			procs = append(procs, child)
		}
	}
	slices.SortFunc(procs, func(a, b *node) int { return cmp.Compare(a.order, b.order) })
	return procs
}

func handleClose(c *call, args abi.HandleArgs) (abi.None, error) {
	s := c.scope
	s.mu.Lock()
	defer s.mu.Unlock()
	n, err := s.open(args.Handle)
	if err != nil {
		return abi.None{}, err
	}
	if n == s.root {
		return abi.None{}, abi.Errorf(abi.CodeDenied, "the sandbox's handle cannot be closed")
	}
	slow := n.holdsSlow()
	wait := s.closeLocked(n)
	if !slow {
		return abi.None{}, nil
	}
	return later(c, func() (abi.None, error) {
		wait()
		return abi.None{}, nil
	})
}

func handleMove(c *call, args abi.MoveArgs) (abi.None, error) {
	s := c.scope
	owner, err := s.owner(args.Owner, c.node)
	if err != nil {
		return abi.None{}, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.room(owner); err != nil {
		return abi.None{}, err
	}
	n, err := s.movable(args.Handle, owner)
	if err == nil {
		owner.adopt(n)
	}
	return abi.None{}, err
}
