package console

import (
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/httpapi"
)

// CallerAPI is what [CallerRoutes] are served from.
type CallerAPI struct {
	Fleet *fleet.Fleet
	// Replicas is 0 on a single server.
	Replicas int
	Version  string
}

// CallerRoutes returns the route by which a page learns which views its token admits to.
func CallerRoutes() []*httpapi.Route[CallerAPI] {
	return []*httpapi.Route[CallerAPI]{{
		Route:  httpapi.Get("/v1/console/caller", "Say whether the caller is the operator, a team or one sandbox, and which.").WithData(callerView{}),
		Server: true, ForAll: true, Serve: CallerAPI.describe,
	}}
}

type callerView struct {
	Kind     string `json:"kind"`
	Team     string `json:"team,omitempty"`
	Sandbox  string `json:"sandbox,omitempty"`
	Version  string `json:"version"`
	Replicas int    `json:"replicas,omitempty"`
}

func (api CallerAPI) describe(c *httpapi.Call) error {
	caller := c.Caller()
	reply := callerView{Kind: "team", Team: caller.Team(), Version: api.Version, Replicas: api.Replicas}
	if id, confined := caller.SandboxID(); confined {
		reply.Kind, reply.Sandbox, reply.Replicas = "sandbox", api.Fleet.PublicID(id), 0
	} else if caller.IsOperator() {
		reply.Kind = "operator"
	}
	return c.Data(reply)
}
