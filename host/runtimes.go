package host

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/runtimes/catalog"
)

// Runtimes returns the interpreters that a server with this configuration uses.
func Runtimes(cfg *config.Config) *catalog.Catalog {
	opts := catalog.Options{DataDir: cfg.Server.DataDir, PythonVersion: cfg.Sandbox.PythonVersion}
	if cfg.Sandbox.Isolation != config.None {
		opts.Shared, opts.Writable = cfg.Sandbox.Workspace, cfg.SandboxWritable()
	}
	for name, value := range fleet.ServerEnv(cfg) {
		opts.Env = append(opts.Env, name+"="+value)
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Runtimes)) {
		r := cfg.Runtimes[name]
		runtime := catalog.Runtime{
			Name: name, Family: cmp.Or(catalog.Family(r.Family), catalog.Custom), Aliases: r.Aliases, Description: r.Description,
			Command: r.Command, Compile: r.Compile, Env: r.Env, Language: strings.ToLower(r.Language),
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
		family := cmp.Or(catalog.Family(cfg.Runtimes[name].Family), catalog.Custom)
		if len(virtualTables(cfg)) > 0 {
			if missing := missingVirtualProgram(cfg, cfg.Runtimes[name]); missing == "" && !filepath.IsAbs(cfg.Runtimes[name].Command[0]) {
				continue
			} else if cfg.Sandbox.Isolation == config.Virtual && missing != "" {
				problems = append(problems, fmt.Sprintf("runtime %q cannot run: the virtual shell has no %s; add a module under [virtual.modules]", name, missing))
			}
		}
		if cfg.Sandbox.Isolation == config.Virtual {
			continue // it uses none of the machine's programs
		} else if _, err := runtimes.Find(context.Background(), family, name); err != nil {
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
