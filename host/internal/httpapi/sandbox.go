package httpapi

import (
	"context"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/sandboxinfo"
)

// Describer describes sandboxes.
type Describer struct {
	Broker  *broker.Broker
	Version string
}

// Source describes a sandbox with the runtimes now in force.
func (d Describer) Source(sb *sandbox.Sandbox) sandboxinfo.Source {
	set := d.Broker.Current()
	defer set.Release()
	runtimes := sb.Runtimes(set.Catalog)
	return sandboxinfo.Source{
		Catalog: runtimes, Home: sb.Home, Workspace: sb.Workspace, User: sb.User, Version: d.Version, Level: sb.Level,
		Run: func(ctx context.Context, argv []string) ([]byte, error) { return sb.Run(ctx, argv, runtimes.Path()) },
	}
}

func (d Describer) pluginEnv(c *Call) error {
	set := d.Broker.Current()
	defer set.Release()
	plugin, ok := set.Plugins()[c.R.PathValue("name")]
	if !ok {
		return abi.Errorf(abi.CodeNotFound, "there is no plugin %.64q", c.R.PathValue("name"))
	}
	return c.Data(plugin.Manifest.Env)
}

type sandboxContext struct {
	outcome
	sandboxinfo.Context
}

// SandboxRoutes returns the health check, and the routes that describe a sandbox or a plugin.
func SandboxRoutes() []*Route[Describer] {
	packages := func(list func(sandboxinfo.Source, context.Context) (string, error)) func(Describer, *Call) error {
		return func(d Describer, c *Call) error {
			text, err := list(d.Source(c.Sandbox), c.R.Context())
			if err != nil {
				return abi.Errorf(abi.CodeUnavailable, "%v", err)
			}
			return c.Data(text)
		}
	}
	healthy := func(_ Describer, c *Call) error { return c.Data(nil) }
	return []*Route[Describer]{
		{Route: Get("/healthz", "Say that the server is up. It needs no token.").WithData(manifest.NoData{}), Public: true, Serve: healthy},
		{Route: manifest.Route{Method: "HEAD", Path: "/healthz"}, Public: true, Serve: healthy},
		{Route: Get("/v1/sandbox", "Describe the sandbox: its system, folders, interpreters and tools.").WithWhole(sandboxContext{}), Serve: func(d Describer, c *Call) error {
			return c.JSON(sandboxContext{success(nil).outcome, d.Source(c.Sandbox).Context(c.R.Context())})
		}},
		{Route: Get("/v1/plugins/{name}/env", "List the variables that point a plugin's clients at a server, with their placeholders.").WithData(map[string]string{}), Server: true, ForTeams: true, Serve: Describer.pluginEnv},
		{Route: Get("/v1/sandbox/packages/python", "List the default Python's packages, as text.").WithData(""), Serve: packages(sandboxinfo.Source.PythonPackages)},
		{Route: Get("/v1/sandbox/packages/nodejs", "List the global and the workspace's npm packages, as text.").WithData(""), Serve: packages(sandboxinfo.Source.NodePackages)},
	}
}
