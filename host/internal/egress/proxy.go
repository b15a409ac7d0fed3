// Package egress carries what sandboxes send to the network, as an HTTP proxy and for the gateway.
// It owns the policy, the checks of addresses and names, secret headers, and the record of refusals.
package egress

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/http/httpproxy"
)

// The limits, which docs/network.md states.
const (
	maxFlows         = 256          // requests and tunnels of one gate
	maxClients       = 2 * maxFlows // more, so that a client can be told of maxFlows
	maxHeaderBytes   = 64 << 10
	maxEntries       = 1024
	maxSecretBytes   = 16 << 10
	maxAddresses     = 8       // dialled for one name; all are checked
	maxScreenedBytes = 1 << 20 // of a client's, beside HTTP requests, in which a ClientHello is looked for
	maxClaims        = 8       // hosts named in one tunnel that a change of policy checks again
	maxStreams       = 100     // requests at once on a connection that gets secrets
	maxOnward        = 32      // connections that those are sent on with
	maxRefusals      = 100     // that a gate keeps
	maxLogged        = 10      // refusals of one gate in a minute, in the log
	maxAudited       = 100     // and in the audit log
	lookupTimeout    = 10 * time.Second
	dialTimeout      = 30 * time.Second
	idleTimeout      = 15 * time.Minute
)

// Options configure a [Proxy].
type Options struct {
	// Environ is the server's environment, for HTTP_PROXY, HTTPS_PROXY,
	// ALL_PROXY and NO_PROXY in either case.
	Environ []string
	// RootCAs verify the servers that the proxy itself speaks TLS to. Nil
	// means the system's.
	RootCAs *x509.CertPool
	// ServerPort is refused at every address of this machine.
	ServerPort int
	Log        *slog.Logger
	// Audit, unless it is nil, records refusals.
	Audit *slog.Logger
}

// A Proxy holds what the gates of all sandboxes share.
type Proxy struct {
	log, audit *slog.Logger
	refused    map[string]*atomic.Uint64 // by reason
	port       uint16
	roots      *x509.CertPool
	upstream   func(*url.URL) (*url.URL, error)
	transport  *http.Transport

	// Tests replace these.
	lookup func(ctx context.Context, network, name string) ([]netip.Addr, error)
	dial   func(ctx context.Context, network, address string) (net.Conn, error)
	own    func() ([]netip.Addr, error)
	idle   time.Duration
}

// New returns a Proxy. It starts nothing and needs no closing.
func New(options Options) *Proxy {
	p := &Proxy{
		log:      cmp.Or(options.Log, slog.New(slog.DiscardHandler)),
		audit:    options.Audit,
		refused:  map[string]*atomic.Uint64{},
		port:     uint16(options.ServerPort),
		roots:    options.RootCAs,
		upstream: upstreamFunc(options.Environ),
		lookup:   net.DefaultResolver.LookupNetIP,
		dial:     new(net.Dialer).DialContext,
		own:      interfaceAddresses,
		idle:     idleTimeout,
	}
	for _, reason := range reasons {
		p.refused[reason] = new(atomic.Uint64)
	}
	p.transport = &http.Transport{
		// With no pool, no connection outlives the check that allowed it or
		// passes to another sandbox, and an idle gate holds nothing.
		DisableKeepAlives:      true,
		DisableCompression:     true,
		MaxResponseHeaderBytes: maxHeaderBytes,
		TLSClientConfig:        &tls.Config{RootCAs: p.roots},
		TLSHandshakeTimeout:    dialTimeout,
		Proxy: func(r *http.Request) (*url.URL, error) {
			return flowOf(r.Context()).route.relay(), nil
		},
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return flowOf(ctx).connect()
		},
	}
	return p
}

// upstreamFunc chooses the server's own proxy for a URL. The host's loopback never goes through one.
func upstreamFunc(environ []string) func(*url.URL) (*url.URL, error) {
	choose := upstreamConfig(environ).ProxyFunc()
	return func(to *url.URL) (*url.URL, error) {
		if isLoopbackName(to.Hostname()) {
			return nil, nil //nolint:nilnil // no proxy
		}
		return choose(to)
	}
}

func upstreamConfig(environ []string) *httpproxy.Config {
	values := make(map[string]string)
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
	}
	get := func(name string) string { return cmp.Or(values[name], values[strings.ToLower(name)]) }
	return &httpproxy.Config{
		HTTPProxy:  cmp.Or(get("HTTP_PROXY"), get("ALL_PROXY")),
		HTTPSProxy: cmp.Or(get("HTTPS_PROXY"), get("ALL_PROXY")),
		NoProxy:    get("NO_PROXY"),
	}
}

// Gate returns the way out of the sandbox id. policy is asked for each
// request. setting turns "mode", "allow", "deny" or "private" into the name of the
// setting that a refusal cites.
func (p *Proxy) Gate(id string, policy func() Policy, setting func(key string) string) *Gate {
	return &Gate{proxy: p, id: id, policy: policy, setting: setting, authority: sync.OnceValues(newAuthority)}
}
