package broker

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/route"
	"github.com/sandhost/sandhost/runtimes/catalog"
)

// Plugin is a plugin as the operator has set it up.
type Plugin struct {
	Name     string
	Manifest *manifest.Manifest
	// Wasm returns the module.
	Wasm func() ([]byte, error)
	// SHA256 is that of Wasm, unless that is bundled and so cannot change.
	// ManifestText is the source of Manifest.
	SHA256, ManifestText string
	Bundled              bool
	Settings             []byte
	Grants               config.Grants
	Limits               config.PluginLimits
	Trace                bool
	// Preload compiles the module when the set is applied, not on first use.
	Preload bool
}

// SameAs reports whether a reload from one to the other changes nothing.
func (p Plugin) SameAs(other Plugin) bool {
	p.Manifest, p.Wasm, other.Manifest, other.Wasm = nil, nil, nil, nil
	return reflect.DeepEqual(p, other)
}

// Endpoint is a route and the plugin that serves it, if it is not the host's.
type Endpoint struct {
	Plugin    string
	Route     *manifest.Route
	ErrorBody manifest.ErrorBody
	// TokenHeaders and TokenQuery may carry a token, beside those that do on every route.
	TokenHeaders, TokenQuery []string
}

// Set is the plugins and runtimes in force at one time. It never changes.
type Set struct {
	Routes route.Table[Endpoint]
	// Sites are looked at first, in order.
	Sites []*Site
	// PortErrors is nil unless a plugin has them.
	PortErrors *manifest.PortErrors
	Catalog    *catalog.Catalog

	broker  *Broker
	plugins map[string]*generation
	choices *choices // nil until [Set.Choose]
	refs    int      // under broker.mu
}

// Current returns the set in force, which stays usable until [Set.Release].
func (b *Broker) Current() *Set {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.current.refs++
	return b.current
}

// Plugins returns the set's plugins by name.
func (s *Set) Plugins() map[string]Plugin {
	plugins := make(map[string]Plugin, len(s.plugins))
	for name, g := range s.plugins {
		plugins[name] = g.Plugin
	}
	return plugins
}

// Release lets go of the set.
func (s *Set) Release() {
	s.broker.mu.Lock()
	s.refs--
	last := s.refs == 0
	s.broker.mu.Unlock()
	if last {
		for _, g := range s.plugins {
			g.release()
		}
	}
}

// Prepare builds a set that is not yet in force, and checks it for conflicts.
// A plugin that is the same as in the current set keeps its instances.
// Reserved lists the host's own routes.
func (b *Broker) Prepare(plugins []Plugin, runtimes *catalog.Catalog, reserved []*manifest.Route) (*Set, error) {
	s := &Set{Catalog: runtimes, broker: b, plugins: map[string]*generation{}, refs: 1}
	var err error
	for _, r := range reserved {
		err = errors.Join(err, s.Routes.Add(r.Method, r.Path, "the server itself", Endpoint{Route: r}))
	}
	for _, p := range plugins {
		err = errors.Join(err, s.addRoutes(p))
	}
	if err = errors.Join(err, checkLanguages(plugins), checkTools(plugins)); err != nil {
		return nil, err
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, handle.ErrShuttingDown
	}
	for _, p := range plugins {
		g := b.current.plugins[p.Name]
		if g == nil || !g.SameAs(p) {
			g = newGenerationLocked(b, p)
			b.live[g] = struct{}{}
		}
		g.refs.Add(1)
		s.plugins[p.Name] = g
	}
	return s, nil
}

// Load compiles and starts each plugin of the set that keep selects, and
// reports all that fail, or lack a handler that their manifest names.
func (s *Set) Load(keep func(Plugin) bool) error {
	names := slices.Sorted(maps.Keys(s.plugins))
	failures := make([]error, len(names))
	var wg sync.WaitGroup
	for i, name := range names {
		if g := s.plugins[name]; keep(g.Plugin) {
			wg.Go(func() {
				if _, failures[i] = g.pick(nil); failures[i] == nil {
					failures[i] = g.checkHandlers()
				}
			})
		}
	}
	wg.Wait()
	return errors.Join(failures...)
}

// Apply puts a prepared set in force, and takes over the caller's reference to
// it. Tasks in flight finish on the instances that they started on.
func (b *Broker) Apply(s *Set) {
	b.mu.Lock()
	old := b.current
	b.current = s
	b.choices.Store(s.choices)
	b.mu.Unlock()
	old.Release()
	for _, g := range s.plugins {
		g.activate()
	}
}

// generation returns a plugin's current generation, with a reference for the caller.
func (b *Broker) generation(name string) (*generation, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	g := b.current.plugins[name]
	if g == nil {
		return nil, abi.Errorf(abi.CodeNotFound, "there is no plugin %q", name)
	}
	g.refs.Add(1)
	return g, nil
}

// retire frees a generation that nothing uses. If the plugin has no other
// generation, all that it holds in sandboxes is closed too.
func (b *Broker) retire(g *generation) {
	g.close()
	b.mu.Lock()
	delete(b.live, g)
	last := true
	for other := range b.live {
		last = last && other.Name != g.Name
	}
	closeScopes := func() {}
	if last {
		// This is under b.mu, or a reload could bring the plugin back first.
		closeScopes = b.scopes.RemovePlugin(g.Name)
	}
	b.mu.Unlock()
	closeScopes()
}
