// Package fleet owns a server's sandboxes and snapshots: their records on disk,
// and when each sandbox runs.
//
// A sandbox is its files and its record. While it runs it also has a
// [sandbox.Sandbox], a new one at each start.
package fleet

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/share"
	"github.com/sandhost/sandhost/runtimes/catalog"
)

// Options describes a [Fleet].
type Options struct {
	Log *slog.Logger
	// Dir holds the sandboxes and snapshots. The caller has locked it.
	Dir string
	// URL is the server's address on this machine, and Port the port in it.
	URL  string
	Port int
	// Processes counts the real ones of all sandboxes.
	Processes *share.Pool
	// Replica is this server's number in a cluster, or nil on a single server.
	Replica *int
}

// Tenant is what lives in the sandboxes: plugins, services and the API.
type Tenant interface {
	// Serve answers a sandbox's connections to the server's port, with the sandbox's own API or with proxy.
	Serve(sb *sandbox.Sandbox, listeners []net.Listener, proxy http.Handler) (stop func())
	// Stopping runs the stop hooks, while the sandbox still works.
	Stopping(sb *sandbox.Sandbox)
	// End ends all that the tenant holds in the sandbox.
	End(sb *sandbox.Sandbox)
	// Working reports whether the sandbox does more than wait.
	Working(sb *sandbox.Sandbox) bool
}

// settings is what a reload replaces.
type settings struct {
	*config.Config
	runtimes *catalog.Catalog
}

// Fleet is all of a server's sandboxes. It is safe for concurrent use.
type Fleet struct {
	opts     Options
	tenant   Tenant
	peers    Peers // nil on a single server
	settings atomic.Pointer[settings]
	store    store
	drivers  *drivers
	proxy    *egress.Proxy
	// busy counts the work that a shutdown must wait for.
	busy         sync.WaitGroup
	closing      context.Context
	beginClosing context.CancelCauseFunc
	// onHostNetwork holds each such *run, until its processes have gone.
	onHostNetwork sync.Map
	draining      atomic.Bool

	mu        sync.Mutex
	sandboxes map[string]*member // by id
	names     map[string]*member
	tokens    map[string]*member // by hash
	snapshots map[string]*snapshot
	// named and running count the sandboxes that sandboxes.max and max_running bound.
	named, running int
	closed         bool
}

// member is one sandbox.
type member struct {
	// turn is held while it starts, stops, changes or has its files read.
	turn  sync.Mutex
	ports portKeys

	// Under the fleet's lock. The record and run change only with the turn too.
	record
	listed bool // it has been created, and not deleted
	run    *run // nil unless it runs and is not stopping
	users  int
	usedAt time.Time
	expiry *time.Timer
}

var errClosed = abi.Errorf(abi.CodeUnavailable, "the server is shutting down")

// Open reads the records, and clears away what a crash has left unfinished.
// It starts no sandbox and no timer.
func Open(cfg *config.Config, runtimes *catalog.Catalog, opts Options) (*Fleet, error) {
	f := &Fleet{
		opts: opts, store: store{opts.Dir}, proxy: egress.New(egress.Options{Environ: cfg.Environ, Log: opts.Log, ServerPort: opts.Port}),
		sandboxes: map[string]*member{}, names: map[string]*member{}, tokens: map[string]*member{}, snapshots: map[string]*snapshot{},
	}
	f.closing, f.beginClosing = context.WithCancelCause(context.Background())
	f.settings.Store(&settings{cfg, runtimes})
	f.add(&member{record: defaultRecord(cfg, opts), listed: true, usedAt: time.Now()})
	if err := f.load(); err != nil {
		return nil, err
	}
	var err error
	if f.drivers, err = openDrivers(f.closing, cfg.Level(), cfg.DriverSettings(opts.Log, opts.Dir)); err != nil {
		return nil, err
	}
	return f, nil
}

// Start lets sandboxes run and expire. Before it, the fleet only answers
// questions about its records. Peers is nil on a single server.
func (f *Fleet) Start(tenant Tenant, peers Peers) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.tenant, f.peers = tenant, peers
	for _, m := range f.sandboxes {
		f.armExpiry(m)
	}
}

// Configure puts new templates, ceilings and runtimes in force. A running
// sandbox gets its new network rules and mounts at once, and the rest when it next starts.
func (f *Fleet) Configure(cfg *config.Config, runtimes *catalog.Catalog) {
	f.settings.Store(&settings{cfg, runtimes})
	for _, r := range f.runs() {
		r.recheck()
	}
}

