package host

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/mcphub"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// hubs holds the MCP hub of each running sandbox that has needed one.
type hubs struct {
	mu      sync.Mutex
	servers map[string]config.MCPServer
	open    map[*sandbox.Sandbox]*mcphub.Hub
}

// hubOf returns a sandbox's hub. The first call starts the configured servers in it.
func (s *Server) hubOf(sb *sandbox.Sandbox) (*mcphub.Hub, error) {
	s.hubs.mu.Lock()
	defer s.hubs.mu.Unlock()
	if hub := s.hubs.open[sb]; hub != nil {
		return hub, nil
	} else if sb.Stopped.Load() {
		return nil, sandbox.ErrStopped
	}
	hub, err := mcphub.New(mcphub.Options{
		Broker: s.broker, Sandbox: sb, Info: httpapi.SandboxSource(s.broker, sb, s.opts.Version),
		Link: s.linkIn(sb), Log: s.opts.Log, Version: s.opts.Version, MaxRequest: int(s.opts.Config.Limits.RequestBody),
	})
	if err == nil {
		s.hubs.open[sb] = hub
		hub.Configure(s.hubs.servers)
	}
	return hub, err
}

func (s *Server) defaultHub() (*mcphub.Hub, error) {
	sb, err := s.defaultSandbox()
	if err != nil {
		return nil, err
	}
	return s.hubOf(sb)
}

// configure must follow each change of the plugins in force. It returns the servers that there were.
func (h *hubs) configure(servers map[string]config.MCPServer) (before map[string]config.MCPServer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	before, h.servers = h.servers, servers
	for _, hub := range h.open {
		hub.Configure(servers)
	}
	return before
}

func (h *hubs) end(sb *sandbox.Sandbox) {
	h.mu.Lock()
	hub := h.open[sb]
	delete(h.open, sb)
	if h.mu.Unlock(); hub != nil {
		hub.Close()
	}
}

// ServeMCP is [Server.Serve] with an MCP client on in and out as well. The end
// of that client's input also closes the server.
func (s *Server) ServeMCP(ctx context.Context, in io.ReadCloser, out io.WriteCloser) error {
	ctx, stop := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() {
		defer stop()
		served <- s.Serve(ctx)
	}()
	hub, err := s.defaultHub()
	if err == nil {
		err = hub.ServeStdio(ctx, in, out)
	}
	stop()
	return errors.Join(err, <-served)
}

// RelayOptions says which running server [RelayMCP] reaches.
type RelayOptions struct {
	URL, Token string
	Log        *slog.Logger
	Version    string
}

// RelayMCP serves the tools of a running server to an MCP client on in and out,
// until that client's input or ctx ends.
func RelayMCP(ctx context.Context, opts RelayOptions, in io.ReadCloser, out io.WriteCloser) error {
	return mcphub.Relay{URL: opts.URL, Token: opts.Token, Log: withoutToken(opts.Log, opts.Token), Version: opts.Version}.Serve(ctx, in, out)
}
