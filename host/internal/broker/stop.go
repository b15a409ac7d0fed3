package broker

import (
	"context"
	"slices"
	"sync"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/broker/process"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// A sandbox stops in three steps: AnnounceStop, Terminate and EndSandbox.

// AnnounceStop runs the on_stop handler of each plugin that has been used in a
// sandbox or has kept something there, and waits for them or for the end of ctx.
func (b *Broker) AnnounceStop(ctx context.Context, sb *sandbox.Sandbox) {
	set := b.Current()
	defer set.Release()
	for name, g := range set.plugins {
		if g.Manifest.OnStop != "" && b.scopes.HasKept(name, sb.ID) {
			_, _ = b.scopes.Scope(name, sb) // fails only if it is too late for any handler
		}
	}
	var wg sync.WaitGroup
	for _, s := range b.scopes.InSandbox(sb) {
		g := set.plugins[s.Plugin]
		if g == nil || g.Manifest.OnStop == "" {
			continue
		}
		wg.Go(func() {
			t := b.StartBackground(s, principal.Server().ActingFor(sb.Team), abi.Event{Handler: g.Manifest.OnStop, Fired: &abi.Fired{Index: abi.TimedOut}}, nil, nil)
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

// HasStopHandlers reports whether [Broker.AnnounceStop] has any handler to run.
func (b *Broker) HasStopHandlers(sb *sandbox.Sandbox) bool {
	set := b.Current()
	defer set.Release()
	scopes := b.scopes.InSandbox(sb)
	for name, g := range set.plugins {
		used := slices.ContainsFunc(scopes, func(s *handle.Scope) bool { return s.Plugin == name })
		if g.Manifest.OnStop != "" && (used || b.scopes.HasKept(name, sb.ID)) {
			return true
		}
	}
	return false
}

// Terminate ends the process trees of all plugins in a sandbox; see [process.Terminate].
func (b *Broker) Terminate(sb *sandbox.Sandbox) { process.Terminate(b.scopes.InSandbox(sb)) }

// EndSandbox is [Broker.EndWork] for one sandbox, which it then forgets.
func (b *Broker) EndSandbox(sb *sandbox.Sandbox) { b.scopes.EndSandbox(sb) }

// ForgetKept is for a stopped sandbox whose files are discarded; see [handle.Registry.ForgetKept].
func (b *Broker) ForgetKept(sandboxID string) { b.scopes.ForgetKept(sandboxID) }
