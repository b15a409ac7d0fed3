package pdktest

import (
	"fmt"
	"slices"

	"github.com/sandhost/sandhost/abi"
)

// node is a handle's place in the tree of owners.
type node struct {
	handle   abi.Handle
	value    any // *session, *Process, *log, *Reply, *lock, *Socket, *fileWatch, *Activity, scratch, workSubscription or nil
	parent   *node
	children []*node
	closed   bool
	store    map[string]entry
	locks    []*lock // all that are held or awaited, oldest first
}

func (h *Host) attach(owner *node, kind string, value any) *node {
	h.counter++
	n := &node{handle: abi.Handle(fmt.Sprintf("%s-%d", kind, h.counter)), value: value}
	h.handles[n.handle] = n
	n.moveTo(owner)
	return n
}

// moveTo gives the node another owner, or none.
func (n *node) moveTo(owner *node) {
	if n.parent != nil {
		n.parent.children = slices.DeleteFunc(n.parent.children, func(other *node) bool { return other == n })
	}
	if n.parent = owner; owner != nil {
		owner.children = append(owner.children, n)
	}
}

func badHandle(handle abi.Handle, kind string) error {
	return abi.Errorf(abi.CodeBadHandle, "%q is not an open %s of this plugin; its session may have ended", handle, kind)
}

func find[T any](h *Host, handle abi.Handle, kind string) (value T, _ error) {
	if n := h.handles[handle]; n != nil {
		if value, ok := n.value.(T); ok {
			return value, nil
		}
	}
	return value, badHandle(handle, kind)
}

// open returns an open handle's node, or fallback for the empty handle.
func (h *Host) open(handle abi.Handle, fallback *node) (*node, error) {
	if n := h.handles[handle]; n != nil && !n.closed {
		return n, nil
	} else if handle == "" && fallback != nil {
		return fallback, nil
	}
	return nil, badHandle(handle, "handle")
}

func (h *Host) close(n *node) { h.closeTree(n, nil) }

// closeTree leaves the processes and logs of a session that is in use readable
// until its users leave, as the server does.
func (h *Host) closeTree(n *node, inUse *session) {
	if n.closed {
		return
	}
	n.closed = true
	n.moveTo(nil)
	readable := false
	switch v := n.value.(type) {
	case *session:
		if h.unlist(v); v.users > 0 {
			inUse = v
		}
	case *Process:
		v.kill("SIGKILL", false)
		readable = true
	case *log:
		readable = true
	case *Reply:
		if v.session != nil {
			h.leave(v.session)
		}
	case *lock:
		v.free()
	case scratch:
		h.removeAll(string(v))
	}
	if readable && inUse != nil && inUse.users > 0 {
		inUse.remains = append(inUse.remains, n.handle)
	} else {
		delete(h.handles, n.handle)
	}
	for _, child := range slices.Clone(n.children) {
		h.closeTree(child, inUse)
	}
}

func (h *Host) movable(handle abi.Handle, owner *node) (*node, error) {
	n, err := h.open(handle, nil)
	if err != nil {
		return nil, err
	}
	if _, isSession := n.value.(*session); isSession || n == h.root {
		return nil, abi.Errorf(abi.CodeInvalid, "%s cannot be given an owner", handle)
	}
	for above := owner; above != nil; above = above.parent {
		if above == n {
			return nil, abi.Errorf(abi.CodeInvalid, "%s cannot own itself", handle)
		}
	}
	return n, nil
}

// Handles lists the plugin's handles in order, so that a test can find leaks.
// Each starts with its kind, as "session-4" and "proc-7" do.
func (h *Host) Handles() (handles []abi.Handle) {
	for handle := range h.handles {
		if handle != abi.Sandbox {
			handles = append(handles, handle)
		}
	}
	slices.Sort(handles)
	return handles
}

func handleClose(c *call, args abi.HandleArgs) (abi.None, error) {
	if args.Handle == abi.Sandbox {
		return abi.None{}, abi.Errorf(abi.CodeDenied, "the sandbox's handle cannot be closed")
	}
	n, err := c.host.open(args.Handle, nil)
	if err == nil {
		c.host.close(n)
	}
	return abi.None{}, err
}

func handleMove(c *call, args abi.MoveArgs) (abi.None, error) {
	owner, err := c.host.open(args.Owner, c.node)
	if err != nil {
		return abi.None{}, err
	}
	n, err := c.host.movable(args.Handle, owner)
	if err == nil {
		n.moveTo(owner)
	}
	return abi.None{}, err
}
