// Package fleet owns a server's sandboxes: their records on disk, and when each
// one runs. Drivers boot them, and package snapshot keeps their snapshots.
//
// A sandbox is its files and its record. While it runs it also has a
// [sandbox.Sandbox], a new one at each start.
//
// Locks are taken in this order: member.mu, member.ports.mu, Fleet.mu, gauge.mu. The first is held
// through slow work, such as a boot or a copy. Fleet.mu guards only fields, and is
// never held while a driver, the tenant or the snapshot store is called. team.go has the locks of a team.
// A turn to warm comes before them all. A save holds the tenant, the writers and the machine, in that order, under member.mu.
package fleet

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/share"
	"github.com/sandhost/sandhost/host/internal/snapshot"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/host/internal/timeline"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/catalog"
)

// Options describes a [Fleet].
type Options struct {
	Log *slog.Logger
	// Audit, unless it is nil, records the connections that are refused.
	Audit *slog.Logger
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
	// Forget drops what the tenant remembers of a stopped sandbox whose files have been replaced.
	Forget(id string)
	// Working reports whether the sandbox does more than wait.
	Working(sb *sandbox.Sandbox) bool
	// Masks returns the strings to hide in what is recorded of the sandbox, or nil.
	Masks(sb *sandbox.Sandbox) *mask.Set
	// HasHooks reports whether Stopping has anything to run.
	HasHooks(sb *sandbox.Sandbox) bool
	// Save holds the sandbox's machine, and adds all that the tenant has in it to a folder. After an error the sandbox runs on.
	Save(ctx context.Context, sb *sandbox.Sandbox, dir string) (Saved, error)
	// CheckSaved refuses a folder in which what Save wrote is damaged, or of another version.
	CheckSaved(dir string) error
	// Restore undoes Save in a new sandbox, on a restored machine. isCopy is false if it goes on from its own pause.
	Restore(sb *sandbox.Sandbox, dir string, isCopy bool) error
}

// Saved is what the tenant has in a sandbox, standing still until one of these is called.
type Saved interface {
	// Resume lets it go on.
	Resume()
	// End drops it, once the machine is closed.
	End()
}

// settings is what a reload replaces.
type settings struct {
	*config.Config
	runtimes *catalog.Catalog
}

// Fleet is all of a server's sandboxes. It is safe for concurrent use.
type Fleet struct {
	opts      Options
	tenant    Tenant
	peers     Peers // nil on a single server
	settings  atomic.Pointer[settings]
	paths     paths
	snapshots *snapshot.Store
	drivers   *drivers
	proxy     *egress.Proxy
	// buildGates has the gates of the builds under way as keys, since their sandboxes are in no list.
	buildGates sync.Map
	// watchers counts the goroutines that watch running sandboxes, and the builds.
	watchers sync.WaitGroup
	// closing ends, with errClosed, when the fleet begins to close.
	closing      context.Context
	beginClosing context.CancelCauseFunc
	// onHostNetwork holds each confined *run on the host's network, until its processes have gone.
	onHostNetwork sync.Map
	draining      atomic.Bool
	// diskTurns holds a token for each measurement of [Fleet.Gauge] that is under way.
	diskTurns chan struct{}

	mu        sync.Mutex
	sandboxes map[string]*member // by id
	names     map[nameKey]*member
	teams     map[string]*team
	tokens    map[string]*member // by hash
	// warmTurns is by team and template.
	warmTurns map[nameKey]*warmTurn
	// named and running count the sandboxes that sandboxes.max and max_running bound.
	named, running int
	closed         bool
	watchesDisks   bool
}

// member is one sandbox.
type member struct {
	// mu is held while the sandbox starts, stops, changes or has its files read.
	mu    sync.Mutex
	ports portKeys
	usage usage
	gauge gauge
	// resumesForHooks, which is under mu, admits a start beyond the limits on running sandboxes, as a stop follows.
	resumesForHooks bool
	// stopping is set from before its stop hooks until its processes have ended.
	stopping atomic.Bool

	// The rest is under Fleet.mu. The record and run change only with mu held too, so either lock is enough to read them.
	record
	listed bool // it has been created, and not deleted
	run    *run // nil unless it runs and is not stopping
	// timeline is that of its run, until the run has ended.
	timeline *timeline.Timeline
	// paused is the freeze of a run that is paused. It changes like run.
	paused *runtimes.Frozen
	// saved describes its memory image. With that and no run, it is paused on disk. It changes like run, as do saving and hint.
	saved *savedMemory
	// saving has new requests wait, while its memory is written.
	saving bool
	hint   string
	// counted says that it counts as running, from before its boot until its machine has closed, and memory is its limit then.
	counted bool
	memory  int64
	disk    diskUse
	// leases counts the requests that keep the sandbox awake.
	leases int
	usedAt time.Time
	expiry *time.Timer
}

