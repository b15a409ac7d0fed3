package host

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/ports"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// openPorts prepares the proxy to the sandboxes' ports, and binds the second listener if there is one.
func (s *Server) openPorts() error {
	cfg := s.opts.Config
	opts := ports.Options{
		Config: cfg.Ports, Fleet: s.fleet, Log: s.opts.Log, API: s.listener.Addr().(*net.TCPAddr), TLS: cfg.Server.TLSCert != "",
		IsCredential: s.guard.IsCredential, Relay: s.cluster.RelayPort, Service: s.reachService,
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
		if opts.Second, s.portListener = l.Addr().(*net.TCPAddr), s.portConnections; opts.TLS {
			s.portListener = tls.NewListener(s.portConnections, &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
				return s.certificate.Load(), nil
			}})
		}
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
		ports.Refuse(w)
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

func (s *Server) reachService(_ context.Context, _ *sandbox.Sandbox, name string) (ports.Backend, error) {
	return ports.Backend{}, abi.Errorf(abi.CodeNotFound, "there is no service %q", name)
}
