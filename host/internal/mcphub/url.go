package mcphub

import (
	"context"
	"encoding/json"
	"strconv"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/ports"
	"github.com/sandhost/sandhost/host/internal/tomlfile"
)

// urlTool returns the tool that gives the URL of a port or a service.
func urlTool(link func(ctx context.Context, name string) (ports.Link, error)) (tool, error) {
	described := &manifest.Tool{
		Name: manifest.ToolURL, Description: "Get a URL at which the user can open an HTTP port or a service of the sandbox. Whoever has the URL can use it.",
		Input: tomlfile.Table{"properties": map[string]any{
			"port":    map[string]any{"type": "integer", "minimum": 1, "maximum": 65535, "description": "A port in the sandbox."},
			"service": map[string]any{"type": "string", "description": `In place of a port: a service, such as "jupyter". It is started if need be.`},
		}},
	}
	return tool{describe(described), func(ctx context.Context, arguments json.RawMessage) *mcp.CallToolResult {
		var in struct {
			Port    int    `json:"port"`
			Service string `json:"service"`
		}
		input, err := checkArguments(described, arguments)
		if err == nil {
			err = json.Unmarshal(input, &in)
		}
		switch {
		case err != nil:
			return failure("%v", err)
		case (in.Port == 0) == (in.Service == ""):
			return failure("give either port or service")
		case in.Port != 0:
			in.Service = strconv.Itoa(in.Port)
		}
		found, err := link(ctx, in.Service)
		if err != nil {
			return failure("%v", err)
		}
		return &mcp.CallToolResult{Content: []mcp.Content{text(found.URL)}, StructuredContent: found}
	}}, described.CompileInput()
}
