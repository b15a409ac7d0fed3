package broker

import (
	"context"
	"maps"
	"slices"
	"sync"

	"github.com/sandhost/sandhost/abi"
)

// AnnounceStop runs the on_stop handler of each plugin in each sandbox where
// it has been used, and waits for them or for the end of ctx.
func (b *Broker) AnnounceStop(ctx context.Context) {
	set := b.Current()
	defer set.Release()
	b.mu.Lock()
	scopes := slices.Collect(maps.Values(b.scopes))
	b.mu.Unlock()
	var wg sync.WaitGroup
	for _, s := range scopes {
		g := set.plugins[s.plugin]
		if g == nil || g.Manifest.OnStop == "" {
			continue
		}
		wg.Go(func() {
			t := s.startBackground(CallerOf(ctx), abi.Event{Handler: g.Manifest.OnStop, Fired: &abi.Fired{Index: abi.TimedOut}}, nil, nil)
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
