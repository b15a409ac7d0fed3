// Package broker is the host's side of the plugin ABI. It starts tasks on
// plugin instances, performs the operations that they call, and owns all that
// outlasts a task, so that any instance can be replaced at any time.
//
// A [Set] is the plugins in force. Each plugin in it is a generation: one
// module with its settings, grants and instances. What a plugin holds in a
// sandbox is a scope, which passes from one generation to the next.
package broker

import (
	"crypto/rand"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/share"
)

// Options describes a [Broker].
type Options struct {
	Log  *slog.Logger
	Logs *bytelog.Store
	// Input counts the bytes that wait for processes to read them, and Replies those that wait for clients.
	Input, Replies *share.Pool
	// Audit, unless it is nil, records what plugins spawn and write.
	Audit *slog.Logger
	// CacheDir keeps compiled modules; empty means nowhere.
	CacheDir string
	// KillGrace is the time from a stopping signal to SIGKILL.
	KillGrace time.Duration
	// Fleet has the sandboxes. Without it, plugins can be loaded and checked, but no on_load handler runs.
	Fleet *fleet.Fleet
	// MaxUnpack bounds the bytes that an archive unpacks to.
	MaxUnpack int64
}

// Broker runs plugins.
type Broker struct {
	Options

	ops       map[string]operation
	handleTag string // keeps an earlier run's handles from being valid in this one
	counter   atomic.Uint64
	cleanups  sync.WaitGroup
	workers   workers
	// unwritten maps a [keptKey] to the *keep.Store of an ended scope, if no file has all of it.
	unwritten sync.Map

	mu       sync.Mutex
	current  *Set
	live     map[*generation]struct{}
	scopes   map[scopeKey]*scope
	counters map[string]*counters
	closed   bool
}

type scopeKey struct {
	plugin  string
	sandbox *sandbox.Sandbox
}

var errShuttingDown = abi.Errorf(abi.CodeUnavailable, "the server is shutting down")

// New returns a broker without plugins.
func New(opts Options) *Broker {
	b := &Broker{
		Options: opts, ops: operations(), handleTag: strings.ToLower(rand.Text()[:6]),
		live: map[*generation]struct{}{}, scopes: map[scopeKey]*scope{}, counters: map[string]*counters{},
	}
	b.current = &Set{broker: b, refs: 1}
	return b
}

func (b *Broker) newHandle(kind string) abi.Handle {
	return abi.Handle(kind + "-" + b.handleTag + strconv.FormatUint(b.counter.Add(1), 36))
}

func (b *Broker) scope(plugin string, sb *sandbox.Sandbox) (*scope, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		return nil, errShuttingDown
	}
	if sb.Stopped.Load() {
		return nil, sandbox.ErrStopped
	}
	key := scopeKey{plugin, sb}
	if b.scopes[key] == nil {
		b.scopes[key] = newScope(b, plugin, sb)
	}
	return b.scopes[key], nil
}

// nextLane deals a plugin's lanes to its sandboxes in turn. It needs b.mu.
func (b *Broker) nextLane(plugin string) int {
	c := b.countersOf(plugin)
	c.scopes++
	return c.scopes % lanes
}

// beginCleanup adds one to b.cleanups, unless the broker is closed.
func (b *Broker) beginCleanup() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.cleanups.Add(1)
	}
	return !b.closed
}

// EndWork refuses new tasks, and ends every session and process. Tasks in
// flight see that happen, and can still reply.
func (b *Broker) EndWork() {
	b.mu.Lock()
	b.closed = true
	scopes := slices.Collect(maps.Values(b.scopes))
	b.mu.Unlock()
	shutDownAll(scopes)
}

// EndSandbox is [Broker.EndWork] for one sandbox, which it then forgets.
func (b *Broker) EndSandbox(sb *sandbox.Sandbox) {
	sb.Stopped.Store(true)
	scopes := b.scopesIn(sb)
	b.mu.Lock()
	for _, s := range scopes {
		delete(b.scopes, scopeKey{s.plugin, sb})
	}
	b.mu.Unlock()
	b.dropUnwrittenOfDeleted()
	shutDownAll(scopes)
}

func (b *Broker) scopesIn(sb *sandbox.Sandbox) (scopes []*scope) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for plugin := range b.counters { // which has every plugin that there has been
		if s := b.scopes[scopeKey{plugin, sb}]; s != nil {
			scopes = append(scopes, s)
		}
	}
	return scopes
}

func shutDownAll(scopes []*scope) {
	var wg sync.WaitGroup
	for _, s := range scopes {
		wg.Go(s.shutDown)
	}
	wg.Wait()
}

// Close ends all work and frees the plugins. No process is left when it returns.
func (b *Broker) Close() {
	b.EndWork()
	b.mu.Lock()
	live := slices.Collect(maps.Keys(b.live))
	b.mu.Unlock()
	for _, g := range live {
		g.close()
	}
	b.cleanups.Wait()
}
