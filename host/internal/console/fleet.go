package console

import (
	"net/http"
	"strings"

	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/overview"
)

const defaultPage, maxPage = 50, 200

func fleetRoute() *httpapi.Route[API] {
	text := func(description string) map[string]any {
		return map[string]any{"type": "string", "maxLength": 500, "description": description}
	}
	input := map[string]any{"additionalProperties": false, "properties": map[string]any{
		"q":      text("Words that must all be in its id, name, team, template, image, status, labels (as key=value) or running commands, in any case."),
		"id":     text("Only the sandbox with this id."),
		"cursor": text("The next, previous or last of an earlier reply."),
		"status": map[string]any{
			"type": "string", "enum": []any{"", "running", "paused", "stopped", overview.Busy},
			"description": `"busy" gives those in which something runs, the longest-running first.`,
		},
		"limit": map[string]any{"type": "integer", "minimum": 1, "maximum": maxPage, "default": defaultPage, "description": "Sandboxes on a page."},
	}}
	summary := "List a page of the sandboxes that the caller sees, newest first, with what each uses and runs. It wakes none."
	return &httpapi.Route[API]{
		Route:  manifest.Route{Method: "GET", Path: "/v1/console/fleet", Summary: summary, Input: input, Data: overview.Page{}},
		Server: true, Shared: true, Serve: API.fleet,
	}
}

func (api API) fleet(c *httpapi.Call) error {
	var in struct {
		Q, ID, Cursor, Status string
		Limit                 int
	}
	if err := decode(c, &in); err != nil {
		return err
	}
	cursor, err := overview.ParseCursor(in.Cursor)
	if err != nil {
		return httpapi.Failure(http.StatusUnprocessableEntity, "cursor: %v", err)
	}
	query := overview.Query{
		Caller: c.Caller(), Words: strings.Fields(strings.ToLower(in.Q)), Status: in.Status, ID: api.Fleet.PublicID(in.ID), Cursor: cursor, Limit: in.Limit,
	}
	page := overview.Local{Fleet: api.Fleet, Broker: api.Broker}.Page(c.R.Context(), query, api.Others)
	for i, row := range page.Sandboxes {
		page.Sandboxes[i].BaseURL = c.BaseURL + httpapi.SandboxPrefix + row.ID
	}
	if row := page.Default; row != nil {
		row.BaseURL = c.BaseURL + httpapi.SandboxPrefix + row.ID
	}
	return c.Data(page)
}
