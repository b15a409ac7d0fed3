// Package gateway serves a sandbox's DNS queries and TCP connections, for programs that know no proxy.
// It answers each allowed name with a made-up address, and has the sandbox's gate carry a
// connection to that address to the name. The gate decides what is allowed; a driver catches the traffic.
package gateway

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"

	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/runtimes"
)

// Gate is the part of [egress.Gate] that a gateway uses.
type Gate interface {
	Reach(host string) (egress.Ports, error)
	Ports(host string) egress.Ports
	Lists(name string) bool
	Exists(ctx context.Context, name string) bool
	Addresses() []egress.Range
	Check(host string, port uint16) error
	Carry(conn net.Conn, host string, port uint16)
	OnChange(func())
}

// Gateway is the [runtimes.GatewayHandler] of one running sandbox.
type Gateway struct {
	driver runtimes.Gateway
	gate   Gate
	log    *slog.Logger
	// lookups and dnsConnections have an element for each one in progress.
	lookups, dnsConnections chan struct{}

	mu     sync.Mutex
	closed bool
	names  *names
	// filter is the driver's rules.
	filter []runtimes.FilterRule
	// warned says that a failure to give out an address has been logged.
	warned bool
}

// Serve starts to serve what a driver catches. namesFile keeps the made-up addresses between runs.
func Serve(driver runtimes.Gateway, gate Gate, namesFile string, log *slog.Logger) *Gateway {
	g := &Gateway{driver: driver, gate: gate, log: log, lookups: make(chan struct{}, maxLookups), dnsConnections: make(chan struct{}, maxDNSConnections)}
	var err error
	if g.names, err = loadNames(namesFile); err != nil {
		log.Warn("a sandbox's names get new addresses", "error", err)
	}
	gate.OnChange(g.updateFilter)
	g.updateFilter()
	driver.Serve(g)
	return g
}

// Close stops changing the driver's filter and the file of names. The gate ends the connections.
func (g *Gateway) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.closed = true
}

// Connection implements [runtimes.GatewayHandler].
func (g *Gateway) Connection(conn net.Conn, to netip.AddrPort) {
	if to == runtimes.Resolver {
		if !tryGo(g.dnsConnections, func() { g.serveDNS(conn) }) {
			conn.Close()
		}
	} else if host, ok := g.host(to.Addr()); ok {
		go g.gate.Carry(conn, host, to.Port())
	} else {
		if tcp, ok := conn.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // a reset, if it can be had, does not pass for an empty reply
		}
		conn.Close()
	}
}

// Refused implements [runtimes.GatewayHandler].
func (g *Gateway) Refused(to netip.AddrPort) {
	if host, ok := g.host(to.Addr()); ok {
		_ = g.gate.Check(host, to.Port()) // it notes the reason
	}
}

// host returns the name that an address stands for, or the address if it is a real one.
// It fails for a made-up address that stands for nothing.
func (g *Gateway) host(addr netip.Addr) (string, bool) {
	if !runtimes.NameAddresses.Contains(addr) {
		return addr.String(), true
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.names.name(addr)
}

// Proxy puts names in place of made-up addresses in the requests to a proxy.
// A client sends those if it resolves a name itself, to check the address.
func (g *Gateway) Proxy(proxy http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if addr, err := netip.ParseAddr(r.URL.Hostname()); err == nil && runtimes.NameAddresses.Contains(addr) {
			name, ok := g.host(addr)
			if !ok {
				http.Error(w, "Sandhost: "+addr.String()+" is a made-up address that stands for no name; look the name up again", http.StatusBadGateway)
				return
			}
			r = r.Clone(r.Context())
			r.URL.Host = strings.Replace(r.URL.Host, addr.String(), name, 1)
			r.Host = r.URL.Host
		}
		proxy.ServeHTTP(w, r)
	})
}

// tryGo runs do in a goroutine that holds one of the slots, unless all are taken.
func tryGo(slots chan struct{}, do func()) bool {
	select {
	case slots <- struct{}{}:
		go func() {
			defer func() { <-slots }()
			do()
		}()
		return true
	default:
		return false
	}
}
