package broker

import (
	"cmp"
	"sync"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

var errBusyTask = abi.Errorf(abi.CodeInvalid, "a task cannot enter a sandbox while another of its operations is pending")

// stay keeps awake the sandbox that a task has entered, for as long as the task
// or the sending of its reply lasts.
type stay struct {
	mu      sync.Mutex
	holders int
	leave   func()
}

func (s *stay) hold(change int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.holders += change; s.holders == 0 && s.leave != nil {
		s.leave()
		s.leave = nil
	}
}

func (s *stay) replace(leave func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.leave != nil {
		s.leave()
	}
	s.leave = leave
}

func sandboxEnter(c *call, args abi.EnterArgs) (abi.NamedSandbox, error) {
	if err := c.mayUseFleet(config.EnterSandboxes, principal.UseSandbox(args.Sandbox)); err != nil {
		return abi.NamedSandbox{}, err
	} else if c.pending > 0 {
		return abi.NamedSandbox{}, errBusyTask
	}
	f := c.generation.broker.Fleet
	return later(c, func() (abi.NamedSandbox, error) {
		// A name could pass to another sandbox after the check, and an id cannot.
		own, _ := c.caller.SandboxID()
		sb, leave, err := f.Use(cmp.Or(own, args.Sandbox), args.Passive)
		if err != nil {
			return abi.NamedSandbox{}, err
		}
		info, err := describeSandbox(f.Get(sb.ID))
		if err == nil {
			err = c.moveTo(sb, leave)
		}
		if err != nil {
			leave()
		}
		return info, err
	})
}

// moveTo gives the task another scope. Its operations read that without a lock,
// so none but the one that moves it may be under way.
func (t *task) moveTo(sb *sandbox.Sandbox, leave func()) error {
	s, err := t.generation.broker.scope(t.generation.Name, sb)
	if err != nil {
		return err
	}
	t.instance.lock()
	defer t.instance.unlock()
	if t.instance.tasks[t.id] != t {
		return errCancelled
	} else if t.pending > 1 {
		return errBusyTask
	}
	n, err := s.add(s.root, "task", nil)
	if err != nil {
		return err
	}
	t.scope.close(t.node)
	for _, used := range t.sessions {
		t.scope.leave(used)
	}
	t.scope, t.node, t.sessions = s, n, nil
	t.clock.Store(&sb.Clock)
	t.stay.replace(leave)
	return nil
}
