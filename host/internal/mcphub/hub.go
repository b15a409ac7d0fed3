// Package mcphub is the server's MCP face. It gathers the tools of the plugins,
// of the host itself and of the stdio servers that it keeps running in the
// sandbox, and serves them over streamable HTTP, stdio and REST.
package mcphub

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/ports"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/sandboxinfo"
)

// listPatience is how long after a reload or a start the tool list waits for
// servers that are starting. Many clients ask for it only once.
const listPatience = 15 * time.Second

// Options is what the hubs of all sandboxes share.
type Options struct {
	Broker *broker.Broker
	// Info describes a sandbox, for the host's own tools.
	Info func(*sandbox.Sandbox) sandboxinfo.Source
	// Link returns the URL of a port, by its number, or of a service, which it starts.
	Link    func(ctx context.Context, sb *sandbox.Sandbox, name string) (ports.Link, error)
	Log     *slog.Logger
	Version string
	// MaxRequest bounds a message from a client, in bytes.
	MaxRequest int
}

// Hub serves the tools of one sandbox.
type Hub struct {
	Options
	Sandbox *sandbox.Sandbox

	list      *toolList
	hostTools []tool
	web       *endpoint
	closing   context.Context
	close     context.CancelFunc
	running   sync.WaitGroup
	// large has a token for each large reply that is being made into a result.
	large chan struct{}

	mu         sync.Mutex
	servers    map[string]*configured
	configured time.Time
}

// configured is an [mcp.NAME] entry and what runs it.
type configured struct {
	*upstream
	config.MCPServer
	stop context.CancelFunc
}

// newHub returns a hub that lists nothing until [Hub.Configure].
func newHub(opts Options, sb *sandbox.Sandbox) (*Hub, error) {
	h := &Hub{Options: opts, Sandbox: sb, list: newToolList(opts.Version, opts.Log), large: make(chan struct{}, maxLarge)}
	var err error
	if h.hostTools, err = hostTools(func() sandboxinfo.Source { return opts.Info(sb) }); err != nil {
		return nil, err
	}
	getURL, err := urlTool(func(ctx context.Context, name string) (ports.Link, error) { return opts.Link(ctx, sb, name) })
	if err != nil {
		return nil, err
	}
	h.hostTools = append(h.hostTools, getURL)
	h.closing, h.close = context.WithCancel(context.Background())
	h.list.server.AddReceivingMiddleware(h.awaitStarting)
	h.web = newEndpoint(h.closing, h.list.server)
	return h, nil
}

// Servers returns the entries in force.
func (h *Hub) Servers() map[string]config.MCPServer {
	h.mu.Lock()
	defer h.mu.Unlock()
	entries := map[string]config.MCPServer{}
	for name, s := range h.servers {
		entries[name] = s.MCPServer
	}
	return entries
}

// Same reports whether a server keeps running when one entry replaces the other.
func Same(a, b config.MCPServer) bool { return reflect.DeepEqual(a, b) }

// Configure lists the tools of the plugins that are now in force, and starts
// and stops servers to match the entries. It waits for none of them.
func (h *Hub) Configure(entries map[string]config.MCPServer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.closing.Err() != nil {
		return
	}
	before := h.servers
	h.servers, h.configured = map[string]*configured{}, time.Now()
	for name, old := range before {
		if entry, stays := entries[name]; stays && Same(entry, old.MCPServer) {
			h.servers[name] = old
		} else {
			old.stop()
		}
	}
	for name, entry := range entries {
		if h.servers[name] == nil {
			h.servers[name] = h.start(name, entry, before[name])
		}
	}
	h.publish()
}

func (h *Hub) start(name string, entry config.MCPServer, replaced *configured) *configured {
	log := h.Log.With("mcp_server", name)
	timed := entry.WithDefaults()
	u := newUpstream(upstreamOptions{
		name: name, version: h.Version, log: log, startTime: time.Duration(timed.StartTime), callTime: time.Duration(timed.CallTime), clock: &h.Sandbox.Clock,
		dial: func() (link, error) { return h.spawn(entry, log) },
		listed: func() {
			h.mu.Lock()
			defer h.mu.Unlock()
			h.publish()
		},
	})
	ctx, stop := context.WithCancel(h.closing)
	h.running.Go(func() {
		if replaced != nil {
			<-replaced.stopped // it may hold a port or a lock that its successor needs
		}
		u.run(ctx)
	})
	return &configured{upstream: u, MCPServer: entry, stop: stop}
}

// publish brings the list under /mcp up to date. The caller holds h.mu.
func (h *Hub) publish() {
	tools := h.ownTools()
	for _, name := range slices.Sorted(maps.Keys(h.servers)) {
		if s := h.servers[name]; !s.Hidden {
			for _, t := range h.toolsOf(s) {
				tools = append(tools, t.renamed(prefixed(name, t.Name)))
			}
		}
	}
	h.list.replace(tools)
}

// toolsOf returns a configured server's tools, whose calls pass the filters and are recorded in the audit log.
func (h *Hub) toolsOf(s *configured) []tool {
	tools := s.tools()
	for i, t := range tools {
		tools[i] = h.filtered(t, prefixed(s.name, t.Name), manifest.Runs{"*"}) // nothing says which of its arguments are run
	}
	if h.Broker.Audit == nil {
		return tools
	}
	for i, t := range tools {
		tools[i].call = func(ctx context.Context, arguments json.RawMessage) *mcp.CallToolResult {
			caller := principal.FromContext(ctx)
			h.Broker.Audit.Info("request", "mcp_server", s.name, "sandbox", h.Sandbox.ID, caller.Attr(), "tool", t.Name)
			return t.call(ctx, arguments)
		}
	}
	return tools
}

// awaitStarting holds back the requests whose answer may depend on a server
// that has not yet listed its tools.
func (h *Hub) awaitStarting(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		call, isCall := request.(*mcp.CallToolRequest)
		if method == "tools/list" || isCall && call.Params != nil && !h.list.has(call.Params.Name) {
			h.mu.Lock()
			servers := slices.Collect(maps.Values(h.servers))
			patience, cancel := context.WithDeadline(ctx, h.configured.Add(listPatience))
			h.mu.Unlock()
			for _, s := range servers {
				if !s.Hidden {
					_, _ = s.await(patience) // one that fails is left out, and the log says why
				}
			}
			cancel()
		}
		return next(ctx, method, request)
	}
}

// ServeStdio serves one client until its input or ctx ends.
func (h *Hub) ServeStdio(ctx context.Context, in io.ReadCloser, out io.WriteCloser) error {
	return h.list.serveStdio(principal.NewContext(ctx, principal.Operator("stdio")), in, out, h.MaxRequest)
}

// Close ends the open streams, and returns when the servers have stopped.
// Calls in flight still get their answers.
func (h *Hub) Close() {
	h.mu.Lock()
	h.close()
	h.mu.Unlock()
	h.web.sessions.close()
	h.running.Wait()
}
