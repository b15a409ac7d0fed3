// Package host is the Sandhost server: it loads executor plugins, gives them a
// sandbox, and serves their routes.
package host

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/cluster"
	"github.com/sandhost/sandhost/host/internal/conntable"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/mcphub"
	"github.com/sandhost/sandhost/host/internal/metrics"
	"github.com/sandhost/sandhost/host/internal/ports"
	"github.com/sandhost/sandhost/host/internal/services"
	"github.com/sandhost/sandhost/host/internal/share"
)

const (
	idleTime = 5 * time.Minute
	// drainTime is how long a shutdown waits for the last replies to be sent.
	drainTime = 3 * time.Second
)

// Options describes a [Server].
type Options struct {
	Config *config.Config
	// Bundled holds the plugins that are on by default, a folder each with
	// plugin.toml and plugin.wasm.
	Bundled fs.FS
	// Pages serves the console, the terminal and their assets. It may be nil.
	Pages   http.Handler
	Log     *slog.Logger
	Version string
	// Private is for a server of one client, which can run beside others on the
	// data directory. It shares their workspace and Pythons, but not their
	// sandboxes and snapshots, and only SIGHUP reloads it.
	Private bool
}

// Server is a running Sandhost.
type Server struct {
	opts     Options
	capacity capacity
	listener net.Listener
	fleet    *fleet.Fleet
	cluster  *cluster.Cluster
	ports    *ports.Proxy
	services *services.Manager
	// portListener is the second listener, or nil.
	portListener    net.Listener
	portConnections *conntable.Table
	// lock is that of the data directory.
	lock        *os.File
	broker      *broker.Broker
	hubs        *mcphub.Hubs
	metrics     *metrics.Exporter
	guard       *httpapi.Guard
	routes      []*httpapi.BoundRoute
	audit       *auditFile
	certificate atomic.Pointer[tls.Certificate]
	api         http.Handler
	http        *http.Server
	close       func()
	// stopControl is nil if there is no control socket.
	stopControl func()
	started     fileStates // of the watched files, from before they were first read

	reloading sync.Mutex
	effective *config.Config
	watched   []string
}

// Listen checks the configuration, prepares the sandbox and binds the port. It
// compiles no plugin. The caller must call [Server.Serve] or [Server.Close].
func Listen(opts Options) (_ *Server, err error) {
	cfg := opts.Config
	opts.Log = withoutToken(opts.Log, cfg.Auth.Token)
	s := &Server{opts: opts, capacity: findCapacity(), effective: cfg, watched: watchedFiles(cfg)}
	s.started = s.statWatched()
	if err := cfg.CheckReplica(); err != nil && !opts.Private {
		return nil, err
	}
	if err := checkStart(cfg); err != nil {
		return nil, err
	}
	plugins, err := resolvePlugins(cfg, opts.Bundled)
	if err != nil {
		return nil, err
	}
	s.close = sync.OnceFunc(s.shutDown)
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	s.cluster = cluster.New(s.clusterSettings(cfg), opts.Log)
	s.guard = &httpapi.Guard{Auth: cfg.Auth, Mark: fleet.Mark(s.clusterSettings(cfg).Replica)}
	if s.listener, s.guard.Loopback, err = listen(cfg); err != nil {
		return nil, err
	}
	if err := s.openFiles(); err != nil {
		return nil, err
	}
	limits := s.capacity.fit(cfg.Limits)
	connections := s.limitConnections(s.listener)
	s.listener = s.withTLS(connections)
	spill, err := prepareDataDir(cfg.Server.DataDir)
	if err != nil {
		return nil, err
	}
	if s.lock, err = lockDataDir(cfg.Server.DataDir, opts.Private); err != nil {
		return nil, err
	}
	// A sandbox's view can hide only what exists. Without a cache, plugins are compiled at each start.
	_ = os.MkdirAll(cfg.Server.CacheDir, 0o700)
	runtimes := Runtimes(cfg)
	if err := s.openFleet(runtimes); err != nil {
		return nil, err
	}
	s.broker = broker.New(broker.Options{
		Fleet: s.fleet, Log: opts.Log, Audit: s.audit.logger(cfg), CacheDir: moduleCache(cfg), KillGrace: time.Duration(cfg.Limits.KillGrace),
		MaxUnpack: int64(cfg.Limits.Upload), Input: share.New(int64(limits.RequestMemory)), Replies: share.New(2 * int64(limits.RequestMemory)),
		Logs: &bytelog.Store{
			Dir: spill, Memory: int64(cfg.Limits.OutputMemory), Disk: int64(cfg.Limits.OutputDisk),
			AllMemory: share.New(int64(limits.OutputMemoryTotal)), AllDisk: share.New(int64(limits.OutputDiskTotal)), AllFiles: share.New(s.capacity.spillFiles()),
		},
	})
	s.services = services.New(s.broker, opts.Log, cfg.Services)
	s.guard.SandboxOf = s.fleet.SandboxOf
	s.cluster.Attach(s.fleet, s.guard)
	if err := s.openPorts(); err != nil {
		return nil, err
	}
	s.hubs = mcphub.NewHubs(mcphub.Options{
		Broker: s.broker, Info: httpapi.Describer{Broker: s.broker, Version: opts.Version}.Source, Link: linker(s.ports, s.services),
		Log: opts.Log, Version: opts.Version, MaxRequest: int(cfg.Limits.RequestBody),
	}, cfg.MCP)
	s.metrics = metrics.New(s.broker, s.fleet.Census, opts.Version)
	s.routes = httpapi.Bind(ownRoutes(), s)
	s.api, err = httpapi.New(httpapi.Options{
		Plugins: httpapi.PluginsOf(s.broker), Sandboxes: s.fleet, Guard: s.guard, Log: opts.Log, MaxBody: cfg.Limits.RequestBody, MaxUpload: cfg.Limits.Upload, Routes: s.routes, SpoolDir: spill,
		BodyTime: time.Duration(limits.BodyTime), Memory: share.New(int64(limits.RequestMemory)), Spool: share.Each(int64(limits.Upload)),
		// Some connections are always left on which to say that there are no more.
		Requests: share.New(int64(limits.Connections - limits.Connections/8)),
	})
	if err != nil {
		return nil, err
	}
	set, err := s.broker.Prepare(plugins, runtimes, httpapi.Describe(s.routes))
	if err != nil {
		return nil, err
	}
	s.fleet.Start(tenant{s}, s.cluster.Peers())
	sb, err := s.defaultSandbox()
	if err == nil {
		err = cfg.RecordWorkspace()
	}
	if err != nil {
		set.Release()
		return nil, err
	}
	s.broker.Apply(set)
	if _, err := s.hubs.Of(sb); err != nil {
		return nil, err
	}
	for _, warning := range append(virtualWarnings(cfg), trustWarnings(cfg)...) {
		opts.Log.Warn(warning)
	}
	s.http = s.newHTTPServer(s.cluster.Admit(http.HandlerFunc(s.serveOutside), http.HandlerFunc(s.serveOnlyPorts)))
	s.http.ConnContext = rememberConnection
	connections.Watch(s.http)
	if !opts.Private {
		if s.stopControl, err = s.serveControl(); err != nil {
			opts.Log.Warn(`"sandhost reload" cannot reach this server; SIGHUP can`, "error", err)
		}
	}
	names := make([]string, len(plugins))
	for i, p := range plugins {
		names[i] = p.Name
	}
	opts.Log.Info("listening", "url", s.URL(), "auth", cfg.Auth.Enabled(), "isolation", cfg.Sandbox.Isolation, "workspace", cfg.Sandbox.Workspace, "plugins", names, "config", cmp.Or(cfg.Path, "none"))
	return s, nil
}

