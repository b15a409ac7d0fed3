package mcphub

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

// maxMessage bounds a plugin's reply, and a message from another server.
const maxMessage = 32 << 20

// A reply is held whole and parsed, so only maxLarge of over largeReply are at once.
const (
	largeReply = 256 << 10
	maxLarge   = 2
)

func describe(t *manifest.Tool) *mcp.Tool {
	return &mcp.Tool{Name: t.Name, Description: t.Description, InputSchema: t.Schema()}
}

// ownTools returns the host's tools and those of the plugins in force, by name.
func (h *Hub) ownTools() []tool {
	set := h.Broker.Current()
	defer set.Release()
	var tools []tool
	for _, t := range h.hostTools {
		tools = append(tools, h.filtered(t, t.Name, nil))
	}
	for _, p := range set.Plugins() {
		if !h.Broker.Choice(h.Sandbox).HasPlugin(p.Name) {
			continue
		}
		for _, declared := range p.Manifest.Tools {
			tools = append(tools, tool{describe(declared), func(ctx context.Context, arguments json.RawMessage) *mcp.CallToolResult {
				return h.callPlugin(ctx, declared.Name, arguments)
			}})
		}
	}
	slices.SortFunc(tools, func(a, b tool) int { return strings.Compare(a.Name, b.Name) })
	return tools
}

func (h *Hub) callPlugin(ctx context.Context, name string, arguments json.RawMessage) *mcp.CallToolResult {
	pending, err := h.startCall(ctx, name, arguments)
	if err != nil {
		return failure("%v", err)
	}
	r := reply{large: h.large}
	defer r.release()
	if err := cmp.Or(pending.Finish(ctx, &r), r.err); err != nil {
		return failure("%v", err)
	}
	if wantsWhole(pending.Input()) {
		return whole.resultOf(r.status, r.contentType, r.body.Bytes())
	}
	return resultOf(r.status, r.contentType, r.body.Bytes())
}

func (h *Hub) startCall(ctx context.Context, name string, arguments json.RawMessage) (*broker.Pending, error) {
	set := h.Broker.Current()
	defer set.Release()
	return set.Start(ctx, broker.Request{Sandbox: h.Sandbox, Target: broker.Tool(name), Input: broker.Input{JSON: arguments}})
}

// checkArguments is for the host's own tools. The broker checks those of plugins.
func checkArguments(t *manifest.Tool, arguments json.RawMessage) ([]byte, error) {
	input, err := t.Route().BuildInput(arguments, nil, nil)
	if err != nil {
		return nil, fmt.Errorf("bad arguments for %s: %w", t.Name, err)
	}
	return input, nil
}

// reply is the [broker.Client] of a tool call.
type reply struct {
	status      int
	contentType string
	body        bytes.Buffer
	err         error
	large       chan struct{}
	hasToken    bool
}

func (r *reply) release() {
	if r.hasToken {
		<-r.large
	}
}

var errWholeRepliesOnly = abi.Errorf(abi.CodeUnsupported, "a tool's handler must give a whole reply, not a stream")

func (r *reply) Reply(status int, headers map[string]string, render func(io.Writer) error) {
	for name, value := range headers {
		if strings.EqualFold(name, "Content-Type") {
			r.contentType = value
		}
	}
	r.status, r.err = status, render(r)
}

func (r *reply) Write(p []byte) (int, error) {
	if r.body.Len()+len(p) > maxMessage {
		return 0, fmt.Errorf("the tool ran, but its reply is larger than %d MiB; have it print less, or write to a file", maxMessage>>20)
	}
	if !r.hasToken && r.body.Len()+len(p) > largeReply {
		r.large <- struct{}{}
		r.hasToken = true
	}
	return r.body.Write(p)
}

func (*reply) Stream(int, map[string]string) (broker.Sink, error) { return nil, errWholeRepliesOnly }
func (*reply) WebSocket() (broker.Socket, error)                  { return nil, errWholeRepliesOnly }
