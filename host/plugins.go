package host

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/guest"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/pluginpkg"
	"github.com/sandhost/sandhost/runtimes/catalog"
)

// resolvePlugins reads the plugins that cfg turns on, in order of name. With an error it returns those that have none.
func resolvePlugins(cfg *config.Config, bundled fs.FS) ([]broker.Plugin, error) {
	manifests, err := fs.Glob(bundled, "*/"+pluginpkg.ManifestFile)
	if err != nil {
		return nil, err
	}
	var bundledNames []string
	for _, file := range manifests {
		bundledNames = append(bundledNames, filepath.Dir(file))
	}
	var plugins []broker.Plugin
	var failures error
	for _, name := range slices.Compact(slices.Sorted(slices.Values(slices.AppendSeq(slices.Clone(bundledNames), maps.Keys(cfg.Plugins))))) {
		entry, named := cfg.Plugins[name]
		if entry.Path == "" && !slices.Contains(bundledNames, name) {
			failures = errors.Join(failures, cfg.Errorf([]string{"plugins", name}, "needs a path, as the bundled plugins are only %s", strings.Join(bundledNames, ", ")))
			continue
		}
		if entry.Enabled != nil && !*entry.Enabled {
			continue
		}
		if plugin, err := resolvePlugin(cfg, name, bundled); err != nil {
			failures = errors.Join(failures, err)
		} else if named || plugin.Manifest.Filter == nil { // a bundled filter is off until sandbox.toml names it
			plugins = append(plugins, plugin)
		}
	}
	return plugins, failures
}

func resolvePlugin(cfg *config.Config, name string, bundled fs.FS) (p broker.Plugin, err error) {
	if path := cfg.Plugins[name].Path; path == "" {
		err = readBundled(&p, bundled, name)
	} else {
		err = readPlugin(&p, path, moduleCache(cfg))
	}
	if err != nil {
		return p, cfg.Errorf([]string{"plugins", name, "path"}, "%w", err)
	}
	err = configurePlugin(&p, cfg, name)
	return p, err
}

// configurePlugin applies a [plugins.NAME] table to a plugin that has been read.
func configurePlugin(p *broker.Plugin, cfg *config.Config, name string) (err error) {
	entry := cfg.Plugins[name]
	key := func(below ...string) []string { return append([]string{"plugins", name}, below...) }
	p.Name, p.Limits, p.Trace, p.Preload = name, entry.Limits.WithDefaults(), entry.Trace, entry.Preload
	if err := checkPin(*p, entry.SHA256); err != nil {
		return cfg.Errorf(key("sha256"), "%w", err)
	}
	given, err := p.Manifest.WithVariables(entry.Config, cfg.Getenv)
	if err != nil {
		return err
	}
	var badKey string
	if p.Settings, badKey, err = p.Manifest.Settings(given); err != nil {
		return cfg.Errorf(key("config", badKey), "%w", err)
	}
	if p.Grants, badKey, err = narrow(p.Manifest.Grants, entry.Grants); err != nil {
		return cfg.Errorf(key("grants", badKey), "%w", err)
	}
	return nil
}

func readBundled(p *broker.Plugin, bundled fs.FS, name string) error {
	text, err := fs.ReadFile(bundled, name+"/"+pluginpkg.ManifestFile)
	if err != nil {
		return err
	}
	// The module cannot change, so it stays in the binary's own pages until it is needed.
	p.Wasm = func() ([]byte, error) { return fs.ReadFile(bundled, name+"/"+pluginpkg.ModuleFile) }
	p.Bundled, p.ManifestText = true, string(text)
	p.Manifest, err = manifest.Parse("bundled "+name+"/"+pluginpkg.ManifestFile, text)
	return err
}

// readPlugin fills in what a plugin's folder or package holds.
func readPlugin(p *broker.Plugin, path, cacheDir string) error {
	files, err := pluginpkg.Open(path)
	if err != nil {
		return err
	}
	return fillPlugin(p, files, path, cacheDir)
}

// fillPlugin checks a plugin's files, and puts them in p. Label is what errors call their folder or package.
func fillPlugin(p *broker.Plugin, files pluginpkg.Package, label, cacheDir string) (err error) {
	if p.Manifest, err = manifest.Parse(filepath.Join(label, pluginpkg.ManifestFile), files.Manifest); err != nil {
		return err
	}
	if err := p.Manifest.CheckReplies(); err != nil {
		return fmt.Errorf("%s/%s: %w", label, pluginpkg.ManifestFile, err)
	}
	if err := guest.Check(files.Module, cacheDir); err != nil {
		return fmt.Errorf("%s/%s: %w", label, pluginpkg.ModuleFile, err)
	}
	p.Wasm = func() ([]byte, error) { return files.Module, nil }
	p.ManifestText, p.SHA256 = string(files.Manifest), fmt.Sprintf("%x", sha256.Sum256(files.Module))
	return nil
}

