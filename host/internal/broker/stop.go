package broker

import (
	"cmp"
	"context"
	"sync"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// stopReason says, as a clause, why a sandbox has stopped.
func stopReason(sb *sandbox.Sandbox) string { return cmp.Or(sb.StopCause(), "the sandbox was stopped") }

// AnnounceStop runs the on_stop handler of each plugin that has been used in a
// sandbox or has kept something there, and waits for them or for the end of ctx.
func (b *Broker) AnnounceStop(ctx context.Context, sb *sandbox.Sandbox) {
	set := b.Current()
	defer set.Release()
	for name, g := range set.plugins {
		if g.Manifest.OnStop != "" && b.hasKept(keptKey{name, sb.ID}) {
			_, _ = b.scope(name, sb) // fails only if it is too late for any handler
		}
	}
	var wg sync.WaitGroup
	for _, s := range b.scopesIn(sb) {
		g := set.plugins[s.plugin]
		if g == nil || g.Manifest.OnStop == "" {
			continue
		}
		wg.Go(func() {
			t := s.startBackground(principal.Server(), abi.Event{Handler: g.Manifest.OnStop, Fired: &abi.Fired{Index: abi.TimedOut}}, nil, nil)
			if t == nil {
				return
			}
			select {
			case <-t.done:
			case <-ctx.Done():
				g.log.Warn("the on_stop handler was cut short by limits.stop_time")
			}
		})
	}
	wg.Wait()
}
