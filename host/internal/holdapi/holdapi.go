// Package holdapi serves the routes by which an operator decides on the requests that filters hold.
package holdapi

import (
	"context"
	"encoding/json"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/principal"
)

// API is what the routes are served from.
type API struct {
	Broker *broker.Broker
	// Unguarded says that a command in a sandbox can call the API as the operator.
	Unguarded bool
	// Others returns the holds of the other replicas, and the replicas that did not answer.
	Others func(context.Context) ([]broker.Hold, []fleet.Unreachable)
}

// Routes returns the routes under /v1/holds. They are about the whole server, and so for operators only.
func Routes() []*httpapi.Route[API] {
	id := map[string]any{"type": "string", "description": "An id that /v1/holds lists."}
	reason := map[string]any{"type": "string", "maxLength": 1024, "description": "What the request's client is told."}
	decision := func(verb, summary string, input map[string]any) manifest.Route {
		return manifest.Route{Method: "POST", Path: "/v1/holds/{id}/" + verb, Summary: summary, SandboxField: "id", Input: manifest.Only(input), Data: broker.Hold{}}
	}
	return []*httpapi.Route[API]{
		{Server: true, Serve: API.list, Route: manifest.Route{
			Method: "GET", Path: "/v1/holds", Summary: "List the requests that filters hold for an operator's approval, oldest first.", Input: manifest.Only(nil), Data: holdList{},
		}},
		{Server: true, Serve: API.approve, Route: decision("approve", "Let a held request go on.", map[string]any{"id": id})},
		{Server: true, Serve: API.reject, Route: decision("reject", "Refuse a held request.", map[string]any{"id": id, "reason": reason})},
	}
}

type holdList struct {
	Holds       []broker.Hold       `json:"holds"`
	Unreachable []fleet.Unreachable `json:"unreachable,omitempty"`
}

func (api API) list(c *httpapi.Call) error {
	others, missed := api.Others(c.R.Context())
	holds := append(api.Broker.Holds(), others...)
	slices.SortStableFunc(holds, func(a, b broker.Hold) int { return a.HeldAt.Compare(b.HeldAt) })
	return c.Data(holdList{holds, missed})
}

func (api API) approve(c *httpapi.Call) error {
	if api.Unguarded {
		return abi.Errorf(abi.CodeDenied, "this server has no token and does not confine its sandbox, whose commands could therefore approve themselves; set auth.token or AUTH_TOKEN")
	}
	hold, err := api.Broker.Approve(c.R.PathValue("id"), principal.FromContext(c.R.Context()))
	if err != nil {
		return err
	}
	return c.Data(hold)
}

func (api API) reject(c *httpapi.Call) error {
	var in struct{ Reason string }
	if err := json.Unmarshal(c.Input, &in); err != nil {
		return err
	}
	hold, err := api.Broker.Reject(c.R.PathValue("id"), in.Reason, principal.FromContext(c.R.Context()))
	if err != nil {
		return err
	}
	return c.Data(hold)
}
