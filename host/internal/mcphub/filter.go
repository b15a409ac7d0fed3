package mcphub

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

// filtered puts the sandbox's filters and masks around a tool that is no plugin's, and so does not use the broker's door.
func (h *Hub) filtered(t tool, name string, runs manifest.Runs) tool {
	return tool{t.Tool, func(ctx context.Context, arguments json.RawMessage) *mcp.CallToolResult {
		if len(bytes.TrimSpace(arguments)) == 0 {
			arguments = json.RawMessage("{}")
		}
		passage, err := h.Broker.Screen(ctx, h.Sandbox, abi.FilterRequest{Via: abi.ViaTool, Name: name, Input: arguments}, runs)
		if err != nil {
			return failure("%v", err)
		}
		began := time.Now()
		result, status := h.masked(t.call(ctx, passage.Input(arguments))), http.StatusOK
		if result.IsError {
			status = http.StatusInternalServerError
		}
		notes, err := passage.After(ctx, status, time.Since(began), func(w io.Writer) error { return json.NewEncoder(w).Encode(result) })
		if err != nil {
			return failure("%v", err)
		}
		result = h.masked(result) // a verdict may have added a mask
		for _, note := range notes {
			result.Content = append(result.Content, text(note))
		}
		return result
	}}
}

func (h *Hub) masked(result *mcp.CallToolResult) *mcp.CallToolResult {
	masks := h.Broker.Masks(h.Sandbox)
	if masks == nil {
		return result
	}
	encoded, err := json.Marshal(result)
	if err == nil {
		hidden := masks.JSON(encoded)
		if bytes.Equal(hidden, encoded) {
			return result
		}
		result = &mcp.CallToolResult{}
		err = json.Unmarshal(hidden, result)
	}
	if err != nil {
		return failure("the tool ran, but its result cannot be masked: %v", err)
	}
	return result
}
