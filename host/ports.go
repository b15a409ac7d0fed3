package host

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"

	"github.com/sandhost/sandhost/host/internal/ports"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/services"
	"github.com/sandhost/sandhost/host/internal/share"
)

// openPorts prepares the proxy to the sandboxes' ports, and binds the second listener if there is one.
func (s *Server) openPorts() error {
	cfg := s.opts.Config
	connections := max(2, int64(s.capacity.fit(cfg.Limits).Connections/4)) // each takes two descriptors, and the API needs its own
	opts := ports.Options{
		Config: cfg.Ports, Fleet: s.fleet, Log: s.opts.Log, Audit: s.broker.Audit, API: s.listener.Addr().(*net.TCPAddr), TLS: cfg.Server.TLSCert != "",
		RemoveTokens: s.guard.RemoveTokens, Relay: s.cluster.RelayPort, Service: s.services.Reach, All: share.New(connections),
	}
	address := cfg.Ports.Listen
	// Subdomains need no second listener, and a private server must leave a fixed port to the main one.
	if address == "" && s.guard.Loopback && cfg.Ports.PublicURL == "" || s.opts.Private {
		address, opts.Config.PublicURL = net.JoinHostPort(opts.API.IP.String(), "0"), ""
	}
	if cfg.Ports.Enabled && address != "" {
		l, err := net.Listen("tcp", address)
		if err != nil {
			return fmt.Errorf("%w; choose another address for ports.listen", err)
		}
		s.portConnections = s.limitConnections(l)
		opts.Second, s.portListener = l.Addr().(*net.TCPAddr), s.withTLS(s.portConnections)
	}
	s.ports = ports.New(opts)
	return nil
}

// serveSecond answers on the second listener, which has nothing of the API, until stop.
func (s *Server) serveSecond() (stop func()) {
	if s.portListener == nil {
		return func() {}
	}
	server := s.newHTTPServer(http.HandlerFunc(s.serveOnlyPorts))
	s.portConnections.Watch(server)
	go func() { _ = server.Serve(s.portListener) }() // ends when it is closed
	return func() { _ = server.Close() }             // the programs behind it have ended
}

func (s *Server) serveOnlyPorts(w http.ResponseWriter, r *http.Request) {
	if !s.servePort(w, r, true) {
		ports.Refuse(w, r)
	}
}

// servePort answers a request if it is for a sandbox's port, and reports whether it was.
func (s *Server) servePort(w http.ResponseWriter, r *http.Request, second bool) bool {
	target, ok := s.ports.TargetOf(r, second)
	if !ok || !s.opts.Config.Ports.Enabled {
		return false
	}
	s.ports.Serve(w, r, target)
	return true
}

// linker returns what gives the URL of a sandbox's port, or starts a service and gives that service's URL.
func linker(proxy *ports.Proxy, manager *services.Manager) func(context.Context, *sandbox.Sandbox, string) (ports.Link, error) {
	return func(ctx context.Context, sb *sandbox.Sandbox, name string) (ports.Link, error) {
		if port, err := strconv.ParseUint(name, 10, 16); err != nil || port == 0 {
			if err := manager.Start(ctx, sb, name); err != nil {
				return ports.Link{}, err
			}
		}
		return proxy.Link(sb, name, "", 0)
	}
}
