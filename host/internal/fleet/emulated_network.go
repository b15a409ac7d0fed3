package fleet

import (
	"context"
	"net"
	"net/http"
	"sync"

	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes/pipenet"
)

// emulatedNetwork carries the requests of an emulated sandbox's curl: to its own
// API in memory, or else through its gate.
type emulatedNetwork struct {
	tenant  Tenant
	port    int
	sandbox *sandbox.Sandbox
	gate    *egress.Gate

	// The API is served only once it is asked for, as most sandboxes never do.
	start sync.Once
	own   *http.Transport
	stop  func()
}

func (n *emulatedNetwork) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Scheme != "http" || !sandbox.IsOwnAPI(r.URL, n.port) {
		return n.gate.RoundTrip(r)
	}
	n.start.Do(func() {
		l := pipenet.Listen(n.port)
		dial := func(ctx context.Context, _, _ string) (net.Conn, error) { return l.Dial(ctx) }
		n.own = &http.Transport{DialContext: dial, DisableKeepAlives: true, DisableCompression: true}
		n.stop = n.tenant.Serve(n.sandbox, []net.Listener{l}, n.gate)
	})
	if n.own == nil {
		return n.gate.RoundTrip(r) // which is closed by now, and says so
	}
	return n.own.RoundTrip(r)
}

func (n *emulatedNetwork) close() {
	if n.start.Do(func() {}); n.stop != nil {
		n.stop()
	}
}
