// Package openapi describes the routes in force as an OpenAPI 3.1 document.
package openapi

import (
	"maps"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

// schema is a JSON Schema, whose keys are its author's.
type schema = map[string]any

type document struct {
	OpenAPI    string                           `json:"openapi"`
	Info       info                             `json:"info"`
	Tags       []tag                            `json:"tags"`
	Paths      map[string]map[string]*operation `json:"paths"`
	Components components                       `json:"components"`
	Security   []map[string][]string            `json:"security,omitempty"`
}

type info struct {
	Title       string `json:"title"`
	Version     string `json:"version"`
	Description string `json:"description"`
}

type tag struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
}

type components struct {
	Schemas         map[string]any            `json:"schemas"`
	SecuritySchemes map[string]securityScheme `json:"securitySchemes"`
}

type securityScheme struct {
	Type        string `json:"type"`
	Scheme      string `json:"scheme,omitempty"`
	In          string `json:"in,omitempty"`
	Name        string `json:"name,omitempty"`
	Description string `json:"description"`
}

type operation struct {
	ID         string                 `json:"operationId"`
	Summary    string                 `json:"summary,omitempty"`
	Tags       []string               `json:"tags"`
	Parameters []parameter            `json:"parameters,omitempty"`
	Body       *content               `json:"requestBody,omitempty"`
	Responses  map[string]content     `json:"responses"`
	Security   *[]map[string][]string `json:"security,omitempty"`
}

type parameter struct {
	Name     string `json:"name"`
	In       string `json:"in"`
	Required bool   `json:"required,omitempty"`
	Schema   schema `json:"schema"`
}

// content is a request's body or a response.
type content struct {
	Description string           `json:"description,omitempty"`
	Required    bool             `json:"required,omitempty"`
	Content     map[string]media `json:"content,omitempty"`
}

type media struct {
	Schema any `json:"schema"`
}

const (
	about = "A self-hosted sandbox server for AI agents. This document is made from the manifests of the plugins in force. " +
		"A body is read as JSON whatever its Content-Type, null means absent, and unknown fields are ignored."
	// ownTag groups the routes that are no plugin's.
	ownTag = "server"
)

// API is what the document is made from.
type API struct {
	Broker     *broker.Broker
	Version    string
	NeedsToken bool
}

// Routes returns the document, also under AIO Sandbox's path for it, its page, and GET /v1/routes.
func Routes() []*httpapi.Route[API] {
	return []*httpapi.Route[API]{
		{Route: httpapi.Get("/openapi.json", "Describe the routes in force.").WithWhole(map[string]any{}), Serve: API.serve},
		{Route: httpapi.Get("/v1/openapi.json", "Give the same as /openapi.json.").WithWhole(map[string]any{}), Serve: API.serve},
		{Route: httpapi.Get("/v1/docs", "Show the routes in force as a page.").WithMedia("text/html"), Serve: API.serveDocs},
		{Route: httpapi.Get("/v1/routes", "List every route in force, also those of plugins' sites, with who may call it.").WithData(routeList{}), Server: true, Serve: API.listRoutes},
	}
}

func (api API) serve(c *httpapi.Call) error { return c.JSON(api.document(c)) }

func (api API) document(c *httpapi.Call) document {
	set := api.Broker.Current()
	defer set.Release()
	doc := document{
		OpenAPI: "3.1.0", Info: info{Title: "Sandhost", Version: api.Version, Description: about}, Paths: map[string]map[string]*operation{},
		Tags: []tag{{Name: ownTag, Description: "What the server answers itself."}},
		Components: components{Schemas: map[string]any{envelopeName: envelope()}, SecuritySchemes: map[string]securityScheme{
			"bearer": {Type: "http", Scheme: "bearer", Description: "The server's token, or an RS256 JWT."},
			"ticket": {Type: "apiKey", In: "query", Name: "ticket", Description: "A ticket from POST /tickets, good for one request."},
		}},
	}
	if api.NeedsToken {
		doc.Security = []map[string][]string{{"bearer": {}}, {"ticket": {}}}
	}
	for _, r := range c.HostRoutes {
		if r.Summary == "" {
			continue
		}
		if op := doc.add(ownTag, &r.Route, reference(envelopeName)); r.Public {
			op.Security = &[]map[string][]string{}
		}
	}
	plugins := set.Plugins()
	maps.DeleteFunc(plugins, func(name string, _ broker.Plugin) bool { return !api.Broker.Choice(c.Sandbox).HasPlugin(name) })
	for _, name := range slices.Sorted(maps.Keys(plugins)) {
		m := plugins[name].Manifest
		if len(m.Routes) > 0 {
			doc.Tags = append(doc.Tags, tag{Name: name, Description: m.Description})
		}
		failure := doc.addSchemas(name, m)
		for _, r := range m.Routes {
			if r.Site == "" { // a document has one host, and one route for each path
				doc.add(name, r, failure)
			}
		}
	}
	return doc
}

func (d *document) add(group string, r *manifest.Route, failure schema) *operation {
	method := strings.ToLower(r.Method)
	op := &operation{
		ID:      method + strings.NewReplacer("/", "_", "{", "by_", "}", "", ".", "_", "-", "_").Replace(r.Path),
		Summary: r.Summary, Tags: []string{group}, Responses: d.responsesOf(group, r, failure),
	}
	op.Parameters, op.Body = inputOf(r)
	if d.Paths[r.Path] == nil {
		d.Paths[r.Path] = map[string]*operation{}
	}
	d.Paths[r.Path][method] = op
	return op
}
