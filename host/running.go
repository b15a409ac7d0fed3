package host

import (
	"context"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/writable"
)

// pluginsInForce is the plugins that a server runs, and the settings that chose them.
type pluginsInForce struct {
	cfg     *config.Config
	plugins []broker.Plugin
}

// RunningPlugins is what a server runs, whatever its files now say.
type RunningPlugins struct {
	// Config is the file that its reloads read.
	Config  string       `json:"config"`
	Plugins []PluginInfo `json:"plugins"`
}

// Reads reports whether the server's configuration is the file at an absolute path.
func (r RunningPlugins) Reads(path string) bool {
	return writable.Resolve(r.Config) == writable.Resolve(path)
}

func (s *subsystems) runningPlugins() RunningPlugins {
	now := s.inForce.Load()
	path, _ := settingsPath(now.cfg) // "" without a working folder
	return RunningPlugins{path, describePlugins(now.cfg, now.plugins)}
}

func pluginRoutes() []*httpapi.Route[*subsystems] {
	return []*httpapi.Route[*subsystems]{{
		Route: httpapi.Get("/v1/plugins", "List the plugins that the server is running, with their pins, grants and handlers.").WithData(RunningPlugins{}), Server: true,
		Serve: func(s *subsystems, c *httpapi.Call) error { return c.Data(s.runningPlugins()) },
	}}
}

// RequestPlugins asks the server that uses cfg's data directory what it is running.
func RequestPlugins(ctx context.Context, cfg *config.Config) (running RunningPlugins, err error) {
	err = control(ctx, cfg, "/plugins", &running)
	return running, err
}
