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

type serviceList struct {
	Services []described `json:"services"`
}

// API is what the routes are served from.
type API struct {
	Manager *Manager
	Proxy   *ports.Proxy
}

// Routes returns the routes under /v1/services.
func Routes() []*httpapi.Route[API] {
	describe := func(api API, c *httpapi.Call, s Status) described {
		c.W.Header().Set("Cache-Control", "no-store")
		link, err := api.Proxy.Link(c.Sandbox, s.Name, c.BaseURL, 0)
		if err != nil {
			return described{Status: s, NoURL: err.Error()}
		}
		return described{Status: s, Link: &link}
	}
	list := func(api API, c *httpapi.Call) error {
		all := []described{}
		for _, s := range api.Manager.List(c.Sandbox) {
			all = append(all, describe(api, c, s))
		}
		return c.Data(serviceList{all})
	}
	get := func(api API, c *httpapi.Call) error {
		s, err := api.Manager.Status(c.Sandbox, c.R.PathValue("name"))
		if err != nil {
			return err
		}
		return c.Data(describe(api, c, s))
	}
	act := func(operation string, do func(api API, c *httpapi.Call, name string) error) func(API, *httpapi.Call) error {
		return func(api API, c *httpapi.Call) error {
			name := c.R.PathValue("name")
			if caller := principal.FromContext(c.R.Context()); api.Manager.broker.Audit != nil {
				api.Manager.broker.Audit.Info("service", "operation", operation, "sandbox", c.Sandbox.ID, caller.Attr(), "service", name)
			}
			if err := do(api, c, name); err != nil {
				return err
			}
			return get(api, c)
		}
	}
	one := func(method, below, summary string) manifest.Route {
		return manifest.Route{Method: method, Path: "/v1/services/{name}" + below, Summary: summary, Data: described{}, Input: manifest.Only(map[string]any{
			"name": map[string]any{"type": "string", "description": "A name that /v1/services lists."},
		})}
	}
	return []*httpapi.Route[API]{
		{Route: manifest.Route{
			Method: "GET", Path: "/v1/services", Summary: "List the services with their states and URLs. Opening a URL starts its service.", Input: manifest.Only(nil), Data: serviceList{},
		}, Serve: list},
		{Route: httpapi.Get("/v1/console/services", "List the services, without waking the sandbox or keeping it awake.").WithData(serviceList{}), Serve: list, Passive: true},
		{Route: one("GET", "", "Describe a service, with the end of its output."), Serve: get},
		{Route: one("POST", "/start", "Start a service unless it runs, and wait until it listens."), Serve: act("start", func(api API, c *httpapi.Call, name string) error {
			return api.Manager.Start(c.R.Context(), c.Sandbox, name)
		})},
		{Route: one("POST", "/stop", "Stop a service, until its next use."), Serve: act("stop", func(api API, c *httpapi.Call, name string) error {
			return api.Manager.Stop(c.Sandbox, name)
		})},
	}
}
