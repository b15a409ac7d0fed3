package broker

import (
	"cmp"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/broker/process"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/timeline"
)

// Inspector is an operator's view of what all plugins hold in a sandbox.
// Looking is not use: it delays no session's expiry or eviction.
type Inspector struct {
	Broker  *Broker
	Sandbox *sandbox.Sandbox
}

// Work is a session, or a process or activity that belongs to none. Its texts are masked.
type Work struct {
	Handle abi.Handle
	Plugin string
	// Session is nil for a lone process or activity.
	Session *handle.SessionView
	// Procs is oldest first.
	Procs []process.View
	// Activities has the running ones that name no process.
	Activities []process.ActivityView

	order uint64
}

func (in Inspector) scopes() []*handle.Scope { return in.Broker.scopes.InSandbox(in.Sandbox) }

// Working reports whether anything runs but shells and kernels that wait for input.
func (in Inspector) Working() bool { return slices.ContainsFunc(in.scopes(), (*handle.Scope).Working) }

// List returns all work, newest first.
func (in Inspector) List() []Work { return in.list(func(*process.Process) bool { return true }) }

// list is [Inspector.List] with only the wanted processes.
func (in Inspector) list(wanted func(*process.Process) bool) []Work {
	var all []Work
	for _, s := range in.scopes() {
		for _, group := range s.Groups() {
			if w := workOf(s, group, wanted); w.Session != nil || len(w.Procs)+len(w.Activities) > 0 {
				all = append(all, w)
			}
		}
	}
	slices.SortFunc(all, func(a, b Work) int { return cmp.Compare(b.order, a.order) })
	return all
}

// Live is [Inspector.List] without the processes that have ended and have left nothing running.
func (in Inspector) Live() []Work { return in.list(func(p *process.Process) bool { return !p.Gone() }) }

// Find returns the work that [Inspector.List] has under a handle.
func (in Inspector) Find(h abi.Handle) (_ Work, found bool) {
	for _, s := range in.scopes() {
		for _, group := range s.Groups() {
			if group.Handle == h {
				return workOf(s, group, func(*process.Process) bool { return true }), true
			}
		}
	}
	return Work{}, false
}

// workOf masks each text while it is whole, as a cut could leave a part of a secret.
func workOf(s *handle.Scope, group handle.Group, wanted func(*process.Process) bool) Work {
	w, masks := Work{Handle: group.Handle, Plugin: s.Plugin, Session: group.Session, order: group.Order}, s.Masks()
	maskAll := func(activities []process.ActivityView) {
		for i, a := range activities {
			activities[i].Label = masks.String(a.Label)
		}
	}
	for _, job := range group.Jobs {
		if a, ok := job.(*process.Activity); ok && !a.HasProcess() {
			w.Activities = append(w.Activities, a.View())
		} else if p, ok := job.(*process.Process); ok && wanted(p) {
			view := p.View()
			view.Label, view.Latest = masks.String(view.Label), masks.String(view.Latest)
			for i, job := range view.Jobs {
				view.Jobs[i].Command = masks.String(job.Command)
			}
			maskAll(view.Activities)
			w.Procs = append(w.Procs, view)
		}
	}
	maskAll(w.Activities)
	return w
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

// Output returns the end of the output of a session, a process or a running activity.
func (in Inspector) Output(h abi.Handle) (stdout, stderr timeline.Tail, err error) {
	type writer interface {
		Outputs() (stdout, stderr handle.Output)
	}
	if _, _, a, err := findInSandbox[*process.Activity](in, h, "activity"); err == nil {
		stdout, stderr = a.Output()
		return stdout, stderr, nil
	}
	s, _, w, err := findInSandbox[writer](in, h, "session or process")
	if err != nil {
		return stdout, stderr, err
	}
	if p, ok := w.(*process.Process); ok { // its reader may have trimmed its logs
		if stdout, stderr, ok = p.LiveOutput(); ok {
			return stdout, stderr, nil
		}
	}
	tail := func(o handle.Output) timeline.Tail {
		log, err := s.RetainLog(o.Handle)
		if err != nil { // the plugin has closed it
			return timeline.Tail{}
		}
		defer log.Release()
		start, end, closed := log.Span()
		data, from := log.Read(max(start, end-timeline.MaxTail), end)
		return timeline.NewTail(data, from, !closed)
	}
	out, errs := w.Outputs()
	return tail(out), tail(errs), nil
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

// KillJob stops one job of a process, and returns when it is gone.
func (in Inspector) KillJob(h abi.Handle, job int, by principal.Principal) error {
	s, _, p, err := findInSandbox[*process.Process](in, h, "process")
	if err != nil {
		return err
	}
	in.audit("kill", s.Plugin, by, "process", h, "job", job)
	return p.KillJob(job)
}

// Interrupt ends an activity, and spares its process.
func (in Inspector) Interrupt(h abi.Handle, by principal.Principal) error {
	s, _, a, err := findInSandbox[*process.Activity](in, h, "activity")
	if err != nil {
		return err
	}
	in.audit("interrupt", s.Plugin, by, "activity", h)
	return a.Interrupt()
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
