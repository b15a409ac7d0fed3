package mcphub

import (
	"maps"
	"sync"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// Hubs holds the hub of each running sandbox that has needed one.
type Hubs struct {
	opts Options

	mu      sync.Mutex
	servers map[string]config.MCPServer
	open    map[*sandbox.Sandbox]*Hub
}

// NewHubs returns an empty table. Servers are the [mcp.NAME] entries that each hub starts.
func NewHubs(opts Options, servers map[string]config.MCPServer) *Hubs {
	return &Hubs{opts: opts, servers: servers, open: map[*sandbox.Sandbox]*Hub{}}
}

// Of returns a sandbox's hub. The first call starts the configured servers in the sandbox.
func (h *Hubs) Of(sb *sandbox.Sandbox) (*Hub, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if hub := h.open[sb]; hub != nil {
		return hub, nil
	} else if sb.Stopped.Load() {
		return nil, sandbox.ErrStopped
	}
	hub, err := newHub(h.opts, sb)
	if err != nil {
		return nil, err
	}
	h.open[sb] = hub
	hub.Configure(h.serversLocked(sb))
	return hub, nil
}

// Configure must follow each change of the plugins in force. It returns the entries that it has replaced.
func (h *Hubs) Configure(servers map[string]config.MCPServer) (before map[string]config.MCPServer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before, h.servers = h.servers, servers
	for sb, hub := range h.open {
		hub.Configure(h.serversLocked(sb))
	}
	return before
}

// serversLocked returns the entries that a sandbox's team has been given. h.mu must be held.
func (h *Hubs) serversLocked(sb *sandbox.Sandbox) map[string]config.MCPServer {
	given := maps.Clone(h.servers)
	maps.DeleteFunc(given, func(_ string, s config.MCPServer) bool { return !s.Teams.Has(sb.Team) })
	return given
}

// End closes the hub of a sandbox that has stopped.
func (h *Hubs) End(sb *sandbox.Sandbox) {
	h.mu.Lock()
	hub := h.open[sb]
	delete(h.open, sb)
	h.mu.Unlock()
	if hub != nil {
		hub.Close()
	}
}
