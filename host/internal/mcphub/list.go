package mcphub

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"reflect"
	"regexp"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandhost/sandhost/host/internal/manifest"
)

// maxName is the longest tool name that the common function-calling APIs take.
const maxName = 64

// tool is a tool and what runs it. Every failure is a result with IsError,
// since that is what a client shows to its model.
type tool struct {
	*mcp.Tool
	call func(ctx context.Context, arguments json.RawMessage) *mcp.CallToolResult
}

func (t tool) renamed(name string) tool {
	described := *t.Tool
	described.Name = name
	return tool{&described, t.call}
}

var unfitForName = regexp.MustCompile(`[^A-Za-z0-9_-]`)

// prefixed names a configured server's tool under /mcp. A name that has to be
// altered ends in a hash of the original, which keeps it distinct.
func prefixed(server, name string) string {
	full := server + manifest.ToolSeparator + name
	fit := unfitForName.ReplaceAllString(full, "_")
	if fit == full && len(fit) <= maxName {
		return fit
	}
	sum := sha256.Sum256([]byte(full))
	suffix := fmt.Sprintf("-%x", sum[:4])
	return fit[:min(len(fit), maxName-len(suffix))] + suffix
}

// toolList is an MCP server whose tools can be replaced as a whole.
type toolList struct {
	server *mcp.Server
	log    *slog.Logger

	mu    sync.Mutex
	tools map[string]tool
}

func newToolList(version string, log *slog.Logger) *toolList {
	return &toolList{log: log, server: mcp.NewServer(&mcp.Implementation{Name: "sandhost", Version: version}, &mcp.ServerOptions{
		Capabilities: &mcp.ServerCapabilities{Tools: &mcp.ToolCapabilities{ListChanged: true}},
	})}
}

func (l *toolList) find(name string) (tool, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	t, ok := l.tools[name]
	return t, ok
}

func (l *toolList) has(name string) bool {
	_, ok := l.find(name)
	return ok
}

// replace puts tools in force. Clients are told only if the list differs.
func (l *toolList) replace(tools []tool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	before := l.tools
	l.tools = make(map[string]tool, len(tools))
	for _, t := range tools {
		if reflect.DeepEqual(t.Tool, before[t.Name].Tool) || l.add(t.Tool) {
			l.tools[t.Name] = t
		}
	}
	for name := range before {
		if _, stays := l.tools[name]; !stays {
			l.server.RemoveTools(name)
		}
	}
}

func (l *toolList) add(t *mcp.Tool) (added bool) {
	// The SDK panics at a schema that it rejects, and any program may have written this one.
	defer func() {
		if reason := recover(); reason != nil {
			l.log.Warn("an MCP tool is left out", "tool", t.Name, "error", fmt.Sprint(reason))
		}
	}()
	l.server.AddTool(t, l.handle)
	return true
}

func (l *toolList) handle(ctx context.Context, request *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
	t, ok := l.find(request.Params.Name)
	if !ok {
		return failure("the tool %q has just been removed", request.Params.Name), nil
	}
	return t.call(withProgress(ctx, request), request.Params.Arguments), nil
}

func (l *toolList) serveStdio(ctx context.Context, in io.ReadCloser, out io.WriteCloser, maxRequest int) error {
	session, err := l.server.Connect(ctx, &mcp.IOTransport{Reader: in, Writer: out, MaxLineLength: maxRequest}, nil)
	if err != nil {
		return err
	}
	ended := make(chan error, 1)
	go func() { ended <- session.Wait() }()
	select {
	case err := <-ended:
		if err != nil {
			return fmt.Errorf("talking to the MCP client: %w", err)
		}
	case <-ctx.Done():
		// Closing the session would wait for the calls that the caller is about to end.
	}
	return nil
}
