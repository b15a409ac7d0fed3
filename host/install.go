package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/broker/ops"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/pluginpkg"
)

// installFolder is beside the configuration. It holds the installed packages, and each plugin's history.
const installFolder = "plugins"

// Proposal is what an install or a rollback is about to do.
type Proposal struct {
	// Plugin has the grants that it will get, and Replaces is what now has its name, if that can be read.
	Plugin   PluginInfo
	Replaces *PluginInfo
	// GrantChanges compares the two, or is empty.
	GrantChanges string
	// RemovedRoutes has the routes of Replaces that Plugin lacks.
	RemovedRoutes []string
	// Risk, unless it is empty, says why this is more than a first install or an upgrade.
	Risk string
	// Disabled says that the settings switch the plugin off.
	Disabled bool
}

// Installer changes which plugin a [plugins.NAME] table of the configuration names.
// It leaves the rest of the file as it is written, and on an error all of it.
type Installer struct {
	Options
	Name string
	// Approve is called before anything is written or run. An error ends the change.
	Approve func(Proposal) error
	// Reload has a server that runs on this configuration reload.
	Reload bool
}

// Installed is the outcome of a change.
type Installed struct {
	// File is the configuration, and Unchanged says that it had this very entry.
	File      string
	Unchanged bool
	// Reloaded is nil unless a server has reloaded.
	Reloaded *Changes
}

// Install copies a package to the folder of installed plugins, and pins it in the configuration.
func (in Installer) Install(ctx context.Context, p *Package) (Installed, error) {
	return in.change(ctx, p, func(current pluginpkg.Entry, h pluginpkg.History) (pluginpkg.History, error) {
		next := pluginpkg.Entry{Path: fmt.Sprintf("./%s/%s-%.12s.tar", installFolder, p.Title(), p.Info.SHA256), SHA256: p.Info.SHA256}
		if _, err := fs.Stat(in.Bundled, in.Name); next != current && (current.Path != "" || err == nil) {
			h.Earlier = append(h.Earlier, current)
		}
		h.Written = next
		return h, nil
	})
}

// Rollback puts back the entry that the latest install has replaced. It needs no registry.
func (in Installer) Rollback(ctx context.Context) (Installed, error) {
	return in.change(ctx, nil, func(current pluginpkg.Entry, h pluginpkg.History) (pluginpkg.History, error) {
		last := len(h.Earlier) - 1
		if last < 0 {
			return h, fmt.Errorf(`plugin %q has no earlier version: "sandhost plugin install" has replaced none, or each has been rolled back to`, in.Name)
		} else if current != h.Written {
			return h, fmt.Errorf(`[plugins.%s] has been edited since it was set to %s, and a rollback would lose that edit; "sandhost plugin install" the version that you want, which keeps this entry to roll back to`,
				in.Name, cmp.Or(h.Written.Path, "the bundled plugin"))
		}
		return pluginpkg.History{Written: h.Earlier[last], Earlier: h.Earlier[:last]}, nil
	})
}

// chooser returns the new history, which has the entry to write.
type chooser func(current pluginpkg.Entry, h pluginpkg.History) (pluginpkg.History, error)

// change writes the entry that choose returns. Unless p is nil, it first saves p at that entry's path.
func (in Installer) change(ctx context.Context, p *Package, choose chooser) (done Installed, err error) {
	if err := config.CheckName(in.Name); err != nil {
		return done, err
	}
	file, err := openSettings(in.Config)
	if err != nil {
		return done, err
	}
	defer file.lock.Close()
	done.File = file.path
	historyFile := filepath.Join(file.dir, installFolder, in.Name+".history.json")
	before, err := pluginpkg.ReadHistory(historyFile)
	if err != nil {
		return done, err
	}
	current, err := file.entry(in.Name)
	if err != nil {
		return done, err
	}
	history, err := choose(current, before)
	if err != nil {
		return done, err
	}
	next := history.Written
	edited, err := file.withEntry(in.Name, next)
	if err != nil {
		return done, err
	}
	if err := in.review(next, file.dir, p); err != nil {
		return done, err
	}

	if p != nil {
		if err := os.MkdirAll(filepath.Dir(historyFile), 0o755); err != nil {
			return done, err
		}
		if err := p.Save(filepath.Join(file.dir, next.Path)); err != nil {
			return done, err
		}
	}
	if done.Unchanged = edited == file.text; !done.Unchanged {
		if err := file.write(edited); err != nil {
			return done, err
		}
	}
	if err = pluginpkg.WriteHistory(historyFile, history); err == nil && in.Reload {
		done.Reloaded, err = in.reloadServer(context.WithoutCancel(ctx), file.path) // an interrupt would leave the outcome unknown
	}
	if err != nil {
		if failed := errors.Join(file.restore(), pluginpkg.WriteHistory(historyFile, before)); failed != nil {
			return done, errors.Join(err, failed)
		}
		return done, fmt.Errorf("%s is as it was: %w", file.path, err)
	}
	return done, nil
}

