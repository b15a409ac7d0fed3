package services

import (
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/ports"
	"github.com/sandhost/sandhost/host/internal/principal"
)

// described is a service as the API gives it.
type described struct {
	Status
	*ports.Link
	// NoURL says why it has no link.
	NoURL string `json:"no_url,omitempty"`
}

// Routes returns the routes under /v1/services.
func Routes(m *Manager, proxy *ports.Proxy) []*httpapi.Route {
	describe := func(c *httpapi.Call, s Status) described {
		c.W.Header().Set("Cache-Control", "no-store")
		link, err := proxy.Link(c.Sandbox, s.Name, c.BaseURL, 0)
		if err != nil {
			return described{Status: s, NoURL: err.Error()}
		}
		return described{Status: s, Link: &link}
	}
	list := func(c *httpapi.Call) error {
		all := []described{}
		for _, s := range m.List(c.Sandbox) {
			all = append(all, describe(c, s))
		}
		return c.Data(struct {
			Services []described `json:"services"`
		}{all})
	}
	get := func(c *httpapi.Call) error {
		s, err := m.Status(c.Sandbox, c.R.PathValue("name"))
		if err != nil {
			return err
		}
		return c.Data(describe(c, s))
	}
	act := func(operation string, do func(c *httpapi.Call, name string) error) func(*httpapi.Call) error {
		return func(c *httpapi.Call) error {
			name := c.R.PathValue("name")
			if caller := principal.FromContext(c.R.Context()); m.broker.Audit != nil {
				m.broker.Audit.Info("service", "operation", operation, "sandbox", c.Sandbox.ID, "subject", caller.Subject, "address", caller.Address, "service", name)
			}
			if err := do(c, name); err != nil {
				return err
			}
			return get(c)
		}
	}
	one := func(method, below, summary string) manifest.Route {
		return manifest.Route{Method: method, Path: "/v1/services/{name}" + below, Summary: summary, Input: manifest.Only(map[string]any{
			"name": map[string]any{"type": "string", "description": "A name that /v1/services lists."},
		})}
	}
	return []*httpapi.Route{
		{Route: manifest.Route{
			Method: "GET", Path: "/v1/services", Summary: "List the services with their states and URLs. Opening a URL starts its service.", Input: manifest.Only(nil),
		}, Serve: list},
		{Route: httpapi.Get("/v1/console/services", "List the services, without waking the sandbox or keeping it awake."), Serve: list, Passive: true},
		{Route: one("GET", "", "Describe a service, with the end of its output."), Serve: get},
		{Route: one("POST", "/start", "Start a service unless it runs, and wait until it listens."), Serve: act("start", func(c *httpapi.Call, name string) error {
			return m.Start(c.R.Context(), c.Sandbox, name)
		})},
		{Route: one("POST", "/stop", "Stop a service, until its next use."), Serve: act("stop", func(c *httpapi.Call, name string) error {
			return m.Stop(c.Sandbox, name)
		})},
	}
}
