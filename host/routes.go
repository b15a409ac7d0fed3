package host

import (
	"slices"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/console"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/metrics"
	"github.com/sandhost/sandhost/host/internal/openapi"
)

// ownRoutes returns the routes that the host serves itself. It is also called
// by [Check], on a server without a sandbox or listener, only to reserve their
// paths; so building a route must start nothing.
func (s *Server) ownRoutes() []*httpapi.Route {
	return slices.Concat(
		httpapi.SandboxRoutes(s.broker, s.sandbox, userName(), s.opts.Version),
		s.guard.Routes(),
		console.Routes(broker.Inspector{Broker: s.broker, Sandbox: s.sandbox}, s.opts.Pages, s.opts.Version),
		s.mcp.Routes(),
		[]*httpapi.Route{
			metrics.Route(s.broker, s.sandbox, s.opts.Version),
			openapi.Route(s.broker, func() []*httpapi.Route { return s.routes }, s.opts.Version, s.guard.Enabled()),
		},
	)
}