// review has the operator approve the entry, and then finds what would fail a reload with it.
func (in Installer) review(next pluginpkg.Entry, dir string, p *Package) error {
	cfg := *in.Config
	entry := cfg.Plugins[in.Name]
	entry.Path, entry.SHA256 = cfg.Locate(next.Path, dir), next.SHA256
	cfg.Plugins = map[string]config.Plugin{}
	maps.Copy(cfg.Plugins, in.Config.Plugins)
	cfg.Plugins[in.Name] = entry
	if err := cfg.CheckTrust(); err != nil {
		return err
	}
	var plugin broker.Plugin
	var err error
	source := cmp.Or(entry.Path, bundledSource)
	if p == nil {
		if plugin, err = resolvePlugin(&cfg, in.Name, in.Bundled); err != nil {
			err = fmt.Errorf(`the earlier entry, for %s, would fail; to take that plugin as it is now, "sandhost plugin install" its path. With that entry: %w`, source, err)
		}
	} else if err = fillPlugin(&plugin, p.files, p.Info.Source, moduleCache(&cfg)); err == nil {
		source, err = p.Info.Source, configurePlugin(&plugin, &cfg, in.Name)
	}
	if err != nil {
		return err
	}

	proposal := Proposal{Plugin: describePlugin(plugin, source), Disabled: entry.Enabled != nil && !*entry.Enabled}
	old, err := resolvePlugin(in.Config, in.Name, in.Bundled)
	if err == nil {
		proposal.Replaces = new(describePlugin(old, cmp.Or(in.Config.Plugins[in.Name].Path, bundledSource)))
		proposal.GrantChanges = grantChanges(old, plugin)
		proposal.RemovedRoutes = slices.DeleteFunc(slices.Clone(proposal.Replaces.Routes), func(route string) bool { return slices.Contains(proposal.Plugin.Routes, route) })
	}
	if old.Bundled {
		proposal.Risk = fmt.Sprintf("it replaces the bundled plugin %q", in.Name)
	} else if isFilter(old) && !isFilter(plugin) {
		proposal.Risk = fmt.Sprintf("it replaces the filter %q, and is not one", in.Name)
	}
	if err := in.Approve(proposal); err != nil || proposal.Disabled {
		return err
	}
	return in.try(&cfg, plugin)
}

// try finds what would fail a reload of cfg, once that has the plugin.
func (in Installer) try(cfg *config.Config, plugin broker.Plugin) error {
	rest, off := *cfg, cfg.Plugins[in.Name]
	rest.Plugins, off.Enabled = maps.Clone(cfg.Plugins), new(false)
	rest.Plugins[in.Name] = off
	// Another plugin's fault must not keep this one from being repaired, so those are left out.
	others, othersFault := resolvePlugins(&rest, in.Bundled)

	b := broker.New(broker.Options{Operations: ops.Table(), Log: in.Log, CacheDir: moduleCache(cfg)})
	defer b.Close()
	set, err := b.Prepare(append(others, plugin), Runtimes(cfg), httpapi.Describe(ownRoutes()))
	if err != nil {
		return err
	}
	defer set.Release()
	if othersFault == nil { // otherwise the templates' lists may name one that was left out
		if err := set.Choose(cfg); err != nil {
			return err
		}
	}
	return set.Load(func(loaded broker.Plugin) bool { return loaded.Name == in.Name })
}

// reloadServer returns nil changes if no server runs on the file.
func (in Installer) reloadServer(ctx context.Context, file string) (*Changes, error) {
	if running, err := RequestPlugins(ctx, in.Config); err != nil || !running.Reads(file) {
		return nil, nil //nolint:nilerr // no server is no failure
	}
	changes, err := RequestReload(ctx, in.Config)
	if err != nil {
		return nil, fmt.Errorf("the server's reload failed: %w", err)
	}
	return &changes, nil
}
