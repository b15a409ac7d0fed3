package host

import (
	"cmp"
	"io/fs"
	"strings"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

// PluginInfo describes a plugin that a configuration turns on.
type PluginInfo struct {
	Name        string `json:"name"`
	Version     string `json:"version"`
	Description string `json:"description"`
	ABI         int    `json:"abi"`
	// Source is "bundled", or the plugin's folder.
	Source string `json:"source"`
	// SHA256 is that of plugin.wasm, as the sha256 key pins it.
	SHA256    string   `json:"sha256"`
	Routes    []string `json:"routes"`
	Languages []string `json:"languages"`
	// Grants is what it has after the configuration has narrowed them.
	Grants config.Grants `json:"grants"`
}

// ListPlugins describes the plugins that cfg turns on. It compiles none.
func ListPlugins(cfg *config.Config, bundled fs.FS) ([]PluginInfo, error) {
	plugins, err := resolvePlugins(cfg, bundled)
	if err != nil {
		return nil, err
	}
	infos := make([]PluginInfo, len(plugins))
	for i, p := range plugins {
		m := p.Manifest
		info := PluginInfo{
			Name: p.Name, Version: m.Version, Description: m.Description, ABI: m.ABI, SHA256: sumOf(p),
			Source: cmp.Or(cfg.Plugins[p.Name].Path, "bundled"), Grants: p.Grants, Routes: []string{}, Languages: []string{},
		}
		for _, route := range m.Routes {
			info.Routes = append(info.Routes, strings.TrimSpace(route.Site+" "+route.Method+" "+route.Path))
		}
		for _, language := range m.Languages {
			info.Languages = append(info.Languages, cmp.Or(language.Name, "that of each "+language.Family+" runtime"))
		}
		infos[i] = info
	}
	return infos, nil
}

// BundledEnv returns the [env] table of a bundled plugin's manifest, and whether there is such a plugin.
func BundledEnv(bundled fs.FS, name string) (map[string]string, bool) {
	text, err := fs.ReadFile(bundled, name+"/plugin.toml")
	if err != nil {
		return nil, false
	}
	m, err := manifest.Parse(name, text)
	if err != nil {
		return nil, false
	}
	return m.Env, true
}
