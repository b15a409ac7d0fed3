package host

import (
	"context"
	"errors"
	"io"
	"log/slog"

	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/mcphub"
)

func (s *Server) newHub() (*mcphub.Hub, error) {
	return mcphub.New(mcphub.Options{
		Broker: s.broker, Sandbox: s.sandbox, Info: httpapi.SandboxSource(s.broker, s.sandbox, userName(), s.opts.Version),
		Log: s.opts.Log, Version: s.opts.Version, MaxRequest: int(s.opts.Config.Limits.RequestBody),
	})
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
	err := s.mcp.ServeStdio(ctx, in, out)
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
