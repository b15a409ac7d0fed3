package console

import (
	"net/http"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/principal"
)

type plugin struct {
	Name        string        `json:"name"`
	Version     string        `json:"version"`
	Description string        `json:"description"`
	Bundled     bool          `json:"bundled"`
	Grants      config.Grants `json:"grants"`
	counts
	MedianMs    float64 `json:"median_ms"`
	P95Ms       float64 `json:"p95_ms"`
	Instances   int     `json:"instances"`
	Crashes     uint64  `json:"crashes"`
	LastCrash   string  `json:"last_crash,omitempty"`
	LastCrashAt int64   `json:"last_crash_at,omitempty"`
}

// counts is what one plugin has done, or several together.
type counts struct {
	Requests uint64 `json:"requests"`
	// Failures counts the replies with a 5xx status.
	Failures uint64 `json:"failures"`
	Sessions int    `json:"sessions"`
}

func (c *counts) add(s broker.Stats) {
	c.Sessions += s.Sessions
	for status, count := range s.Requests {
		if c.Requests += count; status >= http.StatusInternalServerError {
			c.Failures += count
		}
	}
}

type serverView struct {
	Version   string `json:"version"`
	Isolation string `json:"isolation"`
	Workspace string `json:"workspace"`
	// Scope says whose counts the plugins have.
	Scope   string   `json:"scope"`
	Plugins []plugin `json:"plugins"`
}

func (con console) server(c *httpapi.Call) error {
	// The server's figures add up what all sandboxes have done, and a crash may quote another's request.
	scope, stats := "sandbox", con.Stats
	if principal.Authorize(c.Caller(), principal.Administer(), nil) == nil {
		scope, stats = "server", con.Broker.Stats
	}
	plugins := []plugin{}
	for _, s := range stats() {
		p := plugin{
			Name: s.Plugin.Name, Version: s.Plugin.Manifest.Version, Description: s.Plugin.Manifest.Description,
			Bundled: s.Plugin.Bundled, Grants: s.Plugin.Grants, Instances: s.Instances,
			MedianMs: s.Median.Seconds() * 1000, P95Ms: s.P95.Seconds() * 1000, Crashes: s.Crashes, LastCrash: s.LastCrash,
		}
		if s.Crashes > 0 {
			p.LastCrashAt = s.LastCrashAt.UnixMilli()
		}
		p.add(s)
		plugins = append(plugins, p)
	}
	return c.Data(serverView{con.version, con.Sandbox.Level.Name, con.Sandbox.Workspace, scope, plugins})
}
