// Package fleetapi serves the routes that manage sandboxes and snapshots.
package fleetapi

import (
	"cmp"
	"context"
	_ "embed" // for the routes
	"io"
	"log/slog"
	"net/http"
	"time"

	"github.com/BurntSushi/toml"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/snapshot"
)

//go:embed routes.toml
var routesText string

// stallTime is how long a download waits for a client that takes nothing.
const stallTime = time.Minute

// call is a request, with the sandbox or snapshot that its path names.
type call struct {
	*httpapi.Call
	fleet *fleet.Fleet
	ctx   context.Context
	// id is what the caller's text in the path has been resolved to.
	id string
}

// API is what the routes are served from.
type API struct {
	Fleet *fleet.Fleet
	// Audit, unless it is nil, records the requests that change something.
	Audit *slog.Logger
}

// Routes returns the routes.
func Routes() []*httpapi.Route[API] {
	var file struct {
		Fields map[string]any
		Routes []manifest.Route
	}
	if _, err := toml.Decode(routesText, &file); err != nil {
		panic(err) // the file is part of the program
	}
	// Each has a value of the type that it returns, for /openapi.json.
	handlers := map[string]struct {
		serve func(call) (any, error)
		data  any
	}{
		"create":          {create, fleet.Info{}},
		"list":            {list, sandboxList{}},
		"get":             {get, fleet.Info{}},
		"update":          {update, fleet.Info{}},
		"delete":          {remove, manifest.NoData{}},
		"extend":          {extend, fleet.Info{}},
		"stop":            {stop, fleet.Info{}},
		"pause":           {pause, fleet.Info{}},
		"fork":            {fork, fleet.Info{}},
		"rollback":        {rollback, fleet.Info{}},
		"snapshot":        {takeSnapshot, snapshot.Info{}},
		"changes":         {changes, snapshot.Changes{}},
		"import":          {importArchive, snapshot.Info{}},
		"list_teams":      {listTeams, teamList{}},
		"list_templates":  {listTemplates, templateList{}},
		"list_snapshots":  {listSnapshots, snapshotList{}},
		"get_snapshot":    {getSnapshot, snapshot.Info{}},
		"delete_snapshot": {deleteSnapshot, manifest.NoData{}},
	}
	downloads := map[string]func(call) error{
		"export":          func(c call) error { return download(c, c.fleet.Export) },
		"export_snapshot": func(c call) error { return download(c, c.fleet.Snapshots().Export) },
	}
	routes := make([]*httpapi.Route[API], len(file.Routes))
	for i, described := range file.Routes {
		properties := described.Input["properties"].(map[string]any)
		for name, schema := range properties {
			if shared, ok := schema.(string); ok {
				properties[name] = file.Fields[shared]
			}
		}
		described.Input["additionalProperties"] = false
		name := described.Handler
		if described.Handler, described.Data = "", handlers[name].data; downloads[name] != nil {
			described = described.WithMedia("application/gzip")
		}
		routes[i] = &httpapi.Route[API]{Route: described, Server: true, ForTeams: true, Shared: name == "get", Upload: name == "import", Serve: func(api API, c *httpapi.Call) error {
			in := call{Call: c, fleet: api.Fleet, ctx: c.R.Context()}
			team, err := in.resolve()
			var data any
			switch {
			case err != nil:
			case downloads[name] != nil:
				err = downloads[name](in)
			default:
				if data, err = handlers[name].serve(in); err == nil {
					err = c.Data(data)
				}
			}
			if described.Method != http.MethodGet || downloads[name] != nil {
				team, made := describeResult(team, data)
				c.Audit(api.Audit, team, name, c.R.PathValue("id"), err, made...)
			}
			return httpapi.ExplainUpload(err)
		}}
	}
	return routes
}

// resolve sets c.id to the id of the sandbox or snapshot in the path, so that no handler can reach
// one that the caller does not see. It returns the team that owns it.
func (c *call) resolve() (team string, err error) {
	switch name := c.R.PathValue("id"); {
	case name == "":
	case c.Route.SandboxField != "":
		c.id, err = c.fleet.Resolve(c.Caller(), name)
		team = c.fleet.TeamOf(c.id)
	default:
		var found snapshot.Info
		found, err = c.fleet.ResolveSnapshot(c.Caller(), name)
		c.id, team = found.ID, found.Team
	}
	return team, err
}

// describeResult returns, for the audit log, the team and the id of what a handler has returned.
func describeResult(targetsTeam string, data any) (team string, fields []any) {
	switch made := data.(type) {
	case fleet.Info:
		return cmp.Or(made.Team, targetsTeam), []any{"sandbox", made.ID}
	case snapshot.Info:
		return cmp.Or(made.Team, targetsTeam), []any{"snapshot", made.ID}
	}
	return targetsTeam, nil
}

// described gives a sandbox the address at which this client reaches it.
func (c call) described(info fleet.Info, err error) (any, error) {
	info.BaseURL = c.BaseURL + httpapi.SandboxPrefix + c.fleet.PublicID(info.ID)
	c.W.Header().Set("Cache-Control", "no-store") // it may hold a token
	return info, err
}

