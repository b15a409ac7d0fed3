package harness

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// A walk visits every route and MCP tool that a running server says it has, so that a new one cannot be missed.

// Route is an entry of GET /v1/routes.
type Route struct {
	Method, Path string
	// Plugin is "" for a route of the server's own.
	Plugin string
	Site   *Site
	// Access is the least caller that it admits: "public", "sandbox", "team" or "operator".
	Access    string
	InSandbox bool `json:"in_sandbox"`
	WebSocket bool
	// Body is set for one that is not JSON. Query lists the fields that a route with a body takes from the query.
	Body  string
	Query []string
	// Runs and Stdin say what it runs, as in its manifest.
	Runs          []string
	Stdin         bool
	SandboxField  string `json:"sandbox_field"`
	SnapshotField string `json:"snapshot_field"`
	Input         J
}

// Site says how a request chooses a route that is not found by its path alone.
type Site struct {
	Name, Host, Query string
	Headers           map[string]string
	SandboxHeader     string `json:"sandbox_header"`
}

// String names the route, as "POST /v1/bash/exec" or "GET envd:/files".
func (r Route) String() string {
	if r.Site != nil {
		return r.Method + " " + r.Site.Name + ":" + r.Path
	}
	return r.Method + " " + r.Path
}

// Tool is an MCP tool. POST /v1/mcp/SERVER/tools/NAME calls it, as does /mcp.
type Tool struct {
	Server string `json:"-"`
	Name   string
	Input  J `json:"inputSchema"`
}

func (r Reply) decode(into any) {
	r.t.Helper()
	if err := json.Unmarshal(r.OK().Body, &struct{ Data any }{into}); err != nil {
		r.t.Fatal(err)
	}
}

// Routes returns every route that the server has now: its own, its plugins' and those of their sites.
func (s *Server) Routes(t testing.TB) []Route {
	t.Helper()
	var data struct{ Routes []Route }
	s.Get(t, "/v1/routes").decode(&data)
	return data.Routes
}

// Tools returns the tools of every MCP server of the default sandbox, the hidden ones included.
func (s *Server) Tools(t testing.TB) (tools []Tool) {
	t.Helper()
	var servers []string
	s.Get(t, "/v1/mcp/servers?include_hidden=true").decode(&servers)
	for _, server := range servers {
		var data struct{ Tools []Tool }
		s.Get(t, "/v1/mcp/"+server+"/tools").decode(&data)
		for _, tool := range data.Tools {
			tool.Server = server
			tools = append(tools, tool)
		}
	}
	return tools
}

// Example returns an object with the fields that a schema requires, and then those of fields.
func Example(schema, fields J) J {
	object := J{}
	properties, _ := schema["properties"].(J)
	required, _ := schema["required"].([]any)
	for _, name := range required {
		property, _ := properties[name.(string)].(J)
		object[name.(string)] = exampleOf(property)
	}
	maps.Copy(object, fields)
	return object
}

func exampleOf(schema J) any {
	if choices, ok := schema["enum"].([]any); ok {
		return choices[0]
	}
	kind := schema["type"]
	if kinds, ok := kind.([]any); ok {
		kind = kinds[0]
	}
	switch kind {
	case "integer", "number":
		least, _ := schema["minimum"].(float64)
		return max(least, 1)
	case "boolean":
		return false
	case "array":
		items, _ := schema["items"].(J)
		return []any{exampleOf(items)}
	case "object":
		return Example(schema, nil)
	}
	return "true"
}

var pathField = regexp.MustCompile(`\{(\w+)\}`)

// PathFields returns the names of the fields in the route's path.
func (r Route) PathFields() (names []string) {
	for _, m := range pathField.FindAllStringSubmatch(r.Path, -1) {
		names = append(names, m[1])
	}
	return names
}

// Visit sends a route a request with [Example] input and fields, each in the place where the route takes it. Sandbox
// is the id or name of the one to work in, or "" for the caller's default. A WebSocket is only opened.
func (s *Server) Visit(t testing.TB, r Route, sandbox string, fields J, headers ...string) Reply {
	t.Helper()
	input, query := Example(r.Input, fields), url.Values{}
	text := func(name string) string {
		value, given := input[name]
		delete(input, name)
		if plain, ok := value.(string); ok || !given {
			return cmp.Or(plain, "1")
		}
		encoded, _ := json.Marshal(value) // it came from JSON
		return string(bytes.Trim(encoded, `[]"`))
	}
	path := pathField.ReplaceAllStringFunc(r.Path, func(field string) string { return url.PathEscape(text(strings.Trim(field, "{}"))) })
	hasBody := !slices.Contains([]string{"GET", "HEAD", "DELETE"}, r.Method)
	for name := range input {
		if !hasBody || r.Body != "" || slices.Contains(r.Query, name) {
			query.Set(name, text(name))
		}
	}
	switch site := r.Site; {
	case site == nil && sandbox != "":
		path = "/sandboxes/" + url.PathEscape(sandbox) + path
	case site != nil:
		for name, value := range site.Headers {
			headers = append(headers, name, value)
		}
		if site.SandboxHeader != "" {
			headers = append(headers, site.SandboxHeader, cmp.Or(sandbox, "default"))
		}
		if site.Query != "" && !query.Has(site.Query) {
			query.Set(site.Query, "1")
		}
	}
	if len(query) > 0 {
		path += "?" + query.Encode()
	}
	if r.WebSocket {
		return s.openWebSocket(t, path, headers)
	} else if hasBody && r.Body == "" {
		return s.Do(t, r.Method, path, input, headers...)
	}
	return s.Do(t, r.Method, path, nil, headers...)
}

// openWebSocket returns the refusal of a WebSocket, or the status 101 once it has closed that again.
func (s *Server) openWebSocket(t testing.TB, path string, headers []string) Reply {
	t.Helper()
	headers = append(headers, "Connection", "Upgrade", "Upgrade", "websocket", "Sec-WebSocket-Version", "13", "Sec-WebSocket-Key", "c2l4dGVlbiBieXRlcy4uLg==")
	reply := Reply{t: t, what: "GET " + path}
	response, err := client.Do(s.Request(t, "GET", path, nil, headers...))
	if err != nil {
		reply.fail("%v", err)
		return reply
	}
	defer response.Body.Close()
	if reply.Status, reply.Header = response.StatusCode, response.Header; reply.Status != 101 {
		var body bytes.Buffer
		_, _ = body.ReadFrom(response.Body) // the caller checks what it holds
		reply.Body = body.Bytes()
		_ = json.Unmarshal(reply.Body, &reply.json) // likewise
	}
	return reply
}

// As returns the server as a client with another token sees it. Only the original stops the server.
func (s *Server) As(token string) *Server {
	return &Server{URL: s.URL, Dir: s.Dir, DataDir: s.DataDir, PID: s.PID, Isolation: s.Isolation, Home: s.Home, token: token}
}