var errClosed = abi.Errorf(abi.CodeUnavailable, "the server is shutting down")

// Open reads the records, and clears away what a crash has left unfinished.
// It starts no sandbox and no timer.
func Open(cfg *config.Config, runtimes *catalog.Catalog, opts Options) (*Fleet, error) {
	f := &Fleet{
		opts: opts, paths: paths(filepath.Join(opts.Dir, "sandboxes")), proxy: egress.New(egress.Options{Environ: cfg.Environ, Log: opts.Log, Audit: opts.Audit, ServerPort: opts.Port}),
		sandboxes: map[string]*member{}, names: map[nameKey]*member{}, teams: map[string]*team{}, tokens: map[string]*member{},
		warmTurns: map[nameKey]*warmTurn{}, diskTurns: make(chan struct{}, diskTurns),
	}
	f.closing, f.beginClosing = context.WithCancelCause(context.Background())
	f.settings.Store(&settings{cfg, runtimes})
	var err error
	if f.drivers, err = openDrivers(f.closing, cfg.Level(), cfg.DriverSettings(opts.Log, opts.Dir)); err != nil {
		return nil, err
	}
	if err := f.loadImages(); err != nil {
		return nil, errors.Join(err, f.drivers.close())
	}
	f.snapshots, err = snapshot.Open(cfg, snapshot.Options{
		Log: opts.Log, Dir: filepath.Join(opts.Dir, "snapshots"), Layers: f.layers(), Images: heldImages{f},
		Replica: opts.Replica, IDPrefix: stored.SnapshotPrefix + f.mark(), Closing: f.closing,
	})
	builtin := &member{record: defaultRecord(cfg, opts), listed: true, usedAt: time.Now()}
	if err == nil {
		f.add(builtin)
		err = f.load()
	}
	if err == nil { // only now, as a pull that fails removes what nothing holds
		err = f.giveDefaultImage(cfg, &builtin.record)
	}
	if err == nil {
		err = errors.Join(f.loadMemory(builtin), f.dropOtherDefaultMemory(&builtin.record))
	}
	if err != nil {
		return nil, errors.Join(err, f.drivers.close())
	}
	if !cfg.Server.StoreTimelines {
		f.removeAllTimelines()
	}
	f.dropOutdatedWarm()
	f.snapshots.Prune()
	for _, s := range f.snapshots.List() {
		f.team(s.Team) // so that a team that has left sandbox.toml is known by its snapshots too
	}
	for _, t := range f.allTeams() {
		t.images.Prune()
	}
	return f, nil
}

// Start lets sandboxes run and expire. Before it, the fleet only answers
// questions about its records. Peers is nil on a single server.
func (f *Fleet) Start(tenant Tenant, peers Peers) {
	f.snapshots.Start()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.tenant, f.peers = tenant, peers
	for _, m := range f.sandboxes {
		f.armExpiryLocked(m)
	}
	f.startDiskWatchLocked()
}

// Configure puts new templates, ceilings and runtimes in force. A running
// sandbox gets its new network rules and mounts at once, and the rest when it next starts.
func (f *Fleet) Configure(cfg *config.Config, runtimes *catalog.Catalog) {
	f.settings.Store(&settings{cfg, runtimes})
	f.snapshots.Configure(cfg)
	for _, t := range f.allTeams() {
		t.images.Configure(cfg)
	}
	f.stopDisallowed()
	f.dropOutdatedWarm()
	f.mu.Lock()
	f.startDiskWatchLocked()
	f.mu.Unlock()
	for _, r := range f.runs() {
		r.recheck()
	}
	for gate := range f.buildGates.Range {
		gate.(*egress.Gate).Recheck()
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

// Close pauses every sandbox whose memory can last, and stops the others, with their hooks.
func (f *Fleet) Close() {
	f.mu.Lock()
	f.closed = true
	f.beginClosing(errClosed)
	members := slices.Collect(maps.Values(f.sandboxes))
	f.mu.Unlock()
	var wg sync.WaitGroup
	// Few save at once, so that a kill in mid-shutdown loses only those that are left.
	saves := make(chan struct{}, runtime.GOMAXPROCS(0))
	for _, m := range members {
		wg.Go(func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			if m.canSaveLocked() {
				saves <- struct{}{}
				defer func() { <-saves }()
			}
			if m.warming || m.bare || m.forgetsPlugins { // the next client of a private server must get none of it
				f.stopLocked(m, causeShutdown)
			} else {
				f.pauseOrStopLocked(m, causeShutdown)
			}
		})
	}
	wg.Wait()
	f.watchers.Wait()
	f.snapshots.Wait()
	for _, t := range f.allTeams() {
		t.images.Wait()
	}
	if err := f.drivers.close(); err != nil {
		f.opts.Log.Warn("a driver did not close cleanly", "error", err)
	}
}

// add indexes a sandbox while the fleet opens.
func (f *Fleet) add(m *member) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.addLocked(m)
}

