package broker

import (
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/guest"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/share"
)

// A plugin that keeps crashing is restarted ever more slowly.
const (
	freeCrashes  = 3
	firstBackoff = 100 * time.Millisecond
	maxBackoff   = 30 * time.Second
	// patience is the longest back-off that a request waits out.
	patience = time.Second
)

// generation is one version of a plugin and its pool of instances.
type generation struct {
	Plugin

	broker   *Broker
	log      *slog.Logger
	counters *counters
	refs     atomic.Int64 // sets and tasks
	requests *share.Pool
	crashes  atomic.Int64 // since a task last ended well
	// filter is nil unless it is one. [Set.Choose] sets it before the generation is in force.
	filter *filter

	mu        sync.Mutex
	module    *guest.Module
	instances []*instance
	starting  chan struct{} // closed when the start in progress is over
	failure   error         // why there is no instance
	retryAt   time.Time
	active    bool // it has been in force
	announced bool // its on_load handler has been started
	closed    bool
}

// newGenerationLocked returns a generation with no instance. b.mu must be held.
func newGenerationLocked(b *Broker, p Plugin) *generation {
	return &generation{Plugin: p, broker: b, log: b.Log.With("plugin", p.Name), counters: b.countersOfLocked(p.Name), requests: share.Each(int64(p.Limits.Requests))}
}

func (g *generation) release() {
	if g.refs.Add(-1) == 0 {
		// The caller may be inside one of the instances.
		go g.broker.retire(g)
	}
}

// pick returns the least busy instance, and starts one if there is none. It
// gives up when cancel closes.
func (g *generation) pick(cancel <-chan struct{}) (*instance, error) {
	for started := false; ; {
		g.mu.Lock()
		var best *instance
		for _, in := range g.instances {
			if best == nil || in.busy.Load() < best.busy.Load() {
				best = in
			}
		}
		backoff, failure, closed := time.Until(g.retryAt), g.failure, g.closed
		wanted := best == nil && (!started || failure == nil) || best != nil && best.busy.Load() > 0 && len(g.instances) < g.Limits.Instances
		if wanted && !closed && g.starting == nil && backoff <= 0 {
			g.starting = make(chan struct{})
			go g.start()
		}
		starting := g.starting
		g.mu.Unlock()

		var pause <-chan time.Time
		switch {
		case best != nil:
			return best, nil
		case closed:
			return nil, handle.ErrShuttingDown
		case starting != nil:
			started = true
		case started && failure != nil:
			return nil, abi.Errorf(abi.CodeUnavailable, "plugin %q cannot start: %v", g.Name, failure)
		case backoff > patience:
			return nil, abi.Errorf(abi.CodeUnavailable, "plugin %q keeps failing and is paused for %v: %v", g.Name, backoff.Round(time.Second), failure)
		default:
			pause = time.After(backoff)
		}
		select {
		case <-starting:
		case <-pause:
		case <-cancel:
			return nil, handle.ErrCancelled
		}
	}
}

// start adds an instance. Only one start runs at a time, and it alone sets g.module.
func (g *generation) start() {
	in, err := g.instantiate()
	g.mu.Lock()
	defer g.mu.Unlock()
	g.failure = nil
	if err != nil {
		g.log.Error("plugin cannot start", "error", err)
		g.backOffLocked(err)
	} else {
		g.instances = append(g.instances, in)
		g.announceLocked()
	}
	close(g.starting)
	g.starting = nil
}

func (g *generation) instantiate() (*instance, error) {
	if g.module == nil {
		began := time.Now()
		wasm, err := g.Wasm()
		if err != nil {
			return nil, err
		}
		module, err := guest.Compile(wasm, g.broker.CacheDir, func() {
			g.log.Info("compiling plugin; this takes a few seconds, once")
		})
		if err != nil {
			return nil, err
		}
		g.module = module
		g.log.Info("plugin loaded", "version", g.Manifest.Version, "cached", module.Cached, "took", time.Since(began).Round(time.Millisecond))
	}
	return newInstance(g)
}

// backOffLocked notes a failure, and delays the next start. g.mu must be held.
func (g *generation) backOffLocked(cause error) {
	g.failure = cause
	if over := g.crashes.Add(1) - freeCrashes; over > 0 {
		g.retryAt = time.Now().Add(min(firstBackoff<<min(over-1, 16), maxBackoff))
	}
}

// crashed takes an instance out of the pool.
func (g *generation) crashed(in *instance, cause error) {
	g.counters.crashed(cause)
	g.mu.Lock()
	defer g.mu.Unlock()
	g.instances = slices.DeleteFunc(g.instances, func(other *instance) bool { return other == in })
	g.backOffLocked(cause)
}

// activate notes that the generation is in force.
func (g *generation) activate() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.active = true
	if len(g.instances) > 0 {
		g.announceLocked()
	} else if g.Preload && g.starting == nil && !g.closed {
		g.starting = make(chan struct{})
		go g.start()
	}
}

// announceLocked runs the on_load handler, once the module is both loaded and in
// force. g.mu must be held.
func (g *generation) announceLocked() {
	if g.announced || !g.active || g.Manifest.OnLoad == "" {
		return
	}
	g.announced = true
	go g.runOnLoad()
}

// runOnLoad starts the on_load handler in the default sandbox.
func (g *generation) runOnLoad() {
	b := g.broker
	if b.Fleet == nil {
		return
	}
	sb, leave, err := b.Fleet.Use(sandbox.DefaultID, false)
	if err != nil {
		return // the requests that need the sandbox report the failure
	}
	leave()
	if s, err := b.scopes.Scope(g.Name, sb); err == nil && b.Choice(sb).HasPlugin(g.Name) {
		b.StartBackground(s, principal.Server(), abi.Event{Handler: g.Manifest.OnLoad, Fired: &abi.Fired{Index: abi.TimedOut}}, nil, nil)
	}
}

func (g *generation) close() {
	g.mu.Lock()
	already, starting := g.closed, g.starting
	g.closed = true
	g.mu.Unlock()
	if already {
		return
	}
	free := func() {
		g.mu.Lock()
		instances, module := g.instances, g.module
		g.instances = nil
		g.mu.Unlock()
		for _, in := range instances {
			in.close()
		}
		if module != nil {
			module.Close()
		}
	}
	if starting == nil {
		free()
		return
	}
	// A compile cannot be interrupted, and is no reason to hold up a shutdown.
	go func() {
		<-starting
		free()
	}()
}
