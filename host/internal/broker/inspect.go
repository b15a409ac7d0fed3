package broker

import (
	"cmp"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/broker/process"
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
	Session *handle.SessionView
	// Procs is oldest first.
	Procs []ProcView

	order uint64
}

// ProcView describes a process.
type ProcView struct {
	abi.Proc
	Resident, Terminal bool
}

func (in Inspector) scopes() []*handle.Scope { return in.Broker.scopes.InSandbox(in.Sandbox) }

// Working reports whether anything runs but shells and kernels that wait for input.
func (in Inspector) Working() bool { return slices.ContainsFunc(in.scopes(), (*handle.Scope).Working) }

// List returns all work, newest first.
func (in Inspector) List() []Work {
	var all []Work
	for _, s := range in.scopes() {
		for _, group := range s.Groups() {
			w := Work{Handle: group.Handle, Plugin: s.Plugin, Session: group.Session, order: group.Order}
			for _, p := range process.Of(group.Jobs) {
				view := ProcView{Proc: p.DescribeFully(), Resident: p.Resident(), Terminal: p.HasTerminal()}
				view.Label = s.Masks().String(view.Label) // before it is shortened
				w.Procs = append(w.Procs, view)
			}
			all = append(all, w)
		}
	}
	slices.SortFunc(all, func(a, b Work) int { return cmp.Compare(b.order, a.order) })
	return all
}

// findInSandbox looks in every plugin's scope for an open handle whose resource is a T.
func findInSandbox[T any](in Inspector, h abi.Handle, noun string) (*handle.Scope, *handle.Node, T, error) {
	for _, s := range in.scopes() {
		if n, err := s.Lookup(h); err == nil {
			if resource, ok := n.Resource.(T); ok {
				return s, n, resource, nil
			}
		}
	}
	var none T
	return nil, nil, none, abi.Errorf(abi.CodeNotFound, "there is no %s %.64q; it may have ended or been closed", noun, h)
}

// Logs returns the output of a session or process. The caller must release both logs.
func (in Inspector) Logs(h abi.Handle) (stdout, stderr *bytelog.Log, err error) {
	type writer interface {
		Outputs() (stdout, stderr handle.Output)
	}
	s, _, w, err := findInSandbox[writer](in, h, "session or process")
	if err != nil {
		return nil, nil, err
	}
	retain := func(o handle.Output) *bytelog.Log {
		if log, err := s.RetainLog(o.Handle); err == nil {
			return log
		}
		return in.Broker.Logs.New() // the plugin has closed it
	}
	out, errs := w.Outputs()
	return retain(out), retain(errs), nil
}

// Kill stops a process and its tree, and returns when they are gone. Its
// plugin sees an exit like any other.
func (in Inspector) Kill(h abi.Handle, by principal.Principal) error {
	s, _, p, err := findInSandbox[*process.Process](in, h, "process")
	if err != nil {
		return err
	}
	in.audit("kill", s.Plugin, by, "process", h)
	p.Kill()
	return nil
}

// Close ends a session, and returns when its processes are gone.
func (in Inspector) Close(h abi.Handle, by principal.Principal) error {
	s, n, session, err := findInSandbox[*handle.Session](in, h, "session")
	if err != nil {
		return err
	}
	gone := s.Close(n)
	in.audit("close", s.Plugin, by, "session", session.Name())
	if gone != nil {
		<-gone
	}
	return nil
}

func (in Inspector) audit(action, plugin string, by principal.Principal, details ...any) {
	if log := in.Broker.Audit; log != nil {
		log.Info(action, append([]any{"plugin", plugin, "sandbox", in.Sandbox.ID, by.Attr()}, details...)...)
	}
}