// addLocked indexes a sandbox by its id, name and token. f.mu must be held.
func (f *Fleet) addLocked(m *member) {
	if f.sandboxes[m.ID] = m; m.Name != "" {
		f.names[nameKey{m.Team, m.Name}] = m
	}
	t := f.teamLocked(m.Team)
	t.members[m] = true
	if m.isNamed() {
		f.named, t.named = f.named+1, t.named+1
	}
	if m.TokenHash != "" {
		f.tokens[m.TokenHash] = m
	}
}

// find returns a sandbox by its id, or by a name of the operator's.
func (f *Fleet) find(name string) (*member, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.findLocked(name)
}

// findLocked is [Fleet.find]. f.mu must be held.
func (f *Fleet) findLocked(name string) (*member, error) {
	for _, m := range []*member{f.sandboxes[f.localID(name)], f.names[nameKey{name: name}]} {
		if m != nil && m.listed {
			return m, nil
		}
	}
	return nil, errNoSandbox(name)
}

func errNoSandbox(name string) error {
	return abi.Errorf(abi.CodeNotFound, "there is no sandbox %.130q; it may have been deleted, or reached the end of its lifetime", name)
}

// lock finds a sandbox, and returns it with its mu held.
func (f *Fleet) lock(name string) (*member, error) {
	m, err := f.find(name)
	if err != nil {
		return nil, err
	}
	m.mu.Lock()
	f.mu.Lock()
	defer f.mu.Unlock()
	if _, err = f.findLocked(m.ID); f.closed {
		err = errClosed
	}
	if err != nil {
		m.mu.Unlock()
		return nil, err
	}
	return m, nil
}

// IDOf returns the id of a sandbox, or "" if there is none of that id or name.
func (f *Fleet) IDOf(name string) string {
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
	m := f.tokens[hash]
	f.mu.Unlock()
	if m != nil {
		return m.ID
	}
	return f.derivedOwner(token)
}

// Use wakes a sandbox, and keeps it awake until release. If passive is true, it fails for a stopped or paused sandbox instead.
func (f *Fleet) Use(name string, passive bool) (sb *sandbox.Sandbox, release func(), err error) {
	if sb, release, err = f.useRunning(name, passive); sb != nil || err != nil {
		return sb, release, err
	}
	m, err := f.lock(name)
	if err != nil {
		return nil, nil, err
	}
	defer m.mu.Unlock()
	if passive { // its memory was being saved
		return f.useRunning(m.ID, true)
	} else if m.Discarded {
		return nil, nil, errDiscarded
	}
	if err := f.wakeSuspendedLocked(m); err != nil {
		return nil, nil, err
	}
	if err := f.renewLifetimeLocked(m); err != nil {
		return nil, nil, err
	}
	if err := f.startLocked(m); err != nil {
		return nil, nil, err
	}
	f.thawLocked(m)
	f.mu.Lock()
	defer f.mu.Unlock()
	return m.run.Sandbox, f.leaseLocked(m), nil
}

// useRunning is the fast path of [Fleet.Use]. It returns nothing for a sandbox that must be woken or waited for.
func (f *Fleet) useRunning(name string, passive bool) (*sandbox.Sandbox, func(), error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	m, err := f.findLocked(name)
	switch {
	case err != nil || m.saving:
		return nil, nil, err
	case passive && (m.paused != nil || m.saved != nil):
		return nil, nil, errPaused
	case passive && (m.run == nil || m.run.died()):
		return nil, nil, abi.Errorf(abi.CodeConflict, "the sandbox is stopped; a request that uses it wakes it")
	case m.run == nil || m.run.died() || m.paused != nil:
		return nil, nil, nil
	case passive:
		return m.run.Sandbox, func() {}, nil
	}
	return m.run.Sandbox, f.leaseLocked(m), nil
}

// leaseLocked keeps a sandbox from counting as idle until the release. f.mu must be held.
func (f *Fleet) leaseLocked(m *member) (release func()) {
	m.leases++
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		m.leases, m.usedAt = m.leases-1, time.Now()
	}
}

// Census counts what there is.
type Census struct {
	Running, Stopped, Snapshots, Processes int
	// Named counts the sandboxes other than the default ones.
	Named int
	// Refused counts the connections and lookups that were refused, by reason.
	Refused map[string]uint64
}

// Census returns the counts.
func (f *Fleet) Census() (c Census) {
	c.Snapshots, c.Refused = f.snapshots.Count(), f.proxy.Refused()
	f.mu.Lock()
	defer f.mu.Unlock()
	c.Named = f.named
	for _, m := range f.sandboxes {
		if m.run != nil {
			c.Running, c.Processes = c.Running+1, c.Processes+m.run.Running()
		} else if m.listed {
			c.Stopped++
		}
	}
	return c
}
