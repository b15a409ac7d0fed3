package host

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/runtimes/catalog"
)

// Runtimes returns the interpreters that a server with this configuration uses.
func Runtimes(cfg *config.Config) *catalog.Catalog {
	opts := catalog.Options{DataDir: cfg.Server.DataDir, PythonVersion: cfg.Sandbox.PythonVersion}
	if !cfg.Level().Unconfined {
		opts.Shared, opts.Writable = cfg.Sandbox.Workspace, cfg.SandboxWritable()
	}
	for name, value := range fleet.ServerEnv(cfg) {
		opts.Env = append(opts.Env, name+"="+value)
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Runtimes)) {
		r := cfg.Runtimes[name]
		runtime := catalog.Runtime{
			Name: name, Family: cmp.Or(catalog.Family(r.Family), catalog.Custom), Aliases: r.Aliases, Description: r.Description,
			Command: r.Command, Compile: r.Compile, REPL: r.REPL, Env: r.Env, Language: strings.ToLower(r.Language),
		}
		if r.Extension != "" {
			runtime.Extension = "." + strings.TrimPrefix(r.Extension, ".")
		}
		opts.Configured = append(opts.Configured, runtime)
	}
	for _, server := range cfg.MCP {
		opts.Commands = append(opts.Commands, server.Command)
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Services)) {
		opts.Commands = append(opts.Commands, cfg.Services[name].Command)
	}
	return catalog.New(opts)
}

// runtimeProblems tells of the [runtimes] entries that cannot run. That is no
// error, since a missing runtime disables only what needs it.
func runtimeProblems(cfg *config.Config, runtimes *catalog.Catalog) (problems []string) {
	for _, name := range slices.Sorted(maps.Keys(cfg.Runtimes)) {
		var err error
		if r, level := cfg.Runtimes[name], cfg.Level(); level.CheckProgram != nil {
			err = checkOwnPrograms(cfg, level, r)
		} else if !runsOnOwnPrograms(cfg, r) {
			_, err = runtimes.Find(context.Background(), cmp.Or(catalog.Family(r.Family), catalog.Custom), name)
		}
		if err != nil {
			problems = append(problems, fmt.Sprintf("runtime %q cannot run: %v", name, err))
		}
	}
	return problems
}

// Setup installs ipykernel into private environments in the data directory.
func Setup(ctx context.Context, cfg *config.Config, opts catalog.SetupOptions) error {
	if _, err := prepareDataDir(cfg.Server.DataDir); err != nil {
		return err
	}
	return Runtimes(cfg).Setup(ctx, opts)
}
