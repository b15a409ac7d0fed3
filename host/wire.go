package host

import (
	"net/http"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/ops"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/cluster"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/keys"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/mcphub"
	"github.com/sandhost/sandhost/host/internal/metrics"
	"github.com/sandhost/sandhost/host/internal/ports"
	"github.com/sandhost/sandhost/host/internal/services"
	"github.com/sandhost/sandhost/host/internal/share"
	"github.com/sandhost/sandhost/runtimes/catalog"
)

// subsystems are the parts of a server, in the order in which [wire] makes them.
type subsystems struct {
	opts     Options
	fleet    *fleet.Fleet
	guard    *httpapi.Guard
	broker   *broker.Broker
	cluster  *cluster.Cluster
	services *services.Manager
	ports    *ports.Proxy
	hubs     *mcphub.Hubs
	metrics  *metrics.Exporter
	hooks    hookProcesses
	// inForce is set by the start, and by each reload.
	inForce atomic.Pointer[pluginsInForce]
}

// system is the subsystems with the API that is served from them.
type system struct {
	*subsystems
	api http.Handler
	// reserved lists the host's own routes, which every set of plugins must have.
	reserved []*manifest.Route
}

// wire is the one place where subsystems meet. Each is given only those made
// before it, and none does anything yet. The fleet alone must call on later
// ones, so it gets them when it is started; see [Server.start].
func wire(opts Options, res *resources, runtimes *catalog.Catalog) (*system, error) {
	cfg, limits, replicas := opts.Config, res.limits, opts.clusterSettings(opts.Config)
	audit := res.files.auditLogger()

	keysPlace, err := keysBackend(cfg)
	if err != nil {
		return nil, err
	}
	teamClaims, err := rememberTeams(cfg)
	if err != nil {
		return nil, err
	}
	sandboxes, err := fleet.Open(cfg, runtimes, fleet.Options{
		Log: opts.Log, Audit: audit, Dir: res.dir, URL: res.api.url(), Port: res.api.address.Port,
		Replica: replicas.Replica, Processes: share.New(res.capacity.processes()),
	})
	if err != nil {
		return nil, err
	}
	guard := &httpapi.Guard{Auth: cfg.Auth, Loopback: res.api.address.IP.IsLoopback(), SandboxOf: sandboxes.SandboxOf, Signer: sandboxes.Signer, Mark: fleet.Mark(replicas.Replica)}
	guard.Keys, guard.FormerTeamClaims = keys.New(keysPlace, opts.Log), teamClaims
	guard.SetTeams(cfg.Teams)
	plugins := broker.New(broker.Options{
		Operations: ops.Table(), Fleet: sandboxes, Log: opts.Log, Audit: audit, CacheDir: moduleCache(cfg),
		KillGrace: time.Duration(limits.KillGrace), MaxUnpack: int64(limits.Upload),
		PortDomain: func(apiURL string) string { return ports.Domain(res.portSettings, apiURL) },
		Input:      share.New(int64(limits.RequestMemory)), Replies: share.New(2 * int64(limits.RequestMemory)),
		Logs: &bytelog.Store{
			Dir: res.spill, Memory: int64(limits.OutputMemory), Disk: int64(limits.OutputDisk),
			AllMemory: share.New(int64(limits.OutputMemoryTotal)), AllDisk: share.New(int64(limits.OutputDiskTotal)), AllFiles: share.New(res.capacity.spillFiles()),
		},
	})
	peers := cluster.New(replicas, sandboxes, guard, plugins, opts.Log)
	programs := services.New(plugins, opts.Log, cfg.Services)
	proxy := ports.New(ports.Options{
		Config: res.portSettings, Fleet: sandboxes, Log: opts.Log, Audit: audit,
		API: res.api.address, Second: res.secondAddress(), TLS: res.api.encrypted,
		RemoveTokens: guard.RemoveTokens, Relay: peers.RelayPort, Service: programs.Reach, Errors: plugins.PortErrors,
		// Each request takes two descriptors, and the API needs its own.
		All: share.New(max(2, int64(limits.Connections/4))),
	})
	hubs := mcphub.NewHubs(mcphub.Options{
		Broker: plugins, Info: httpapi.Describer{Broker: plugins, Version: opts.Version}.Source, Link: linker(proxy, programs),
		Log: opts.Log, Version: opts.Version, MaxRequest: int(limits.RequestBody),
	}, cfg.MCP)
	parts := &subsystems{
		opts: opts, fleet: sandboxes, guard: guard, cluster: peers, broker: plugins, services: programs, ports: proxy, hubs: hubs,
		metrics: metrics.New(plugins, sandboxes.Census, opts.Version),
	}

	routes := httpapi.Bind(ownRoutes(), parts)
	api, err := httpapi.New(httpapi.Options{
		Plugins: httpapi.PluginsOf(plugins), Masks: plugins.Masks, Sandboxes: sandboxes, Guard: guard, Log: opts.Log, Tracing: res.tracing, Routes: routes,
		MaxBody: limits.RequestBody, MaxUpload: limits.Upload, BodyTime: time.Duration(limits.BodyTime),
		Memory: share.New(int64(limits.RequestMemory)), Spool: share.Each(int64(limits.Upload)), SpoolDir: res.spill,
		// Some connections are always left on which to say that there are no more.
		Requests: share.New(int64(limits.Connections - limits.Connections/8)),
	})
	if err != nil {
		sandboxes.Close()
		peers.Close()
		plugins.Close()
		return nil, err
	}
	return &system{subsystems: parts, api: api, reserved: httpapi.Describe(routes)}, nil
}