// sumsOf returns a plugin's pin, and the SHA-256 of its module alone. Both are "" if that cannot be read.
func sumsOf(p broker.Plugin) (pin, module string) {
	wasm, err := p.Wasm()
	if err != nil {
		return "", ""
	}
	return pluginpkg.Package{Manifest: []byte(p.ManifestText), Module: wasm}.Pin(), fmt.Sprintf("%x", sha256.Sum256(wasm))
}

// checkPin refuses a plugin that is not the pinned one. The hash of the module alone
// is no pin, since under it the manifest could come to ask for anything.
func checkPin(p broker.Plugin, want string) error {
	if want == "" {
		return nil
	}
	pin, module := sumsOf(p)
	asks := cmp.Or(strings.Join(grantsBeyond(broker.Plugin{Manifest: p.Manifest, Grants: p.Manifest.Grants}, broker.Plugin{}), ", "), "no grant")
	switch strings.ToLower(want) {
	case pin:
		return nil
	case module:
		return fmt.Errorf(`is the hash of plugin.wasm alone, and a pin must cover plugin.toml too. That asks for %s; if you agree, write sha256 = "%s"`, asks, pin)
	}
	return fmt.Errorf("does not match: plugin.toml or plugin.wasm has changed. The pin is now %s (the module alone has %s), and the manifest asks for %s", pin, module, asks)
}

// narrow applies an operator's lists to those that a manifest asks for. On an
// error it names the list at fault.
func narrow(asked, allowed config.Grants) (grants config.Grants, key string, err error) {
	if key, err := manifest.CheckFolders(allowed); err != nil {
		return grants, key, err
	}

	grants = asked
	narrowed := config.GrantLists(&allowed)
	for i, list := range config.GrantLists(&grants) {
		entries := *narrowed[i].Entries
		if entries == nil {
			continue
		}
		for _, entry := range entries {
			if !list.Allows(entry) {
				return grants, list.Key, fmt.Errorf("%q goes beyond what the plugin's manifest asks for, which is %q", entry, *list.Entries)
			}
		}
		*list.Entries = entries
	}
	return grants, "", nil
}

// preparePlugins returns a set of plugins that is ready to be put in force, with its filters loaded.
func preparePlugins(b *broker.Broker, cfg *config.Config, plugins []broker.Plugin, runtimes *catalog.Catalog, reserved []*manifest.Route) (*broker.Set, error) {
	set, err := b.Prepare(plugins, runtimes, reserved)
	if err != nil {
		return nil, err
	}
	if err := set.Choose(cfg); err != nil {
		set.Release()
		return nil, err
	}
	return set, nil
}

// idleSettings warns of each plugin that has settings and is not in force, and of runtimes that may be misspelt.
func idleSettings(cfg *config.Config, set *broker.Set) (warnings []string) {
	plugins := set.Plugins()
	for _, name := range cfg.PluginOrder() {
		p, on := plugins[name]
		chosen := func(c config.Choice) bool { return c.Filters == nil || slices.Contains(c.Filters, name) }
		if !on && len(cfg.Plugins[name].Config) > 0 {
			warnings = append(warnings, fmt.Sprintf("plugins.%s.config has no effect, as the plugin has enabled = false", name))
		} else if on && p.Manifest.Filter != nil && !slices.ContainsFunc(slices.Collect(maps.Values(cfg.Choices())), chosen) {
			warnings = append(warnings, fmt.Sprintf("the filter %q has no effect, as every list of filters leaves it out", name))
		}
		if i := slices.IndexFunc(set.MasksOf(name), looksLikeVariable); i >= 0 { // it is not quoted, as it may be the secret itself
			warnings = append(warnings, fmt.Sprintf("mask %d of the filter %q looks like $NAME, but masks are literal: no variable's value is hidden", i+1, name))
		}
	}
	for _, name := range cfg.UnknownRuntimes() {
		warnings = append(warnings, fmt.Sprintf("a list of runtimes has %q, which is no family and no [runtimes] entry; it allows only a kernel or a program of that name", name))
	}
	return warnings
}

// ignoredVariables warns of each variable of AIO Sandbox's that is set, and that neither the server nor a plugin reads.
func ignoredVariables(cfg *config.Config, plugins []broker.Plugin) []string {
	var taken []string
	for _, p := range plugins {
		taken = slices.AppendSeq(taken, maps.Keys(p.Manifest.Variables))
	}
	return cfg.IgnoredVariables(taken)
}

func looksLikeVariable(text string) bool {
	return regexp.MustCompile(`^\$([A-Za-z_]\w*|\{[A-Za-z_]\w*\})$`).MatchString(text)
}
