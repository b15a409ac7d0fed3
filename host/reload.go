package host

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/mcphub"
	"github.com/sandhost/sandhost/host/internal/services"
)

// Changes says what a reload did, in entries such as `plugin "bash"`.
type Changes struct {
	Added    []string `json:"added,omitempty"`
	Replaced []string `json:"replaced,omitempty"`
	Removed  []string `json:"removed,omitempty"`
	// Grants says what each plugin gains and loses.
	Grants []string `json:"grants,omitempty"`
	// Warnings tell of runtimes that cannot run, and settings that need a restart.
	Warnings []string `json:"warnings,omitempty"`
}

// Summary is the changes in one line, without the warnings.
func (c Changes) Summary() string {
	var parts []string
	for i, entries := range [][]string{c.Added, c.Replaced, c.Removed} {
		if len(entries) > 0 {
			parts = append(parts, []string{"added ", "replaced ", "removed "}[i]+strings.Join(entries, ", "))
		}
	}
	for _, entry := range c.Grants {
		parts = append(parts, "grants: "+entry)
	}
	if len(parts) == 0 {
		return "nothing changed"
	}
	return strings.Join(parts, "; ")
}

func compare[T any](c *Changes, kind string, before, after map[string]T, same func(a, b T) bool) {
	for _, name := range slices.Sorted(maps.Keys(after)) {
		if old, existed := before[name]; !existed {
			c.Added = append(c.Added, fmt.Sprintf("%s %q", kind, name))
		} else if !same(old, after[name]) {
			c.Replaced = append(c.Replaced, fmt.Sprintf("%s %q", kind, name))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(before)) {
		if _, stays := after[name]; !stays {
			c.Removed = append(c.Removed, fmt.Sprintf("%s %q", kind, name))
		}
	}
}

// Reload reads the configuration again, and puts its plugins, runtimes, templates
// and network rules in force all at once. Sessions, processes and open streams pass to the new
// plugins, and requests in flight finish on the old. On an error nothing changes.
func (s *Server) Reload() (Changes, error) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	changes, err := s.reload()
	if err != nil {
		s.opts.Log.Error("reload failed; nothing changed", "error", err)
		return Changes{}, err
	}
	for _, warning := range changes.Warnings {
		s.opts.Log.Warn(warning)
	}
	s.opts.Log.Info("reloaded", "changes", changes.Summary())
	return changes, nil
}

func (s *Server) reload() (changes Changes, err error) {
	cfg, err := s.opts.Config.Reread()
	if err != nil {
		return changes, err
	}
	s.watched = watchedFiles(cfg)
	if err := cfg.CheckReplica(); err != nil && !s.opts.Private {
		return changes, err
	}
	plugins, err := resolvePlugins(cfg, s.opts.Bundled)
	if err != nil {
		return changes, err
	}
	effective := *s.opts.Config
	effective.Runtimes, effective.MCP, effective.Templates, effective.Sandboxes = cfg.Runtimes, cfg.MCP, cfg.Templates, cfg.Sandboxes
	effective.Services, effective.Images, effective.Teams = cfg.Services, cfg.Images, cfg.Teams
	effective.Sandbox.PythonVersion, effective.Sandbox.Mounts = cfg.Sandbox.PythonVersion, cfg.Sandbox.Mounts
	effective.Sandbox.Plugins, effective.Sandbox.Filters, effective.Sandbox.Runtimes = cfg.Sandbox.Plugins, cfg.Sandbox.Filters, cfg.Sandbox.Runtimes
	effective.Cluster = reloadCluster(s.effective.Cluster, cfg.Cluster)
	if (cfg.Sandbox.Network.Mode == config.HostNetwork) == (effective.Sandbox.Network.Mode == config.HostNetwork) {
		effective.Sandbox.Network = cfg.Sandbox.Network
	}
	if err := errors.Join(checkMounts(cfg), checkTeamsHaveAuth(&effective), checkWorkspaceHidden(&effective), checkHostNetwork(&effective)); err != nil {
		return changes, err
	}
	set, err := preparePlugins(s.broker, cfg, plugins, Runtimes(&effective), s.reserved)
	if err != nil {
		return changes, err
	}
	current := s.broker.Current()
	defer current.Release()
	before := current.Plugins()
	if err = set.Load(func(p broker.Plugin) bool { return !p.SameAs(before[p.Name]) }); err == nil {
		err = s.resources.files.reopen()
	}
	if err == nil {
		_, err = rememberTeams(&effective)
	}
	if err != nil {
		set.Release()
		return changes, err
	}

	compare(&changes, "plugin", before, set.Plugins(), broker.Plugin.SameAs)
	changes.Grants = compareGrants(before, set.Plugins())
	compare(&changes, "runtime", s.effective.Runtimes, cfg.Runtimes, func(a, b config.Runtime) bool { return reflect.DeepEqual(a, b) })
	compare(&changes, "template", s.effective.Templates, cfg.Templates, func(a, b config.Template) bool { return reflect.DeepEqual(a, b) })
	compare(&changes, "team", s.effective.Teams, cfg.Teams, func(a, b config.Team) bool { return reflect.DeepEqual(a, b) })
	compare(&changes, "service", s.effective.Services, cfg.Services, services.Same)
	compare(&changes, "setting", reloadable(s.effective), reloadable(&effective), reflect.DeepEqual)
	changes.Warnings = slices.Concat(runtimeProblems(cfg, set.Catalog), idleSettings(cfg, set), needRestart(&effective, cfg))
	if len(s.effective.Teams) > 0 && len(cfg.Teams) == 0 && effective.Auth.JWTKey != nil && cfg.Auth.JWTTeamClaim == "" {
		changes.Warnings = append(changes.Warnings, "no team is left, so JWTs are refused; after a restart one that names no team would be the operator's, unless auth.jwt_team_claim is set")
	}
	s.effective = &effective
	s.fleet.Configure(&effective, set.Catalog)
	changes.Warnings = append(changes.Warnings, s.fleet.OutdatedDefaults()...)
	s.guard.SetTeams(cfg.Teams)
	s.guard.CutOffRevoked()
	s.cluster.Configure(s.opts.clusterSettings(&effective))
	s.broker.Apply(set)
	s.inForce.Store(&pluginsInForce{cfg, plugins})
	s.services.Configure(cfg.Services)
	compare(&changes, "MCP server", s.hubs.Configure(cfg.MCP), cfg.MCP, mcphub.Same)
	return changes, nil
}

func reloadable(cfg *config.Config) map[string]any {
	return map[string]any{"sandbox.network": cfg.Sandbox.Network, "sandbox.mounts": cfg.Sandbox.Mounts, "sandbox.plugins, filters or runtimes": cfg.Choices()[""], "sandboxes": cfg.Sandboxes, "images": cfg.Images, "cluster": cfg.Cluster}
}

func needRestart(running, wanted *config.Config) (warnings []string) {
	for _, table := range []struct {
		name            string
		running, wanted any
	}{
		{"server", running.Server, wanted.Server}, {"auth", running.Auth, wanted.Auth}, {"ports", running.Ports, wanted.Ports},
		{"cluster", running.Cluster, wanted.Cluster},
		{"sandbox", running.Sandbox, wanted.Sandbox}, {"limits", running.Limits, wanted.Limits}, {"virtual", running.Virtual, wanted.Virtual},
	} {
		if !reflect.DeepEqual(table.running, table.wanted) {
			warnings = append(warnings, fmt.Sprintf("the change to [%s] takes effect only after a restart", table.name))
		}
	}
	return warnings
}
