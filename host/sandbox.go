package host

import (
	"context"
	"net"
	"net/http"
	"path/filepath"
	"time"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/share"
	"github.com/sandhost/sandhost/runtimes/catalog"
)

func (s *Server) openFleet(runtimes *catalog.Catalog) (err error) {
	s.fleet, err = fleet.Open(s.opts.Config, runtimes, fleet.Options{
		Log: s.opts.Log, Dir: filepath.Dir(s.lock.Name()), URL: s.URL(), Port: s.port(),
		Replica:   s.clusterSettings(s.opts.Config).Replica,
		Processes: share.New(s.capacity.processes()),
	})
	return err
}

// tenant implements [fleet.Tenant].
type tenant struct{ *Server }

func (t tenant) Serve(sb *sandbox.Sandbox, listeners []net.Listener, proxy http.Handler) func() {
	return t.serveInside(sb, listeners, proxy)
}
func (t tenant) Stopping(sb *sandbox.Sandbox) { t.runHooks(sb) }
func (t tenant) End(sb *sandbox.Sandbox)      { t.endSandbox(sb) }
func (t tenant) Working(sb *sandbox.Sandbox) bool {
	return broker.Inspector{Broker: t.broker, Sandbox: sb}.Working() || t.services.Working(sb)
}

// defaultSandbox wakes it if need be.
func (s *Server) defaultSandbox() (*sandbox.Sandbox, error) {
	sb, leave, err := s.fleet.Use(sandbox.DefaultID, false)
	if err == nil {
		leave()
	}
	return sb, err
}

func (s *Server) runHooks(sb *sandbox.Sandbox) {
	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(s.opts.Config.Limits.StopTime))
	defer cancel()
	s.broker.AnnounceStop(ctx, sb)
}

func (s *Server) endSandbox(sb *sandbox.Sandbox) {
	s.broker.Terminate(sb)
	s.broker.EndSandbox(sb)
	s.hubs.End(sb)
	s.services.End(sb)
}
