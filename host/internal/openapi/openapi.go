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
	Schemas         map[string]schema         `json:"schemas"`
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
	Schema schema `json:"schema"`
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

// Routes returns GET /openapi.json and GET /v1/routes.
func Routes() []*httpapi.Route[API] {
	return []*httpapi.Route[API]{
		{Route: httpapi.Get("/openapi.json", "Describe the routes in force."), Serve: API.serve},
		{Route: httpapi.Get("/v1/routes", "List every route in force, also those of plugins' sites, with who may call it."), Server: true, Serve: API.listRoutes},
	}
}

func (api API) serve(c *httpapi.Call) error {
	set := api.Broker.Current()
	defer set.Release()
	doc := document{
		OpenAPI: "3.1.0", Info: info{Title: "Sandhost", Version: api.Version, Description: about}, Paths: map[string]map[string]*operation{},
		Tags: []tag{{Name: ownTag, Description: "What the server answers itself."}},
		Components: components{Schemas: map[string]schema{"Envelope": envelope()}, SecuritySchemes: map[string]securityScheme{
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
		if op := doc.add(ownTag, &r.Route); r.Public {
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
		for _, r := range m.Routes {
			if r.Site == "" { // a document has one host, and one route for each path
				doc.add(name, r)
			}
		}
	}
	return c.JSON(doc)
}

func envelope() schema {
	text := func(description string) schema { return schema{"type": "string", "description": description} }
	return schema{"type": "object", "required": []string{"success", "message"}, "properties": schema{
		"success": schema{"type": "boolean", "description": "Whether the request was handled; not whether a command succeeded."},
		"message": text("What happened, or what is wrong."),
		"data":    schema{"description": "The result."},
		"hint":    schema{"type": []string{"string", "null"}, "description": "Advice for the caller."},
		"detail": schema{"type": "array", "description": "The fields at fault in a 422.", "items": schema{"type": "object", "properties": schema{
			"loc": schema{"type": "array", "items": text("A step on the way to the field.")}, "msg": text("What is wrong."), "type": text("The kind of fault."),
		}}},
	}}
}

func (d *document) add(group string, r *manifest.Route) *operation {
	wrapped := map[string]media{"application/json": {schema{"$ref": "#/components/schemas/Envelope"}}}
	method := strings.ToLower(r.Method)
	op := &operation{
		ID:      method + strings.NewReplacer("/", "_", "{", "by_", "}", "", ".", "_", "-", "_").Replace(r.Path),
		Summary: r.Summary, Tags: []string{group},
		Responses: map[string]content{
			"200":     {Description: "The reply, which unless the summary says otherwise is an Envelope."},
			"default": {Description: "An error whose message names the cause.", Content: wrapped},
		},
	}
	if r.WebSocket {
		delete(op.Responses, "200")
		op.Responses["101"] = content{Description: "The connection is now a WebSocket."}
	}
	op.Parameters, op.Body = inputOf(r)
	if d.Paths[r.Path] == nil {
		d.Paths[r.Path] = map[string]*operation{}
	}
	d.Paths[r.Path][method] = op
	return op
}