func (f *Fleet) runs() (runs []*run) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range f.sandboxes {
		if m.run != nil {
			runs = append(runs, m.run)
		}
	}
	return runs
}

// Close stops every sandbox, with its hooks.
func (f *Fleet) Close() {
	f.mu.Lock()
	f.closed = true
	f.beginClosing(errClosed)
	members := slices.Collect(maps.Values(f.sandboxes))
	f.mu.Unlock()
	var wg sync.WaitGroup
	for _, m := range members {
		wg.Go(func() {
			m.turn.Lock()
			defer m.turn.Unlock()
			f.stop(m, causeShutdown)
		})
	}
	wg.Wait()
	f.busy.Wait()
	if err := f.drivers.close(); err != nil {
		f.opts.Log.Warn("a driver did not close cleanly", "error", err)
	}
}

// add needs f.mu.
func (f *Fleet) add(m *member) {
	if f.sandboxes[m.ID] = m; m.Name != "" {
		f.names[m.Name] = m
	}
	if !m.builtin {
		f.named++
	}
	if m.TokenHash != "" {
		f.tokens[m.TokenHash] = m
	}
}

// find needs f.mu.
func (f *Fleet) find(name string) (*member, error) {
	for _, m := range []*member{f.sandboxes[f.localID(name)], f.names[name]} {
		if m != nil && m.listed {
			return m, nil
		}
	}
	return nil, abi.Errorf(abi.CodeNotFound, "there is no sandbox %.130q; it may have been deleted, or reached the end of its lifetime", name)
}

// take returns a sandbox with its turn held.
func (f *Fleet) take(name string) (*member, error) {
	f.mu.Lock()
	m, err := f.find(name)
	f.mu.Unlock()
	if err != nil {
		return nil, err
	}
	m.turn.Lock()
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, err = f.find(m.ID); f.closed {
		err = errClosed
	}
	if err != nil {
		m.turn.Unlock()
		return nil, err
	}
	return m, nil
}

// IDOf returns the id of a sandbox, or "" if there is none of that id or name.
func (f *Fleet) IDOf(name string) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m, err := f.find(name); err == nil {
		return m.ID
	}
	return ""
}

func hashToken(token string) string {
	sum := sha256.Sum256([]byte(token))
	return hex.EncodeToString(sum[:])
}

// SandboxOf returns the id of the sandbox whose token this is, or "".
func (f *Fleet) SandboxOf(token string) string {
	hash := hashToken(token)
	f.mu.Lock()
	defer f.mu.Unlock()
	if m := f.tokens[hash]; m != nil {
		return m.ID
	}
	return ""
}

// Use wakes a sandbox, and keeps it awake until leave. With passive it only finds one that runs.
func (f *Fleet) Use(name string, passive bool) (sb *sandbox.Sandbox, leave func(), err error) {
	if sb, leave, err = f.useRunning(name, passive); sb != nil || err != nil {
		return sb, leave, err
	} else if passive {
		return nil, nil, abi.Errorf(abi.CodeConflict, "the sandbox is stopped; a request that uses it wakes it")
	}
	m, err := f.take(name)
	if err != nil {
		return nil, nil, err
	}
	defer m.turn.Unlock()
	if err := f.renewLifetime(m); err != nil {
		return nil, nil, err
	}
	if err := f.start(m); err != nil {
		return nil, nil, err
	}
	sb, leave = f.enter(m)
	return sb, leave, nil
}

func (f *Fleet) useRunning(name string, passive bool) (*sandbox.Sandbox, func(), error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	m, err := f.find(name)
	switch {
	case err != nil || m.run == nil || m.run.died():
		return nil, nil, err
	case passive:
		return m.run.Sandbox, func() {}, nil
	}
	m.users++
	return m.run.Sandbox, func() { f.leave(m) }, nil
}

// enter needs the turn of a sandbox that runs.
func (f *Fleet) enter(m *member) (*sandbox.Sandbox, func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	m.users++
	return m.run.Sandbox, func() { f.leave(m) }
}

func (f *Fleet) leave(m *member) {
	f.mu.Lock()
	defer f.mu.Unlock()
	m.users, m.usedAt = m.users-1, time.Now()
}

// Census counts what there is.
type Census struct{ Running, Stopped, Snapshots, Processes int }

// Census returns the counts.
func (f *Fleet) Census() (c Census) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, m := range f.sandboxes {
		if m.run != nil {
			c.Running, c.Processes = c.Running+1, c.Processes+m.run.Running()
		} else if m.listed {
			c.Stopped++
		}
	}
	c.Snapshots = f.listedSnapshots()
	return c
}
