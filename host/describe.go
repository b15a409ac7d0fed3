package host

import (
	"cmp"
	"io/fs"
	"strings"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

// PluginInfo describes a plugin that a configuration turns on.
type PluginInfo struct {
	Name        string `json:"name"`
	Version     string `json:"version"`
	Description string `json:"description"`
	ABI         int    `json:"abi"`
	// Source is "bundled", or the plugin's folder or package.
	Source string `json:"source"`
	// SHA256 is its pin, which covers plugin.toml and plugin.wasm. ModuleSHA256 is that of plugin.wasm.
	SHA256       string          `json:"sha256"`
	ModuleSHA256 string          `json:"module_sha256"`
	Routes       []string        `json:"routes"`
	Languages    []string        `json:"languages"`
	Handlers     []PluginHandler `json:"handlers"`
	// Grants is what it has after the configuration has narrowed them.
	Grants config.Grants `json:"grants"`
	// Filter says that it can see and change other plugins' requests.
	Filter bool `json:"filter"`
}

// PluginHandler is a handler that a plugin's manifest names.
type PluginHandler struct {
	Name string `json:"name"`
	// Serves says where it is first named, such as "the route GET /v1/things".
	Serves string `json:"serves"`
}

const bundledSource = "bundled"

// ListPlugins describes the plugins that cfg turns on. It compiles none.
func ListPlugins(cfg *config.Config, bundled fs.FS) ([]PluginInfo, error) {
	plugins, err := resolvePlugins(cfg, bundled)
	if err != nil {
		return nil, err
	}
	return describePlugins(cfg, plugins), nil
}

func describePlugins(cfg *config.Config, plugins []broker.Plugin) []PluginInfo {
	infos := make([]PluginInfo, len(plugins))
	for i, p := range plugins {
		infos[i] = describePlugin(p, cmp.Or(cfg.Plugins[p.Name].Path, bundledSource))
	}
	return infos
}

func describePlugin(p broker.Plugin, source string) PluginInfo {
	m := p.Manifest
	info := PluginInfo{
		Name: p.Name, Version: m.Version, Description: m.Description, ABI: m.ABI, Source: source, Grants: p.Grants, Filter: m.Filter != nil,
		Routes: []string{}, Languages: []string{}, Handlers: []PluginHandler{},
	}
	info.SHA256, info.ModuleSHA256 = sumsOf(p)
	for _, route := range m.Routes {
		info.Routes = append(info.Routes, strings.TrimSpace(route.Site+" "+route.Method+" "+route.Path))
	}
	for _, language := range m.Languages {
		info.Languages = append(info.Languages, cmp.Or(language.Name, "that of each "+language.Family+" runtime"))
	}
	for _, use := range m.Handlers() {
		info.Handlers = append(info.Handlers, PluginHandler{use.Name, use.Origin})
	}
	return info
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
