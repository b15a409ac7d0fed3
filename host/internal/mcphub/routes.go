package mcphub

import (
	"bytes"
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/tomlfile"
)

// Routes returns /mcp and the routes under /v1/mcp, each served by the hub of its request's sandbox.
func Routes() []*httpapi.Route[*Hubs] {
	with := func(serve func(*Hub, *httpapi.Call) error) func(*Hubs, *httpapi.Call) error {
		return func(hubs *Hubs, c *httpapi.Call) error {
			h, err := hubs.Of(c.Sandbox)
			if err != nil {
				return err
			}
			return serve(h, c)
		}
	}
	input := func(name, kind, description string) tomlfile.Table {
		return tomlfile.Table{"properties": map[string]any{name: map[string]any{"type": kind, "description": description}}}
	}
	// This route has no Input, with which the arguments would lose their nulls and gain the path's fields.
	call := &httpapi.Route[*Hubs]{Serve: with((*Hub).callTool), Route: manifest.Route{
		Method: "POST", Path: "/v1/mcp/{server_name}/tools/{tool_name}", Data: callResult{},
		Summary: "Call a tool with the body as its arguments. A tool that fails gives a result with isError.",
	}}
	routes := []*httpapi.Route[*Hubs]{
		{Serve: with((*Hub).listServers), Route: manifest.Route{
			Method: "GET", Path: "/v1/mcp/servers", Summary: `List the MCP servers: "sandbox", which has the plugins' tools, and those in sandbox.toml.`,
			Input: input("include_hidden", "boolean", "List the hidden ones too."), Data: []string{},
		}},
		{Serve: with((*Hub).listTools), Route: manifest.Route{
			Method: "GET", Path: "/v1/mcp/{server_name}/tools", Summary: "List an MCP server's tools, with the schemas of their arguments.",
			Input: input("server_name", "string", "A name that /v1/mcp/servers lists."), Data: toolsReply{},
		}},
		call,
	}
	for _, method := range []string{"POST", "GET", "DELETE"} {
		routes = append(routes, &httpapi.Route[*Hubs]{
			Route: manifest.Route{Method: method, Path: "/mcp"}, Serve: with(func(h *Hub, c *httpapi.Call) error { return h.web.serve(c) }),
		})
	}
	return routes
}

func (h *Hub) serverNames(hiddenToo bool) []string {
	names, entries := []string{config.OwnMCPServer}, h.Servers()
	for _, name := range slices.Sorted(maps.Keys(entries)) {
		if hiddenToo || !entries[name].Hidden {
			names = append(names, name)
		}
	}
	return names
}

func (h *Hub) listServers(c *httpapi.Call) error {
	var in struct {
		IncludeHidden bool `json:"include_hidden"`
	}
	if err := json.Unmarshal(c.Input, &in); err != nil {
		return err
	}
	return c.Data(h.serverNames(in.IncludeHidden))
}

// toolsAt returns the tools of the server with that name, once it has started.
func (h *Hub) toolsAt(ctx context.Context, name string) ([]tool, error) {
	if name == config.OwnMCPServer {
		return h.ownTools(), nil
	}
	h.mu.Lock()
	s := h.servers[name]
	h.mu.Unlock()
	if s == nil {
		return nil, abi.Errorf(abi.CodeNotFound, "there is no MCP server %.64q; the servers are %s", name, strings.Join(h.serverNames(false), ", "))
	}
	if _, err := s.await(ctx); err != nil {
		return nil, abi.Errorf(abi.CodeUnavailable, "%v", err)
	}
	return h.toolsOf(s), nil
}

type toolsReply struct {
	Tools []*mcp.Tool `json:"tools"`
}

func (h *Hub) listTools(c *httpapi.Call) error {
	tools, err := h.toolsAt(c.R.Context(), c.R.PathValue("server_name"))
	if err != nil {
		return err
	}
	described := make([]*mcp.Tool, len(tools))
	for i, t := range tools {
		described[i] = t.Tool
	}
	return c.Data(toolsReply{described})
}

// callResult is a tool's result as AIO's clients read it: isError is never left out.
type callResult struct {
	Meta       mcp.Meta      `json:"_meta,omitempty"`
	Content    []mcp.Content `json:"content"`
	Structured any           `json:"structuredContent"`
	IsError    bool          `json:"isError"`
}

func (h *Hub) callTool(c *httpapi.Call) error {
	arguments, err := c.Body()
	if err != nil {
		return err
	}
	if _, err := c.Route.BuildInput(arguments, nil, nil); err != nil { // only to refuse what is no JSON object
		return err
	}
	server, name := c.R.PathValue("server_name"), c.R.PathValue("tool_name")
	tools, err := h.toolsAt(c.R.Context(), server)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(tools, func(t tool) bool { return t.Name == name })
	if i < 0 {
		return abi.Errorf(abi.CodeNotFound, "the MCP server %q has no tool %.64q; GET /v1/mcp/%s/tools lists those that it has", server, name, server)
	}
	result := tools[i].call(c.R.Context(), bytes.TrimPrefix(arguments, []byte("\ufeff")))
	return c.Data(callResult{
		Meta: result.Meta, Content: append([]mcp.Content{}, result.Content...), Structured: result.StructuredContent, IsError: result.IsError,
	})
}
