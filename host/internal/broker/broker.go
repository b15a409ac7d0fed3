package broker

import (
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/share"
)

// Options describes a [Broker].
type Options struct {
	// Operations is what handlers can call.
	Operations Table
	Log        *slog.Logger
	Logs       *bytelog.Store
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
	// PortDomain, unless it is nil, gives [abi.Server.PortDomain] for a client that knows the API by a URL.
	PortDomain func(apiURL string) string
}

// Broker runs plugins.
type Broker struct {
	Options

	scopes  *handle.Registry
	counter atomic.Uint64 // numbers tasks and pending operations
	// choices are those of the set in force. Output is masked by them, which must take no lock of the broker's.
	choices atomic.Pointer[choices]
	holds   holdTable

	mu       sync.Mutex
	current  *Set
	live     map[*generation]struct{}
	counters map[string]*counters
	closed   bool
}

// New returns a broker without plugins.
func New(opts Options) *Broker {
	var records handle.Records
	if opts.Fleet != nil {
		records = opts.Fleet
	}
	opts.Operations = opts.Operations.withWaitsMarked()
	b := &Broker{
		Options: opts, scopes: handle.NewRegistry(opts.Log, opts.Logs, records),
		live: map[*generation]struct{}{}, counters: map[string]*counters{},
	}
	b.scopes.Masks = b.Masks
	b.current = &Set{broker: b, refs: 1}
	return b
}

// EndWork refuses new tasks, and ends every session and process. Tasks in
// flight see that happen, and can still reply.
func (b *Broker) EndWork() {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	b.scopes.Close()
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
	b.scopes.Wait()
}
