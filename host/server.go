// Package host is the Sandhost server: it loads executor plugins, gives them a
// sandbox, and serves their routes.
//
// [Listen] takes the sockets and files (resources.go), makes the subsystems
// (wire.go), and starts them. A request enters in front.go.
package host

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/conntable"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/runtimes/catalog"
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
	*system
	resources *resources
	http      *http.Server
	closing   sync.Once
	// prepared is closed when the start hooks that requests wait for have ended.
	prepared chan struct{}
	// started is how the watched files were before they were first read.
	started fileStates

	reloading sync.Mutex
	effective *config.Config
	watched   []string
}

// Listen checks the configuration, prepares the sandbox and binds the port. It
// compiles no plugin but filters. The caller must call [Server.Serve] or [Server.Close].
func Listen(opts Options) (*Server, error) {
	cfg := opts.Config
	opts.Log = withoutToken(opts.Log, cfg.Auth.Token)
	watched := watchedFiles(cfg)
	started := statFiles(watched)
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
	res, err := acquire(opts)
	if err != nil {
		return nil, err
	}
	runtimes := Runtimes(cfg)
	sys, err := wire(opts, res, runtimes)
	if err != nil {
		res.release()
		return nil, err
	}
	s := &Server{system: sys, resources: res, http: sys.frontServer(res.api), prepared: make(chan struct{}), started: started, effective: cfg, watched: watched}
	if err := s.start(plugins, runtimes); err != nil {
		s.shutDown()
		return nil, err
	}
	for _, warning := range slices.Concat(levelWarnings(cfg), trustWarnings(cfg), ignoredVariables(cfg, plugins)) {
		opts.Log.Warn(warning)
	}
	names := make([]string, len(plugins))
	for i, p := range plugins {
		names[i] = p.Name
	}
	opts.Log.Info("listening", "url", s.URL(), "auth", cfg.Auth.Enabled(), "isolation", cfg.Sandbox.Isolation, "workspace", cfg.Sandbox.Workspace, "plugins", names, "config", cmp.Or(cfg.Path, "none"))
	return s, nil
}

// start puts the plugins in force, boots the default sandbox, and answers on the control socket.
func (s *Server) start(plugins []broker.Plugin, runtimes *catalog.Catalog) error {
	set, err := preparePlugins(s.broker, s.opts.Config, plugins, runtimes, s.reserved)
	if err != nil {
		return err
	}
	for _, warning := range idleSettings(s.opts.Config, set) {
		s.opts.Log.Warn(warning)
	}
	s.fleet.Start(tenant{system: s.system, port: s.resources.api.address.Port}, s.cluster.Peers())
	s.broker.Apply(set) // first, as a paused sandbox gets back only the sessions of plugins that are in force
	s.inForce.Store(&pluginsInForce{s.opts.Config, plugins})
	sb, err := s.defaultSandbox()
	if err == nil {
		err = s.opts.Config.RecordWorkspace()
	}
	if err != nil {
		return err
	}
	if _, err := s.hubs.Of(sb); err != nil {
		return err
	}
	s.resources.control.serve(s.opts.newHTTPServer(s.controlHandler()))
	return nil
}

// defaultSandbox returns the default sandbox, and wakes it if need be.
func (s *Server) defaultSandbox() (*sandbox.Sandbox, error) {
	sb, leave, err := s.fleet.Use(sandbox.DefaultID, false)
	if err == nil {
		leave()
	}
	return sb, err
}

func (opts Options) newHTTPServer(handler http.Handler) *http.Server {
	return &http.Server{
		Handler: handler, ReadHeaderTimeout: time.Duration(opts.Config.Limits.HeaderTime), MaxHeaderBytes: conntable.MaxHead, IdleTimeout: idleTime,
		ErrorLog: slog.NewLogLogger(opts.Log.Handler(), slog.LevelWarn),
	}
}

// URL is the address at which this machine reaches the server.
func (s *Server) URL() string { return s.resources.api.url() }

// Serve runs the start hooks, answers requests until ctx ends, and then drains and closes the server.
func (s *Server) Serve(ctx context.Context) error {
	stopSecond := func() {}
	defer func() { stopSecond() }()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer s.Close()
	s.cluster.Start()
	defer context.AfterFunc(ctx, func() {
		s.cluster.Leave()
		s.Close()
	})()
	if err := s.runStartHooks(ctx, config.HookInit, config.HookPreServices); err != nil {
		return err
	}
	close(s.prepared)
	if second := s.resources.second; second != nil {
		stopSecond = s.serveSecond(second)
	}
	go func() {
		if err := s.runStartHooks(ctx, config.HookPostReady); err != nil {
			stop(err)
		}
	}()
	if err := s.http.Serve(s.resources.api); !errors.Is(err, http.ErrServerClosed) {
		return err
	} else if errors.Is(context.Cause(ctx), errStrictHook) {
		return context.Cause(ctx)
	}
	return nil
}

// Close runs the shutdown hooks, ends every session and process, and returns when none is left.
// Requests in flight are told how their commands ended.
func (s *Server) Close() {
	s.closing.Do(func() {
		s.opts.Log.Info("shutting down")
		s.shutDown()
	})
}

func (s *Server) shutDown() {
	s.resources.control.close()
	s.fleet.Close() // first, since the sandboxes' hooks need the plugins and the API
	s.broker.EndWork()
	ctx, cancel := context.WithTimeout(context.Background(), drainTime)
	defer cancel()
	if s.http.Shutdown(ctx) != nil {
		_ = s.http.Close() // the remaining replies are cut off
	}
	s.cluster.Close()
	s.broker.Close()
	s.resources.release()
}
