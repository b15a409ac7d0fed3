// Package console serves the operator's pages, and the routes behind their
// view of sandboxes, sessions, processes and plugins. It knows no executor.
package console

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/overview"
)

type console struct {
	broker.Inspector
	version string
}

// API is what the routes are served from.
type API struct {
	Broker *broker.Broker
	Fleet  *fleet.Fleet
	Others overview.Others
	// Pages serves the static files, and may be nil.
	Pages   http.Handler
	Version string
}

// of returns the console of the request's sandbox.
func (api API) of(c *httpapi.Call) console {
	return console{broker.Inspector{Broker: api.Broker, Sandbox: c.Sandbox}, api.Version}
}

// Routes returns the console's routes.
func Routes() []*httpapi.Route[API] {
	get := func(path, summary string, data any, serve func(console, *httpapi.Call) error) *httpapi.Route[API] {
		return &httpapi.Route[API]{Route: httpapi.Get(path, summary).WithData(data), Passive: true, Serve: func(api API, c *httpapi.Call) error { return serve(api.of(c), c) }}
	}
	page := func(path string) *httpapi.Route[API] {
		return &httpapi.Route[API]{Route: manifest.Route{Method: "GET", Path: path}, Public: true, Serve: func(api API, c *httpapi.Call) error {
			if api.Pages == nil {
				return abi.Errorf(abi.CodeNotFound, "this server was built without its pages")
			}
			// A sandbox's pages are the same files, and find their sandbox in their address.
			prefix := ""
			if rest, ok := strings.CutPrefix(c.R.URL.Path, httpapi.SandboxPrefix); ok {
				name, _, slash := strings.Cut(rest, "/")
				if prefix = httpapi.SandboxPrefix + name; !slash {
					// As the pages' links are relative, a base URL needs its last slash.
					c.W.Header().Set("Location", "./"+url.PathEscape(name)+"/")
					c.W.WriteHeader(http.StatusFound)
					return nil
				}
			}
			http.StripPrefix(prefix, api.Pages).ServeHTTP(c.W, c.R)
			return nil
		}}
	}
	return append(timelineRoutes(), []*httpapi.Route[API]{
		fleetRoute(),
		page("/"), page("/terminal"), page("/assets/{name}"), markdownRoute(),
		get("/v1/console/server", "Describe the server, and each plugin's version, grants, latency and crashes.", serverView{}, console.server),
		get("/v1/console/activity", "List the sessions and processes of every plugin, busy ones first.", activityList{}, console.activity),
		handleRoute("GET", "/v1/console/activity/{id}", "Describe one entry of the activity list, with its processes.", entryDetail{}, console.detail),
		handleRoute("GET", "/v1/console/output/{id}", "Return the end of the output of a session, process or activity, as plain text.", outputTails{}, console.output),
		handleRoute("POST", "/v1/console/processes/{id}/kill", "Stop a process and all that it started.", manifest.NoData{}, console.kill),
		handleRoute("DELETE", "/v1/console/sessions/{id}", "Close a session of any plugin, and kill its processes.", manifest.NoData{}, console.close),
		handleRoute("POST", "/v1/console/activity/{id}/interrupt", "Interrupt a cell or a shell's command, and spare its kernel or shell.", manifest.NoData{}, console.interrupt),
		killJobRoute(),
	}...)
}

// decode reads a call's input, which its route's schema has checked.
func decode(c *httpapi.Call, into any) error {
	if err := json.Unmarshal(c.Input, into); err != nil {
		return httpapi.Failure(http.StatusUnprocessableEntity, "%v", err)
	}
	return nil
}

// handleRoute makes a route that acts on the handle in its path.
func handleRoute(method, path, summary string, data any, serve func(console, *httpapi.Call, abi.Handle) error) *httpapi.Route[API] {
	input := map[string]any{"required": []any{"id"}, "additionalProperties": false, "properties": map[string]any{
		"id": map[string]any{"type": "string", "format": "id", "description": "An id from /v1/console/activity."},
	}}
	return &httpapi.Route[API]{Route: manifest.Route{Method: method, Path: path, Summary: summary, Input: input, Data: data}, Passive: true, Serve: func(api API, c *httpapi.Call) error {
		var in struct {
			ID abi.Handle `json:"id"`
		}
		if err := decode(c, &in); err != nil {
			return err
		}
		return serve(api.of(c), c, in.ID)
	}}
}

func (con console) kill(c *httpapi.Call, id abi.Handle) error {
	if err := con.Kill(id, c.Caller()); err != nil {
		return err
	}
	return c.Data(nil)
}

func (con console) interrupt(c *httpapi.Call, id abi.Handle) error {
	if err := con.Interrupt(id, c.Caller()); err != nil {
		return err
	}
	return c.Data(nil)
}

func killJobRoute() *httpapi.Route[API] {
	const summary = "Stop one job that a process has started, and spare the process."
	route := handleRoute("POST", "/v1/console/processes/{id}/jobs/{job}/kill", summary, manifest.NoData{}, func(con console, c *httpapi.Call, id abi.Handle) error {
		var in struct{ Job int }
		if err := decode(c, &in); err != nil {
			return err
		} else if err := con.KillJob(id, in.Job, c.Caller()); err != nil {
			return err
		}
		return c.Data(nil)
	})
	route.Input["required"] = []any{"id", "job"}
	route.Input["properties"].(map[string]any)["job"] = map[string]any{"type": "integer", "description": "The id of one of its jobs."}
	return route
}

func (con console) close(c *httpapi.Call, id abi.Handle) error {
	if err := con.Close(id, c.Caller()); err != nil {
		return err
	}
	return c.Data(nil)
}
