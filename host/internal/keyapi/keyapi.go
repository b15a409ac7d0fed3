// Package keyapi serves the routes by which the operator manages the teams' keys.
package keyapi

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"

	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/keys"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

// API is what the routes are served from.
type API struct {
	Guard *httpapi.Guard
	// Audit, unless it is nil, records each key that is made or revoked.
	Audit *slog.Logger
}

// input has the fields of all the routes.
type input struct{ ID, Team, Name string }

// Routes returns the routes.
func Routes() []*httpapi.Route[API] {
	type object = map[string]any
	text := func(description string) object {
		return object{"type": "string", "minLength": 1, "description": description}
	}
	name := text("What the key is for.")
	name["minLength"], name["maxLength"], name["pattern"] = 0, 64, `^[A-Za-z0-9 ._@:/+-]*$`
	route := func(method, path, summary string, properties object, required []any, data any, serve func(API, *httpapi.Call, input) (any, error)) *httpapi.Route[API] {
		schema := object{"properties": properties, "required": required, "additionalProperties": false}
		return &httpapi.Route[API]{
			Route: manifest.Route{Method: method, Path: path, Summary: summary, Input: schema, Data: data}, Server: true,
			Serve: func(api API, c *httpapi.Call) error {
				var in input
				if err := json.Unmarshal(c.Input, &in); err != nil {
					return err
				}
				data, err := serve(api, c, in)
				if err != nil {
					return err
				}
				c.W.Header().Set("Cache-Control", "no-store")
				return c.Data(data)
			},
		}
	}
	return []*httpapi.Route[API]{
		route("POST", "/v1/keys", "Make a key for a team. Only this reply has the key.", object{"team": text("A [teams.NAME] of sandbox.toml."), "name": name}, []any{"team"}, newKey{}, API.create),
		route("GET", "/v1/keys", "List the keys.", object{"team": text("List only this team's.")}, []any{}, keyList{}, API.list),
		route("DELETE", "/v1/keys/{id}", "Revoke a key, and end its open requests.", object{"id": text("The key's id.")}, []any{"id"}, keys.Info{}, API.revoke),
	}
}

type newKey struct {
	keys.Info
	Key string `json:"key"`
}

func (api API) create(c *httpapi.Call, in input) (any, error) {
	if !api.Guard.HasTeam(in.Team) {
		return nil, manifest.BadValue(fmt.Sprintf("there is no team %.80q; a team is a [teams.NAME] table of sandbox.toml", in.Team), "team")
	}
	key, info, err := api.Guard.Keys.Create(c.R.Context(), in.Team, in.Name)
	if c.Audit(api.Audit, in.Team, "create_key", info.ID, err); err != nil {
		return nil, err
	}
	return newKey{info, key}, nil
}

type keyList struct {
	Keys []keys.Info `json:"keys"`
}

func (api API) list(_ *httpapi.Call, in input) (any, error) {
	list, err := api.Guard.Keys.List()
	return keyList{slices.DeleteFunc(list, func(k keys.Info) bool { return in.Team != "" && k.Team != in.Team })}, err
}

func (api API) revoke(c *httpapi.Call, in input) (any, error) {
	info, err := api.Guard.Keys.Revoke(c.R.Context(), in.ID)
	if c.Audit(api.Audit, info.Team, "revoke_key", in.ID, err); err != nil {
		return nil, err
	}
	api.Guard.CutOffRevoked()
	return info, nil
}
