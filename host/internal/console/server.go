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
	Requests    uint64        `json:"requests"`
	// Failures counts the replies with a 5xx status.
	Failures    uint64  `json:"failures"`
	MedianMs    float64 `json:"median_ms"`
	P95Ms       float64 `json:"p95_ms"`
	Sessions    int     `json:"sessions"`
	Instances   int     `json:"instances"`
	Crashes     uint64  `json:"crashes"`
	LastCrash   string  `json:"last_crash,omitempty"`
	LastCrashAt int64   `json:"last_crash_at,omitempty"`
}

func (con console) server(c *httpapi.Call) error {
	plugins := []plugin{}
	for _, s := range con.Broker.Stats() {
		if c.Caller().Team() != "" { // the figures add up what all teams have done
			s = broker.Stats{Plugin: s.Plugin}
		}
		p := plugin{
			Name: s.Plugin.Name, Version: s.Plugin.Manifest.Version, Description: s.Plugin.Manifest.Description,
			Bundled: s.Plugin.Bundled, Grants: s.Plugin.Grants, Sessions: s.Sessions, Instances: s.Instances,
			MedianMs: s.Median.Seconds() * 1000, P95Ms: s.P95.Seconds() * 1000, Crashes: s.Crashes, LastCrash: s.LastCrash,
		}
		if principal.Authorize(principal.FromContext(c.R.Context()), principal.Administer(), nil) != nil {
			p.LastCrash = "" // it may quote another sandbox's request
		}
		if s.Crashes > 0 {
			p.LastCrashAt = s.LastCrashAt.UnixMilli()
		}
		for status, count := range s.Requests {
			if p.Requests += count; status >= http.StatusInternalServerError {
				p.Failures += count
			}
		}
		plugins = append(plugins, p)
	}
	return c.Data(struct {
		Version   string   `json:"version"`
		Isolation string   `json:"isolation"`
		Workspace string   `json:"workspace"`
		Plugins   []plugin `json:"plugins"`
	}{con.version, con.Sandbox.Level.Name, con.Sandbox.Workspace, plugins})
}
