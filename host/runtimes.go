package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/runtimes/catalog"
)

// Runtimes returns the interpreters that a server with this configuration uses.
func Runtimes(cfg *config.Config) *catalog.Catalog {
	opts := catalog.Options{DataDir: cfg.Server.DataDir, BrowserTools: cfg.BrowserTools(), PythonVersion: cfg.Sandbox.PythonVersion}
	if !cfg.Level().Unconfined {
		opts.Shared, opts.Writable = cfg.Sandbox.Workspace, cfg.SandboxWritable()
	}
	for name, value := range fleet.ServerEnv(cfg) {
		opts.Env = append(opts.Env, name+"="+value)
	}
	byTeam := map[string]*catalog.Catalog{}
	// A team that has left sandbox.toml keeps only what is everyone's.
	opts.OfTeam = func(team string) *catalog.Catalog { return cmp.Or(byTeam[team], byTeam[config.EveryTeam]) }
	// Those that are given the same share a catalog, and so its probes.
	byEntries := map[string]*catalog.Catalog{}
	for _, team := range slices.AppendSeq([]string{"", config.EveryTeam}, maps.Keys(cfg.Teams)) {
		given := withEntries(opts, cfg, team)
		key := fmt.Sprintf("%#v %q", given.Configured, given.Commands)
		if byEntries[key] == nil {
			byEntries[key] = catalog.New(given)
		}
		byTeam[team] = byEntries[key]
	}
	return byTeam[""]
}

// withEntries adds the runtimes, MCP servers and services that a team has been given.
func withEntries(opts catalog.Options, cfg *config.Config, team string) catalog.Options {
	for _, name := range slices.Sorted(maps.Keys(cfg.Runtimes)) {
		r := cfg.Runtimes[name]
		if !r.GivenTo().Has(team) {
			continue
		}
		runtime := catalog.Runtime{
			Name: name, Family: cmp.Or(catalog.Family(r.Family), catalog.Custom), Aliases: r.Aliases, Description: r.Description,
			Command: r.Command, Compile: r.Compile, REPL: r.REPL, Env: r.Env, Language: strings.ToLower(r.Language),
		}
		if r.Extension != "" {
			runtime.Extension = "." + strings.TrimPrefix(r.Extension, ".")
		}
		opts.Configured = append(opts.Configured, runtime)
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.MCP)) {
		if server := cfg.MCP[name]; server.Teams.Has(team) {
			opts.Commands = append(opts.Commands, server.Command)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Services)) {
		if service := cfg.Services[name]; service.Teams.Has(team) {
			opts.Commands = append(opts.Commands, service.Command)
		}
	}
	return opts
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

// Setup installs what the levels' settings ask for, and ipykernel into private environments in the data directory.
// A server whose sandboxes are all emulated, and have interpreters of their own, gets ipykernel only if opts asks for it.
func Setup(ctx context.Context, cfg *config.Config, opts catalog.SetupOptions) (failed error) {
	if _, err := prepareDataDir(cfg.Server.DataDir); err != nil {
		return err
	}
	if opts.Progress == nil {
		opts.Progress = io.Discard
	}
	needsKernel := true
	for _, level := range cfg.UsableLevels() {
		if level.Setup != nil {
			needed, err := level.Setup(ctx, offlineSettings(cfg), opts.Progress)
			needsKernel, failed = needsKernel && !needed, errors.Join(failed, err)
		}
	}
	for _, t := range sandboxKinds(cfg) {
		level, _ := cfg.Levels().Find(t.Isolation) // checked with the configuration
		needsKernel = needsKernel || !level.Emulated
	}
	if needsKernel || len(opts.Versions) > 0 || len(opts.Packages) > 0 {
		return errors.Join(failed, Runtimes(cfg).Setup(ctx, opts))
	}
	return failed
}
