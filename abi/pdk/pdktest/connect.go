package pdktest

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/rules"
)

// Module is a plugin that runs outside the test's own code, such as a
// WebAssembly module in any language.
type Module struct {
	Name string
	// Grants limits the module. If it is nil, everything is granted.
	Grants *rules.Grants
	// Settings is the payload of the init event.
	Settings []byte
	// Deliver gets each event frame. It may keep the frame for later.
	Deliver func(frame []byte) error
	// Refuse is asked before each well-formed operation, and its error becomes
	// the operation's. It may be nil.
	Refuse func(op string, task uint64) error
}

// Connect returns a host for a module, and delivers the init event. The caller
// starts tasks with [Host.StartEvent], passes the module's calls to
// [Host.Answer], and lets time pass with [Host.Step].
func Connect(t T, m Module) *Host {
	t.Helper()
	h := newHost(t)
	h.manifest.Name, h.instance, h.refuse = m.Name, m.Deliver, m.Refuse
	if m.Grants != nil {
		h.manifest.Grants = *m.Grants
	}
	h.deliver(h.instance, abi.Event{Type: abi.EventInit}, m.Settings)
	return h
}
