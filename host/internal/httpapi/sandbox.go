package httpapi

import (
	"context"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/sandboxinfo"
)

// SandboxSource returns a function that describes a sandbox with the runtimes then in force.
func SandboxSource(b *broker.Broker, sb *sandbox.Sandbox, version string) func() sandboxinfo.Source {
	return func() sandboxinfo.Source {
		set := b.Current()
		defer set.Release()
		runtimes := sb.Runtimes(set.Catalog)
		return sandboxinfo.Source{
			Catalog: runtimes, Home: sb.Home, Workspace: sb.Workspace, User: sb.User, Version: version, Isolation: sb.Launcher.Isolation(),
			Run: func(ctx context.Context, argv []string) ([]byte, error) { return sb.Run(ctx, argv, runtimes.Path()) },
		}
	}
}

// SandboxRoutes returns the health check, and the routes that describe a sandbox.
func SandboxRoutes(b *broker.Broker, version string) []*Route {
	source := func(c *Call) sandboxinfo.Source { return SandboxSource(b, c.Sandbox, version)() }
	packages := func(list func(sandboxinfo.Source, context.Context) (string, error)) func(*Call) error {
		return func(c *Call) error {
			text, err := list(source(c), c.R.Context())
			if err != nil {
				return abi.Errorf(abi.CodeUnavailable, "%v", err)
			}
			return c.Data(text)
		}
	}
	healthy := func(c *Call) error { return c.Data(nil) }
	return []*Route{
		{Route: Get("/healthz", "Say that the server is up. It needs no token."), Public: true, Serve: healthy},
		{Route: manifest.Route{Method: "HEAD", Path: "/healthz"}, Public: true, Serve: healthy},
		{Route: Get("/v1/sandbox", "Describe the sandbox: its system, folders, interpreters and tools."), Serve: func(c *Call) error {
			return c.JSON(struct {
				outcome
				sandboxinfo.Context
			}{success(nil).outcome, source(c).Context(c.R.Context())})
		}},
		{Route: Get("/v1/sandbox/packages/python", "List the default Python's packages, as text."), Serve: packages(sandboxinfo.Source.PythonPackages)},
		{Route: Get("/v1/sandbox/packages/nodejs", "List the global and the workspace's npm packages, as text."), Serve: packages(sandboxinfo.Source.NodePackages)},
	}
}
