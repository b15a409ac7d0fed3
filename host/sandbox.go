package host

import (
	"context"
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
		Log: s.opts.Log, Dir: filepath.Dir(s.lock.Name()), URL: s.URL(), Port: s.port(), Serve: s.serveInside, Hooks: s.runHooks, End: s.endSandbox,
		Replica: s.clusterSettings(s.opts.Config).Replica, Peers: s.cluster.Peers(),
		Processes: share.New(s.capacity.processes()),
		Working: func(sb *sandbox.Sandbox) bool {
			return broker.Inspector{Broker: s.broker, Sandbox: sb}.Working() || s.services.Working(sb)
		},
	})
	return err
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
	s.hubs.end(sb)
	s.services.End(sb)
}
