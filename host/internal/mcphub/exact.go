package mcphub

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// The SDK's client decodes every number of a standard method's result as a
// float64, which rounds large integers. A custom method may have its own result
// type, so tools are listed and called by custom names. Each [link] takes the
// prefix off again as it sends the request.
const (
	exactPrefix = "exact:"
	exactList   = exactPrefix + "tools/list"
	exactCall   = exactPrefix + "tools/call"
)

// rawResult is a result as the server wrote it.
type rawResult struct {
	mcp.ResultBase
	text []byte
}

func (r *rawResult) UnmarshalJSON(text []byte) error {
	r.text = bytes.Clone(text)
	return nil
}

func (r *rawResult) decode(v any) error {
	dec := json.NewDecoder(bytes.NewReader(r.text))
	dec.UseNumber()
	return dec.Decode(v)
}

func addExactMethods(client *mcp.Client) error {
	return errors.Join(
		mcp.AddSendingCustomMethod[*mcp.ListToolsParams, *rawResult](client, exactList),
		mcp.AddSendingCustomMethod[*mcp.CallToolParams, *rawResult](client, exactCall),
	)
}

// withStandardMethod returns a message as it must be sent.
func withStandardMethod(message jsonrpc.Message) jsonrpc.Message {
	if request, ok := message.(*jsonrpc.Request); ok && strings.HasPrefix(request.Method, exactPrefix) {
		return &jsonrpc.Request{ID: request.ID, Method: strings.TrimPrefix(request.Method, exactPrefix), Params: request.Params}
	}
	return message
}

// standardMethods applies [withStandardMethod] to the bodies of HTTP requests.
type standardMethods struct{ next http.RoundTripper }

func (s standardMethods) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.Method != http.MethodPost {
		return s.next.RoundTrip(r)
	}
	body, err := io.ReadAll(r.Body)
	if err = errors.Join(err, r.Body.Close()); err != nil {
		return nil, err
	}
	message, err := jsonrpc.DecodeMessage(body)
	if err == nil {
		body, err = jsonrpc.EncodeMessage(withStandardMethod(message))
	}
	if err != nil {
		return nil, err
	}
	r = r.Clone(r.Context())
	r.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	return s.next.RoundTrip(r)
}

// listTools returns a server's tools, or somewhat more than limit of them.
func listTools(ctx context.Context, session *mcp.ClientSession, limit int) (tools []*mcp.Tool, _ error) {
	for cursor := ""; len(tools) <= limit; {
		raw, err := mcp.CallCustomMethod[*mcp.ListToolsParams, *rawResult](ctx, session, exactList, &mcp.ListToolsParams{Cursor: cursor})
		if err != nil {
			return nil, err
		}
		var page struct {
			Tools      []*mcp.Tool `json:"tools"`
			NextCursor string      `json:"nextCursor"`
		}
		if err := raw.decode(&page); err != nil {
			return nil, err
		}
		for _, t := range page.Tools {
			if t != nil {
				tools = append(tools, t)
			}
		}
		if cursor = page.NextCursor; cursor == "" {
			break
		}
	}
	return tools, nil
}

// rawContent is an item of a result's content that is passed on as it was written.
type rawContent struct {
	mcp.Content
	text json.RawMessage
}

func (c rawContent) MarshalJSON() ([]byte, error) { return c.text, nil }

// callTool leaves out of the result the fields that belong to the session's protocol version.
func callTool(ctx context.Context, session *mcp.ClientSession, params *mcp.CallToolParams) (*mcp.CallToolResult, error) {
	raw, err := mcp.CallCustomMethod[*mcp.CallToolParams, *rawResult](ctx, session, exactCall, params)
	if err != nil {
		return nil, err
	}
	var checked mcp.CallToolResult
	var exact struct {
		Meta       mcp.Meta          `json:"_meta"`
		Content    []json.RawMessage `json:"content"`
		Structured *json.RawMessage  `json:"structuredContent"`
	}
	if err := errors.Join(raw.decode(&checked), raw.decode(&exact)); err != nil {
		return nil, fmt.Errorf("reading its answer: %w", err)
	}
	result := &mcp.CallToolResult{Meta: exact.Meta, Content: checked.Content, IsError: checked.IsError}
	for i := range min(len(checked.Content), len(exact.Content)) {
		result.Content[i] = rawContent{checked.Content[i], exact.Content[i]}
	}
	if exact.Structured != nil {
		result.StructuredContent = *exact.Structured
	}
	return result, nil
}
