package broker

import (
	"cmp"
	"slices"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// Inspector is an operator's view of what all plugins hold in a sandbox.
// Looking is not use: it delays no session's expiry or eviction.
type Inspector struct {
	Broker  *Broker
	Sandbox *sandbox.Sandbox
}

// Work is a session, or a process that belongs to none.
type Work struct {
	Handle abi.Handle
	Plugin string
	// Session is nil for a lone process.
	Session *SessionView
	// Procs is oldest first.
	Procs []ProcView

	order uint64
}

// SessionView describes a session. Clients know those whose Kind is empty.
type SessionView struct {
	Kind, Name        string
	CreatedAt, UsedAt time.Time
	InUse             bool
}

// ProcView describes a process.
type ProcView struct {
	abi.Proc
	Resident, Terminal bool
}

func (in Inspector) scopes() []*scope { return in.Broker.scopesIn(in.Sandbox) }

// Working reports whether anything runs but shells and kernels that wait for input.
func (in Inspector) Working() bool {
	for _, s := range in.scopes() {
		if _, procs := s.gather(); s.hasWork() || slices.ContainsFunc(slices.Concat(procs...), (*proc).working) {
			return true
		}
	}
	return false
}

// List returns all work, newest first.
func (in Inspector) List() []Work {
	var all []Work
	for _, s := range in.scopes() {
		work, procs := s.gather()
		// Describing asks the system about each terminal, so it is done unlocked.
		for i, w := range work {
			for _, p := range procs[i] {
				p.mu.Lock()
				terminal := p.terminal != nil
				p.mu.Unlock()
				w.Procs = append(w.Procs, ProcView{Proc: p.describeFully(), Resident: p.resident, Terminal: terminal})
			}
			all = append(all, w)
		}
	}
	slices.SortFunc(all, func(a, b Work) int { return cmp.Or(cmp.Compare(b.order, a.order), cmp.Compare(a.Handle, b.Handle)) })
	return all
}

// gather returns the scope's work, and beside each its processes.
func (s *scope) gather() (work []Work, procs [][]*proc) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A process may be owned by a request, a lock or another process, at any depth.
	var below func(*node) []*node
	below = func(n *node) (found []*node) {
		for child := range n.children {
			switch child.value.(type) {
			case *session:
				continue
			case *proc:
				found = append(found, child)
			}
			found = append(found, below(child)...)
		}
		return found
	}
	for _, v := range s.sessions {
		nodes := below(v.node)
		slices.SortFunc(nodes, func(a, b *node) int { return cmp.Compare(a.order, b.order) })
		own := make([]*proc, len(nodes))
		for i, n := range nodes {
			own[i] = n.value.(*proc)
		}
		view := &SessionView{Kind: v.kind, Name: v.name, CreatedAt: v.createdAt, UsedAt: v.usedAt, InUse: v.users > 0}
		work, procs = append(work, Work{Handle: v.node.handle, Plugin: s.plugin, Session: view, order: v.node.order}), append(procs, own)
	}
	for _, n := range below(s.root) {
		work, procs = append(work, Work{Handle: n.handle, Plugin: s.plugin, order: n.order}), append(procs, []*proc{n.value.(*proc)})
	}
	return work, procs
}

// visit calls use, under the scope's lock, with a handle's node. It fails unless use accepts it.
func (in Inspector) visit(h abi.Handle, kind string, use func(*scope, *node) bool) error {
	for _, s := range in.scopes() {
		s.mu.Lock()
		n := s.handles[h]
		used := n != nil && !n.closed && use(s, n)
		s.mu.Unlock()
		if used {
			return nil
		}
	}
	return abi.Errorf(abi.CodeNotFound, "there is no %s %.64q; it may have ended or been closed", kind, h)
}

// Logs returns the output of a session or process. The caller must release both logs.
func (in Inspector) Logs(h abi.Handle) (stdout, stderr *bytelog.Log, err error) {
	err = in.visit(h, "session or process", func(s *scope, n *node) bool {
		var out, errs abi.Handle
		switch v := n.value.(type) {
		case *session:
			out, errs = v.stdout.handle, v.stderr.handle
		case *proc:
			out, errs = v.stdout.handle, v.stderr.handle
		default:
			return false
		}
		retain := func(h abi.Handle) *bytelog.Log {
			if n := s.handles[h]; n != nil {
				return n.value.(*bytelog.Log).Retain()
			}
			return in.Broker.Logs.New() // the plugin has closed it
		}
		stdout, stderr = retain(out), retain(errs)
		return true
	})
	return stdout, stderr, err
}

// Kill stops a process and its tree, and returns when they are gone. Its
// plugin sees an exit like any other.
func (in Inspector) Kill(h abi.Handle, by principal.Principal) error {
	var p *proc
	var plugin string
	err := in.visit(h, "process", func(s *scope, n *node) (ok bool) {
		p, ok = n.value.(*proc)
		plugin = s.plugin
		return ok
	})
	if err != nil {
		return err
	}
	in.audit("kill", plugin, by, "process", h)
	// An interactive shell ignores SIGTERM, but passes a hangup on to its jobs.
	sig := syscall.SIGTERM
	p.mu.Lock()
	if p.terminal != nil {
		sig = syscall.SIGHUP
	}
	p.mu.Unlock()
	p.stop(sig, p.grace, false)
	select {
	case <-p.ended:
	case <-time.After(time.Second): // its output may be waiting for a reader
	}
	return nil
}

// Close ends a session, and returns when its processes are gone.
func (in Inspector) Close(h abi.Handle, by principal.Principal) error {
	var wait func()
	var plugin, name string
	err := in.visit(h, "session", func(s *scope, n *node) bool {
		v, ok := n.value.(*session)
		if ok {
			plugin, name, wait = s.plugin, v.name, s.closeLocked(n)
		}
		return ok
	})
	if err != nil {
		return err
	}
	in.audit("close", plugin, by, "session", name)
	wait()
	return nil
}

func (in Inspector) audit(action, plugin string, by principal.Principal, details ...any) {
	if log := in.Broker.Audit; log != nil {
		log.Info(action, append([]any{"plugin", plugin, "sandbox", in.Sandbox.ID, "subject", by.Subject, "address", by.Address}, details...)...)
	}
}
