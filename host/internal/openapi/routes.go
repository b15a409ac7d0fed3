package openapi

import (
	"maps"
	"slices"

	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

// routeEntry is one route in force. Unlike the document, the list of them leaves none out.
type routeEntry struct {
	Method string `json:"method"`
	Path   string `json:"path"`
	// Plugin is "" for a route of the server's own.
	Plugin string     `json:"plugin,omitempty"`
	Site   *siteEntry `json:"site,omitempty"`
	// Access is the least caller that the route admits: "public", "sandbox", "team" or "operator".
	Access string `json:"access"`
	// InSandbox says that it works in a sandbox, and so takes a sandbox's prefix unless it has a site.
	InSandbox     bool     `json:"in_sandbox"`
	WebSocket     bool     `json:"websocket,omitempty"`
	Body          string   `json:"body,omitempty"`
	Query         []string `json:"query,omitempty"`
	Runs          []string `json:"runs,omitempty"`
	Stdin         bool     `json:"stdin,omitempty"`
	SandboxField  string   `json:"sandbox_field,omitempty"`
	SnapshotField string   `json:"snapshot_field,omitempty"`
	Input         schema   `json:"input,omitempty"`
}

// siteEntry says how a request chooses a route's site.
type siteEntry struct {
	Name          string            `json:"name"`
	Host          string            `json:"host,omitempty"`
	Headers       map[string]string `json:"headers,omitempty"`
	Query         string            `json:"query,omitempty"`
	SandboxHeader string            `json:"sandbox_header,omitempty"`
}

func entryOf(r *manifest.Route) routeEntry {
	return routeEntry{
		Method: r.Method, Path: r.Path, Access: "sandbox", InSandbox: true, WebSocket: r.WebSocket, Body: r.Body, Query: r.Query,
		Runs: r.Runs, Stdin: r.Stdin, SandboxField: r.SandboxField, SnapshotField: r.SnapshotField, Input: r.Input,
	}
}

type routeList struct {
	Routes []routeEntry `json:"routes"`
}

func (api API) listRoutes(c *httpapi.Call) error {
	var routes []routeEntry
	for _, r := range c.HostRoutes {
		entry := entryOf(&r.Route)
		switch entry.InSandbox = !r.Public && !r.Server; {
		case r.Public:
			entry.Access = "public"
		case !r.Server || r.Shared || r.ForAll:
		case r.ForTeams:
			entry.Access = "team"
		default:
			entry.Access = "operator"
		}
		routes = append(routes, entry)
	}
	set := api.Broker.Current()
	defer set.Release()
	plugins := set.Plugins()
	for _, name := range slices.Sorted(maps.Keys(plugins)) {
		m := plugins[name].Manifest
		for _, r := range m.Routes {
			entry := entryOf(r)
			if entry.Plugin = name; r.Operator {
				entry.Access = "operator"
			}
			if site := m.Sites[r.Site]; site != nil {
				entry.Site = &siteEntry{Name: r.Site, Host: site.Host, Headers: site.Headers, Query: site.Query, SandboxHeader: site.SandboxHeader}
			}
			routes = append(routes, entry)
		}
	}
	return c.Data(routeList{routes})
}
