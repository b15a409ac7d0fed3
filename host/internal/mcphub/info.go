package mcphub

import (
	"context"
	"encoding/json"
	"errors"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/sandboxinfo"
	"github.com/sandhost/sandhost/host/internal/tomlfile"
)

// hostTools returns the tools that describe the sandbox, as /v1/sandbox does.
func hostTools(info func() sandboxinfo.Source) ([]tool, error) {
	getContext := &manifest.Tool{
		Name: manifest.ToolContext, Description: "Describe the sandbox: its system, folders, interpreters and command-line tools.",
		Input: tomlfile.Table{"properties": map[string]any{}},
	}
	getPackages := &manifest.Tool{
		Name: manifest.ToolPackages, Description: "List the installed Python or Node.js packages, with their versions.",
		Input: tomlfile.Table{"properties": map[string]any{"language": map[string]any{
			"type": "string", "enum": []any{"python", "nodejs"}, "description": "Whose packages to list. Without it, both.",
		}}},
	}
	tools := []tool{
		{describe(getContext), func(ctx context.Context, _ json.RawMessage) *mcp.CallToolResult {
			described := info().Context(ctx)
			return &mcp.CallToolResult{Content: []mcp.Content{text(described.Data)}, StructuredContent: described}
		}},
		{describe(getPackages), func(ctx context.Context, arguments json.RawMessage) *mcp.CallToolResult {
			var in struct {
				Language string `json:"language"`
			}
			input, err := checkArguments(getPackages, arguments)
			if err == nil {
				err = json.Unmarshal(input, &in)
			}
			if err != nil {
				return failure("%v", err)
			}
			return packages(ctx, info(), in.Language)
		}},
	}
	for _, t := range tools {
		t.Annotations = &mcp.ToolAnnotations{ReadOnlyHint: true}
	}
	return tools, errors.Join(getContext.CompileInput(), getPackages.CompileInput())
}

// packages fails only if it can list none of the languages asked for.
func packages(ctx context.Context, source sandboxinfo.Source, language string) *mcp.CallToolResult {
	var sections []string
	listed := false
	add := func(section string, err error) {
		if listed = listed || err == nil; err != nil {
			section = err.Error() + "\n"
		}
		sections = append(sections, section)
	}
	if language != "nodejs" {
		add(source.PythonPackages(ctx))
	}
	if language != "python" {
		add(source.NodePackages(ctx))
	}
	return &mcp.CallToolResult{Content: []mcp.Content{text(strings.Join(sections, "\n"))}, IsError: !listed}
}
