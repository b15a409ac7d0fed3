package fleet

import (
	"time"

	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// Card is what a search needs to know of a sandbox. It is much cheaper to make than an [Info].
type Card struct {
	// ID is as [Fleet.PublicID] gives it.
	ID, Name, Team, Template, Image, Status string
	// Labels must not be changed.
	Labels    map[string]string
	CreatedAt time.Time
	// Default marks the operator's or a team's default sandbox.
	Default bool
	// Running is nil unless its processes run.
	Running *sandbox.Sandbox
}

// Cards returns the sandboxes of this server that a caller sees, with the default ones, in no order.
func (f *Fleet) Cards(caller principal.Principal) []Card {
	f.mu.Lock()
	defer f.mu.Unlock()
	if id, confined := caller.SandboxID(); confined {
		if m := f.sandboxes[id]; m != nil && m.listed {
			return []Card{f.cardLocked(m)}
		}
		return nil
	}
	cards := make([]Card, 0, len(f.sandboxes))
	for _, m := range f.sandboxes {
		if m.listed && !m.warming && caller.Sees(m.Team) {
			cards = append(cards, f.cardLocked(m))
		}
	}
	return cards
}

// cardLocked describes a sandbox. f.mu must be held.
func (f *Fleet) cardLocked(m *member) Card {
	c := Card{
		ID: f.PublicID(m.ID), Name: m.Name, Team: m.Team, Template: m.Template, Image: m.ImageName, Status: "stopped",
		Labels: m.Labels, CreatedAt: m.CreatedAt, Default: !m.isNamed(),
	}
	switch {
	case m.paused != nil || m.run == nil && m.saved != nil:
		c.Status = StatusPaused
	case m.run != nil && m.saving: // its machine is held, and answers nothing
		c.Status = "running"
	case m.run != nil:
		c.Status, c.Running = "running", m.run.Sandbox
	}
	return c
}