func create(c call) (any, error) {
	r, err := decodeRequest(c.Input)
	if err != nil {
		return nil, err
	}
	owner, err := httpapi.ActFor(c.Caller(), r.Team, c.fleet.KnowsTeam)
	if err != nil {
		return nil, err
	}
	r.Team = owner.Team()
	return c.described(c.fleet.Create(c.ctx, r))
}

func fork(c call) (any, error) {
	r, err := decodeRequest(c.Input)
	if err != nil {
		return nil, err
	}
	return c.described(c.fleet.Fork(c.ctx, c.id, r))
}

func rollback(c call) (any, error) {
	var in struct {
		Snapshot string `json:"snapshot"`
		Memory   *bool  `json:"memory"`
	}
	if err := decode(c.Input, &in); err != nil {
		return nil, err
	}
	return c.described(c.fleet.Rollback(c.id, in.Snapshot, in.Memory))
}

type sandboxList struct {
	Sandboxes   []fleet.Info        `json:"sandboxes"`
	Unreachable []fleet.Unreachable `json:"unreachable,omitempty"`
}

func list(c call) (any, error) {
	infos, missed := c.fleet.ListAll(c.ctx, c.Caller())
	for i := range infos {
		infos[i].BaseURL = c.BaseURL + httpapi.SandboxPrefix + infos[i].ID
	}
	return sandboxList{infos, missed}, nil
}

type templateList struct {
	Templates []fleet.TemplateInfo `json:"templates"`
}

func listTemplates(c call) (any, error) {
	return templateList{c.fleet.Templates(c.Caller().Team())}, nil
}

type teamList struct {
	Teams []fleet.TeamInfo `json:"teams"`
}

func listTeams(c call) (any, error) {
	return teamList{c.fleet.AllTeams(c.ctx, c.Caller())}, nil
}

func get(c call) (any, error)    { return c.described(c.fleet.Get(c.id)) }
func stop(c call) (any, error)   { return c.described(c.fleet.Stop(c.id)) }
func pause(c call) (any, error)  { return c.described(c.fleet.Pause(c.R.Context(), c.id)) }
func remove(c call) (any, error) { return nil, c.fleet.Delete(c.id) }

func update(c call) (any, error) {
	var change fleet.Change
	if err := decode(c.Input, &change); err != nil {
		return nil, err
	}
	return c.described(c.fleet.Update(c.id, change))
}

func extend(c call) (any, error) {
	var in struct {
		Lifetime config.Duration `json:"lifetime"`
	}
	if err := decode(c.Input, &in); err != nil {
		return nil, err
	}
	return c.described(c.fleet.Update(c.id, fleet.Change{Extend: in.Lifetime}))
}

func takeSnapshot(c call) (any, error) {
	var r snapshot.Request
	if err := decode(c.Input, &r); err != nil {
		return nil, err
	}
	return c.fleet.Snapshot(c.ctx, c.id, r)
}

func importArchive(c call) (any, error) {
	var in struct {
		Name  string `json:"name"`
		Image string `json:"image"`
	}
	if err := decode(c.Input, &in); err != nil {
		return nil, err
	}
	return c.fleet.Import(c.ctx, c.Caller().Team(), c.R.Body, snapshot.Request{Name: in.Name}, in.Image)
}

func changes(c call) (any, error) {
	var in struct {
		Since string `json:"since"`
		Limit int    `json:"limit"`
	}
	if err := decode(c.Input, &in); err != nil {
		return nil, err
	}
	return c.fleet.Changes(c.ctx, c.id, in.Since, in.Limit)
}

type snapshotList struct {
	Snapshots   []snapshot.Info     `json:"snapshots"`
	Unreachable []fleet.Unreachable `json:"unreachable,omitempty"`
}

func listSnapshots(c call) (any, error) {
	infos, missed := c.fleet.ListAllSnapshots(c.ctx, c.Caller())
	return snapshotList{infos, missed}, nil
}

func getSnapshot(c call) (any, error)    { return c.fleet.Snapshots().Get("", c.id) }
func deleteSnapshot(c call) (any, error) { return nil, c.fleet.Snapshots().Delete(c.id) }

func download(c call, export func(context.Context, string, func(string) io.Writer) error) error {
	out := &archiveWriter{w: c.W}
	err := export(c.ctx, c.id, func(id string) io.Writer {
		out.name = id + ".tar.gz"
		return out
	})
	if err != nil && out.begun {
		panic(http.ErrAbortHandler) // a body without its end is how a client knows
	}
	return err
}

// archiveWriter begins the reply with the first bytes, so that an early failure can still be told.
type archiveWriter struct {
	w     http.ResponseWriter
	name  string
	begun bool
}

func (a *archiveWriter) Write(p []byte) (int, error) {
	if !a.begun {
		a.begun = true
		a.w.Header().Set("Content-Type", "application/gzip")
		a.w.Header().Set("Content-Disposition", `attachment; filename="`+a.name+`"`)
	}
	_ = http.NewResponseController(a.w).SetWriteDeadline(time.Now().Add(stallTime)) // the write reports a closed connection
	return a.w.Write(p)
}
