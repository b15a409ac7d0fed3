package broker

import (
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// Masks returns the strings to hide in a sandbox's output now. It is nil if there are none.
func (b *Broker) Masks(sb *sandbox.Sandbox) *mask.Set {
	all := b.choices.Load()
	if all == nil || !all.filtered {
		return nil
	}
	return sb.Masks.MergedWith(all.of(sb.Template).masks)
}

// TemplateMasks returns the strings that a template's filters hide in all its sandboxes, or nil.
func (b *Broker) TemplateMasks(template string) *mask.Set { return b.choices.Load().of(template).masks }

// Masks is [Broker.Masks] for what the task reads and replies. A filter's own handlers get none.
func (c *Call) Masks() *mask.Set {
	if c.isFilter {
		return nil
	}
	return c.Broker.Masks(c.Scope.Sandbox)
}
