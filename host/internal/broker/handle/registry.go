package handle

import (
	"crypto/rand"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// Records is what a [Registry] needs to know of sandboxes that may not be running.
type Records interface {
	// PluginDir returns the folder for what plugins keep in a sandbox, or "" if there is none.
	PluginDir(id string) string
	// IDOf returns "" if there is no such sandbox.
	IDOf(name string) string
}

// Registry has the scopes of all plugins in all sandboxes.
type Registry struct {
	// Masks returns the strings to hide in a sandbox's output. It may be nil, and is set before the first scope is made.
	Masks func(*sandbox.Sandbox) *mask.Set

	log     *slog.Logger
	logs    *bytelog.Store
	records Records

	tag      string // keeps an earlier run's handles from being valid in this one
	counter  atomic.Uint64
	cleanups sync.WaitGroup
	// unwritten maps a [keptKey] to the *keep.Store of an ended scope, if no file has all of it.
	unwritten sync.Map

	mu      sync.Mutex
	plugins map[string]*pluginScopes
	cuts    map[*sandbox.Sandbox]*Cut
	closed  bool
}

// pluginScopes is one plugin's part of a [Registry].
type pluginScopes struct {
	scopes  map[*sandbox.Sandbox]*Scope
	created int
}

// NewRegistry returns an empty registry. With nil records, nothing is kept on disk.
func NewRegistry(log *slog.Logger, logs *bytelog.Store, records Records) *Registry {
	return &Registry{
		log: log, logs: logs, records: records, tag: strings.ToLower(rand.Text()[:6]),
		plugins: map[string]*pluginScopes{}, cuts: map[*sandbox.Sandbox]*Cut{},
	}
}

// newHandle returns a handle that no scope has had, and its place in the order of all handles.
func (r *Registry) newHandle(prefix string) (abi.Handle, uint64) {
	order := r.counter.Add(1)
	return abi.Handle(prefix + "-" + r.tag + strconv.FormatUint(order, 36)), order
}

// Scope returns a plugin's scope in a sandbox, and creates it on first use.
func (r *Registry) Scope(plugin string, sb *sandbox.Sandbox) (*Scope, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, ErrShuttingDown
	}
	if sb.Stopped.Load() {
		return nil, sandbox.ErrStopped
	}
	p := r.plugins[plugin]
	if p == nil {
		p = &pluginScopes{scopes: map[*sandbox.Sandbox]*Scope{}}
		r.plugins[plugin] = p
	}
	if p.scopes[sb] == nil {
		p.created++
		p.scopes[sb] = newScope(r, plugin, sb, p.created)
		p.scopes[sb].cut.Store(r.cuts[sb])
	}
	return p.scopes[sb], nil
}

// InSandbox returns the scopes of all plugins in a sandbox.
func (r *Registry) InSandbox(sb *sandbox.Sandbox) (scopes []*Scope) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, p := range r.plugins {
		if s := p.scopes[sb]; s != nil {
			scopes = append(scopes, s)
		}
	}
	return scopes
}

// OfPlugin returns a plugin's scopes in all sandboxes.
func (r *Registry) OfPlugin(plugin string) []*Scope {
	r.mu.Lock()
	defer r.mu.Unlock()
	if p := r.plugins[plugin]; p != nil {
		return slices.Collect(maps.Values(p.scopes))
	}
	return nil
}

// RemovePlugin forgets a plugin's scopes at once. The function that it returns closes them, which takes time.
func (r *Registry) RemovePlugin(plugin string) (shutDown func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	var scopes []*Scope
	if p := r.plugins[plugin]; p != nil {
		scopes = slices.Collect(maps.Values(p.scopes))
	}
	delete(r.plugins, plugin)
	return func() {
		for _, s := range scopes {
			s.shutDown()
		}
	}
}

// EndSandbox marks a sandbox as stopped, and closes and forgets its scopes. It returns when their processes are gone.
func (r *Registry) EndSandbox(sb *sandbox.Sandbox) { shutDownAll(r.forgetSandbox(sb)) }

// forgetSandbox marks a sandbox as stopped, and returns its scopes, which the caller must close.
func (r *Registry) forgetSandbox(sb *sandbox.Sandbox) []*Scope {
	sb.Stopped.Store(true)
	scopes := r.InSandbox(sb)
	r.mu.Lock()
	for _, p := range r.plugins {
		delete(p.scopes, sb)
	}
	r.mu.Unlock()
	r.dropUnwrittenOfDeleted()
	return scopes
}

// Close closes every scope, and refuses new ones.
func (r *Registry) Close() {
	var scopes []*Scope
	r.mu.Lock()
	r.closed = true
	for _, p := range r.plugins {
		scopes = slices.AppendSeq(scopes, maps.Values(p.scopes))
	}
	r.mu.Unlock()
	shutDownAll(scopes)
}

// Wait returns, after [Registry.Close], when every teardown and every [Scope.DelayShutdown] is over.
func (r *Registry) Wait() { r.cleanups.Wait() }

// DelayShutdown makes [Registry.Wait] wait until done is called. It is for work that
// would otherwise leave a process or a file behind. It fails once the registry is closed.
func (s *Scope) DelayShutdown() (done func(), err error) {
	r := s.registry
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.closed {
		return nil, ErrShuttingDown
	}
	r.cleanups.Add(1)
	return r.cleanups.Done, nil
}

func shutDownAll(scopes []*Scope) {
	var wg sync.WaitGroup
	for _, s := range scopes {
		wg.Go(s.shutDown)
	}
	wg.Wait()
}

// Masks returns the strings to hide in the sandbox's output now, or nil.
func (s *Scope) Masks() *mask.Set {
	if s.registry.Masks == nil {
		return nil
	}
	return s.registry.Masks(s.Sandbox)
}
