package host

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/guest"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/workspace"
)

const (
	manifestFile = "plugin.toml"
	moduleFile   = "plugin.wasm"
	maxManifest  = 1 << 20
	maxModule    = 256 << 20
)

// resolvePlugins reads the plugins that cfg turns on, in order of name.
func resolvePlugins(cfg *config.Config, bundled fs.FS) ([]broker.Plugin, error) {
	manifests, err := fs.Glob(bundled, "*/"+manifestFile)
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
		entry := cfg.Plugins[name]
		if entry.Path == "" && !slices.Contains(bundledNames, name) {
			failures = errors.Join(failures, cfg.Errorf([]string{"plugins", name}, "needs a path, as the bundled plugins are only %s", strings.Join(bundledNames, ", ")))
			continue
		}
		if entry.Enabled != nil && !*entry.Enabled {
			continue
		}
		plugin, err := resolvePlugin(cfg, name, bundled)
		plugins, failures = append(plugins, plugin), errors.Join(failures, err)
	}
	return plugins, failures
}

func resolvePlugin(cfg *config.Config, name string, bundled fs.FS) (broker.Plugin, error) {
	entry := cfg.Plugins[name]
	key := func(below ...string) []string { return append([]string{"plugins", name}, below...) }
	p := broker.Plugin{Name: name, Bundled: entry.Path == "", Limits: entry.Limits.WithDefaults(), Trace: entry.Trace, Preload: entry.Preload}

	folder, label := os.DirFS(entry.Path), entry.Path
	if p.Bundled {
		folder, _ = fs.Sub(bundled, name) // the name came from it
		label = "bundled " + name
	}
	if err := readPlugin(&p, folder, label, moduleCache(cfg)); err != nil {
		return p, cfg.Errorf(key("path"), "%w", err)
	}
	if entry.SHA256 != "" && !strings.EqualFold(entry.SHA256, sumOf(p)) {
		return p, cfg.Errorf(key("sha256"), "does not match: the SHA-256 of %s/%s is %s", label, moduleFile, sumOf(p))
	}
	var badKey string
	var err error
	if p.Settings, badKey, err = p.Manifest.Settings(entry.Config); err != nil {
		return p, cfg.Errorf(key("config", badKey), "%w", err)
	}
	if p.Grants, badKey, err = narrow(p.Manifest.Grants, entry.Grants); err != nil {
		return p, cfg.Errorf(key("grants", badKey), "%w", err)
	}
	return p, nil
}

// readPlugin fills in what a plugin's folder holds. Label is what errors call the folder.
func readPlugin(p *broker.Plugin, folder fs.FS, label, cacheDir string) error {
	read := func(name string, limit int64, advice string) ([]byte, error) {
		info, err := fs.Stat(folder, name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return nil, fmt.Errorf("%s has no %s; %s", label, name, advice)
		case err != nil:
			return nil, fmt.Errorf("%s: %w", label, err)
		case !info.Mode().IsRegular() || info.Size() > limit:
			return nil, fmt.Errorf("%s/%s must be a file of at most %v", label, name, config.Size(limit))
		}
		return fs.ReadFile(folder, name)
	}
	text, err := read(manifestFile, maxManifest, "the path must be a plugin's folder")
	if err != nil {
		return err
	}
	if p.Manifest, err = manifest.Parse(filepath.Join(label, manifestFile), text); err != nil {
		return err
	}
	p.ManifestText = string(text)
	if p.Bundled {
		// It cannot change, so it stays in the binary's own pages until it is needed.
		p.Wasm = func() ([]byte, error) { return fs.ReadFile(folder, moduleFile) }
		return nil
	}
	wasm, err := read(moduleFile, maxModule, `run "sandhost plugin build" on it`)
	if err != nil {
		return err
	}
	if err := guest.Check(wasm, cacheDir); err != nil {
		return fmt.Errorf("%s/%s: %w", label, moduleFile, err)
	}
	p.Wasm = func() ([]byte, error) { return wasm, nil }
	p.SHA256 = sumOf(*p)
	return nil
}

// sumOf returns the SHA-256 of a plugin's module, or "" if that cannot be read.
func sumOf(p broker.Plugin) string {
	if p.SHA256 != "" {
		return p.SHA256
	}
	wasm, err := p.Wasm()
	if err != nil {
		return ""
	}
	return fmt.Sprintf("%x", sha256.Sum256(wasm))
}

// narrow applies an operator's lists to those that a manifest asks for. On an
// error it names the list at fault.
func narrow(asked, allowed config.Grants) (grants config.Grants, key string, err error) {
	if key, err := manifest.CheckFolders(allowed); err != nil {
		return grants, key, err
	}

	name := func(wide, narrow string) bool { return wide == "*" || wide == narrow }
	grants = asked
	for _, list := range []struct {
		key     string
		grant   *[]string
		allowed []string
		covers  func(wide, narrow string) bool
	}{
		{"spawn", &grants.Spawn, allowed.Spawn, func(wide, narrow string) bool { return name(wide, narrow) || strings.HasPrefix(narrow, wide+":") }},
		{"read", &grants.Read, allowed.Read, workspace.Contains},
		{"write", &grants.Write, allowed.Write, workspace.Contains},
		{"call", &grants.Call, allowed.Call, name},
		{"sandboxes", &grants.Sandboxes, allowed.Sandboxes, name},
	} {
		if list.allowed == nil {
			continue
		}
		for _, entry := range list.allowed {
			if !slices.ContainsFunc(*list.grant, func(wide string) bool { return list.covers(wide, entry) }) {
				return grants, list.key, fmt.Errorf("%q goes beyond what the plugin's manifest asks for, which is %q", entry, *list.grant)
			}
		}
		*list.grant = list.allowed
	}
	return grants, "", nil
}
