package host

import (
	"slices"

	"github.com/sandhost/sandhost/host/internal/cluster"
	"github.com/sandhost/sandhost/host/internal/console"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/fleetapi"
	"github.com/sandhost/sandhost/host/internal/holdapi"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/imageapi"
	"github.com/sandhost/sandhost/host/internal/keyapi"
	"github.com/sandhost/sandhost/host/internal/mcphub"
	"github.com/sandhost/sandhost/host/internal/metrics"
	"github.com/sandhost/sandhost/host/internal/openapi"
	"github.com/sandhost/sandhost/host/internal/ports"
	"github.com/sandhost/sandhost/host/internal/services"
)

// ownRoutes returns the routes that the host serves itself, each with the subsystem that serves it.
func ownRoutes() []*httpapi.Route[*subsystems] {
	return slices.Concat(
		httpapi.Mount(httpapi.SandboxRoutes(), func(s *subsystems) httpapi.Describer {
			return httpapi.Describer{Broker: s.broker, Version: s.opts.Version}
		}),
		pluginRoutes(),
		httpapi.Mount(fleetapi.Routes(), func(s *subsystems) fleetapi.API { return fleetapi.API{Fleet: s.fleet, Audit: s.broker.Audit} }),
		httpapi.Mount(imageapi.Routes(), func(s *subsystems) imageapi.API {
			return imageapi.API{Broker: s.broker, Fleet: s.fleet, Audit: s.broker.Audit}
		}),
		httpapi.Mount(fleetapi.NetworkRoutes(), func(s *subsystems) *fleet.Fleet { return s.fleet }),
		httpapi.Mount(httpapi.GuardRoutes(), func(s *subsystems) *httpapi.Guard { return s.guard }),
		httpapi.Mount(keyapi.Routes(), func(s *subsystems) keyapi.API { return keyapi.API{Guard: s.guard, Audit: s.broker.Audit} }),
		httpapi.Mount(holdapi.Routes(), func(s *subsystems) holdapi.API {
			return holdapi.API{Broker: s.broker, Others: s.cluster.Holds, Unguarded: !s.guard.Enabled() && s.opts.Config.Level().Unconfined}
		}),
		httpapi.Mount(cluster.Routes(), func(s *subsystems) *cluster.Cluster { return s.cluster }),
		httpapi.Mount(console.Routes(), func(s *subsystems) console.API {
			return console.API{Broker: s.broker, Fleet: s.fleet, Others: s.cluster.Overview, Pages: s.opts.Pages, Version: s.opts.Version}
		}),
		httpapi.Mount(console.CallerRoutes(), func(s *subsystems) console.CallerAPI {
			return console.CallerAPI{Fleet: s.fleet, Replicas: s.cluster.Size(), Version: s.opts.Version}
		}),
		httpapi.Mount(mcphub.Routes(), func(s *subsystems) *mcphub.Hubs { return s.hubs }),
		httpapi.Mount(ports.Routes(), func(s *subsystems) *ports.Proxy { return s.ports }),
		httpapi.Mount(services.Routes(), func(s *subsystems) services.API { return services.API{Manager: s.services, Proxy: s.ports} }),
		httpapi.Mount(metrics.Routes(), func(s *subsystems) *metrics.Exporter { return s.metrics }),
		httpapi.Mount(openapi.Routes(), func(s *subsystems) openapi.API {
			return openapi.API{Broker: s.broker, Version: s.opts.Version, NeedsToken: s.guard.Enabled()}
		}),
	)
}
