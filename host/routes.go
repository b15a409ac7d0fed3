package host

import (
	"slices"

	"github.com/sandhost/sandhost/host/internal/console"
	"github.com/sandhost/sandhost/host/internal/fleetapi"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/mcphub"
	"github.com/sandhost/sandhost/host/internal/metrics"
	"github.com/sandhost/sandhost/host/internal/openapi"
	"github.com/sandhost/sandhost/host/internal/ports"
	"github.com/sandhost/sandhost/host/internal/services"
)

// ownRoutes returns the routes that the host serves itself. It is also called
// by [Check], on a server without sandboxes or a listener, only to reserve their
// paths; so building a route must start nothing.
func (s *Server) ownRoutes() []*httpapi.Route {
	return slices.Concat(
		httpapi.SandboxRoutes(s.broker, s.opts.Version),
		fleetapi.Routes(s.fleet, s.broker.Audit),
		s.guard.Routes(),
		s.cluster.Routes(),
		console.Routes(s.broker, s.opts.Pages, s.opts.Version),
		mcphub.Routes(s.hubOf),
		ports.Routes(s.ports, s.broker.Audit),
		services.Routes(s.services, s.ports),
		[]*httpapi.Route{
			metrics.Route(s.broker, s.fleet.Census, s.opts.Version),
			openapi.Route(s.broker, func() []*httpapi.Route { return s.routes }, s.opts.Version, s.guard.Enabled()),
		},
	)
}
