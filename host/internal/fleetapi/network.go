package fleetapi

import (
	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/httpapi"
)

type refusalList struct {
	Refusals []egress.Refusal `json:"refusals"`
}

// NetworkRoutes returns the routes of each sandbox's own API that are about its network.
func NetworkRoutes() []*httpapi.Route[*fleet.Fleet] {
	return []*httpapi.Route[*fleet.Fleet]{{
		Route: httpapi.Get("/v1/network/refusals", "List the names and connections that were refused since the sandbox started, newest first, with the setting that would allow each.").WithData(refusalList{}),
		Serve: func(f *fleet.Fleet, c *httpapi.Call) error {
			return c.Data(refusalList{f.Refusals(c.Sandbox.ID)})
		},
	}}
}