func listen(cfg *config.Config) (l net.Listener, loopback bool, err error) {
	address, err := net.ResolveTCPAddr("tcp", cfg.Server.Listen)
	if err != nil {
		return nil, false, fmt.Errorf("cannot listen on %s: %w", cfg.Server.Listen, err)
	}
	if loopback = address.IP.IsLoopback(); !loopback && !cfg.Auth.Enabled() && !cfg.Auth.AllowRemoteWithoutAuth {
		return nil, false, fmt.Errorf("refusing to listen on %s without a token: anyone who can reach it could run commands. "+
			`Set AUTH_TOKEN (docker run -e AUTH_TOKEN=SECRET) or JWT_PUBLIC_KEY, listen on 127.0.0.1, or end the command with "serve --allow-remote-without-auth"`, cfg.Server.Listen)
	}
	if l, err = net.Listen("tcp", address.String()); err != nil {
		return nil, false, fmt.Errorf("%w; choose another address with --listen", err)
	}
	return l, loopback, nil
}

func (s *Server) newHTTPServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, ReadHeaderTimeout: time.Duration(s.opts.Config.Limits.HeaderTime), MaxHeaderBytes: conntable.MaxHead, IdleTimeout: idleTime,
		ErrorLog: slog.NewLogLogger(s.opts.Log.Handler(), slog.LevelWarn),
	}
}

func (s *Server) port() int { return s.listener.Addr().(*net.TCPAddr).Port }

// URL is the address at which this machine reaches the server.
func (s *Server) URL() string {
	address := *s.listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if s.opts.Config.Server.TLSCert != "" {
		return "https://" + address.String()
	}
	return "http://" + address.String()
}

// Serve answers requests until ctx ends, and then drains and closes the server.
func (s *Server) Serve(ctx context.Context) error {
	defer s.serveSecond()()
	defer s.close()
	s.cluster.Start()
	defer context.AfterFunc(ctx, func() {
		s.cluster.Leave()
		s.close()
	})()
	if err := s.http.Serve(s.listener); !errors.Is(err, http.ErrServerClosed) {
		return err
	}
	return nil
}

// Close runs the shutdown hooks, ends every session and process, and returns when none is left.
// Requests in flight are told how their commands ended.
func (s *Server) Close() { s.close() }

func (s *Server) shutDown() {
	if s.stopControl != nil {
		s.stopControl()
	}
	if s.http != nil {
		s.opts.Log.Info("shutting down")
	}
	if s.fleet != nil {
		s.fleet.Close()
	}
	if s.http != nil {
		s.broker.EndWork()
		ctx, cancel := context.WithTimeout(context.Background(), drainTime)
		defer cancel()
		if s.http.Shutdown(ctx) != nil {
			_ = s.http.Close() // the rest are cut off
		}
	}
	s.cluster.Close()
	if s.listener != nil {
		_ = s.listener.Close() // the HTTP server may have closed it
	}
	if s.portListener != nil {
		_ = s.portListener.Close() // likewise
	}
	if s.broker != nil {
		s.broker.Close()
	}
	if s.lock != nil {
		_ = s.lock.Close() // which unlocks it
	}
	if s.audit != nil {
		s.audit.use(nil)
	}
}
