// Package cluster makes several servers answer as one. Each sandbox stays on the
// replica that made it, and any other forwards to that one.
//
// Nothing is agreed on or stored. An id names its replica, and a name is found by
// asking. What replicas tell each other once a second only serves to fail fast,
// to choose where a new sandbox goes, and to know what a lost replica had.
package cluster

import (
	"context"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/overview"
)

const (
	// dialTime is short, as a machine that has gone refuses no connection.
	dialTime = 2 * time.Second
	// idleTime is below a server's own, so that it never closes a connection as a request sets out.
	idleTime = 90 * time.Second
	maxIdle  = 256
)

// Cluster is this server's view of its replicas. A single server has one too,
// without peers, for its readiness and draining. It is safe for concurrent use.
type Cluster struct {
	// self is -1 on a single server.
	self      int
	log       *slog.Logger
	notary    notary
	transport *http.Transport
	buffers   buffers
	fleet     *fleet.Fleet
	guard     *httpapi.Guard
	holds     func() []broker.Hold
	overview  overview.Local
	// began tells one run of this server from the next.
	began   time.Time
	running context.Context
	stop    context.CancelFunc
	// introduced says that every peer has been called on once.
	introduced atomic.Bool
	// relayed counts the requests that are being forwarded.
	relayed atomic.Int64

	mu       sync.Mutex
	settings config.Cluster
	peers    map[int]*peer
	claims   map[fleet.Ref]int
	// started says that peers are being watched.
	started bool
	// drained is the operator's wish, and leaving that of a signal.
	drained, leaving bool
}

// New returns a cluster that does nothing until [Cluster.Start]. Other replicas
// may ask what the fleet has and which requests are held, and have the guard check the credentials that it has issued.
func New(settings config.Cluster, f *fleet.Fleet, guard *httpapi.Guard, plugins *broker.Broker, log *slog.Logger) *Cluster {
	c := &Cluster{
		self: -1, log: log, fleet: f, guard: guard, holds: plugins.Holds, overview: overview.Local{Fleet: f, Broker: plugins},
		notary: newNotary(settings.Secret), began: time.Now(),
		settings: settings, peers: map[int]*peer{}, claims: map[fleet.Ref]int{},
		// It has no proxy, whatever the environment says: that is for the way out of the cluster.
		transport: &http.Transport{
			DialContext: (&net.Dialer{Timeout: dialTime}).DialContext, TLSHandshakeTimeout: askTime,
			MaxIdleConnsPerHost: maxIdle, IdleConnTimeout: idleTime, DisableCompression: true,
		},
	}
	if settings.Replica != nil {
		c.self = *settings.Replica
	}
	c.running, c.stop = context.WithCancel(context.Background())
	c.warnOfForeignIDs()
	return c
}

// Peers returns what a fleet needs of the other replicas, or nil on a single server.
func (c *Cluster) Peers() fleet.Peers {
	if c.self < 0 {
		return nil
	}
	return c
}

// Size returns how many replicas the settings name, or 0 on a single server.
func (c *Cluster) Size() int {
	if c.self < 0 {
		return 0
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.settings.Size()
}

// warnOfForeignIDs tells the operator if the fleet has ids that name another replica.
func (c *Cluster) warnOfForeignIDs() {
	for _, ref := range c.fleet.Aliases() {
		if _, owner := ref.Owner(); c.self >= 0 && owner >= 0 && owner != c.self {
			c.log.Warn("the data directory was another replica's, and the others look for its ids there; give this server that number, or export what it has",
				"replica", c.self, "was", owner, "id", ref.Name)
			return
		}
	}
}

// Start begins to call on the other replicas. The server must be about to answer them.
func (c *Cluster) Start() {
	c.mu.Lock()
	c.started = true
	c.applyLocked()
	c.mu.Unlock()
	peers := c.others()
	go func() {
		for _, p := range peers {
			<-p.tried
		}
		c.introduced.Store(true)
	}()
}

// Close ends the calls on other replicas, and the requests that are being forwarded to them.
func (c *Cluster) Close() {
	c.stop()
	c.transport.CloseIdleConnections()
}

// Configure puts new peers and times in force. The replica's number and the secret must be the same.
func (c *Cluster) Configure(settings config.Cluster) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.settings = settings
	c.applyLocked()
}

// applyLocked makes the peers match the settings. c.mu must be held.
func (c *Cluster) applyLocked() {
	if !c.started {
		return
	}
	// A replica beyond the count stays for as long as it answers; see [Cluster.watch].
	for n, p := range c.peers {
		if c.settings.Address(n) != p.address {
			c.dropLocked(p)
		}
	}
	for n := range c.settings.Size() {
		c.joinLocked(n)
	}
	c.announceLocked()
}

// joinLocked returns a replica, which is watched from now on, or nil if it can have no address. c.mu must be held.
func (c *Cluster) joinLocked(n int) *peer {
	if address := c.settings.Address(n); c.peers[n] == nil && address != "" && n != c.self {
		target, _ := url.Parse(address) // checked with the configuration
		c.peers[n] = newPeer(c.running, n, address, target)
		go c.watch(c.peers[n])
	}
	return c.peers[n]
}

// dropLocked stops watching a replica. c.mu must be held.
func (c *Cluster) dropLocked(p *peer) {
	if c.peers[p.number] == p {
		delete(c.peers, p.number)
	}
	p.remove()
}

// others returns the other replicas in order.
func (c *Cluster) others() []*peer {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(maps.Values(c.peers), func(a, b *peer) int { return a.number - b.number })
}

// replica returns another replica, or the error for a request that needs one that there is not.
func (c *Cluster) replica(n int) (*peer, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if p := c.peers[n]; p != nil {
		return p, nil
	}
	return nil, unavailable("replica %d is not in this cluster; if it was scaled away, its sandboxes and snapshots come back with it", n)
}

func unavailable(format string, args ...any) error {
	return abi.Errorf(abi.CodeUnavailable, format, args...)
}
