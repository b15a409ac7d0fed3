package host

import (
	"context"
	"errors"
	"io"
	"log/slog"

	"github.com/sandhost/sandhost/host/internal/mcphub"
)

func (s *Server) defaultHub() (*mcphub.Hub, error) {
	sb, err := s.defaultSandbox()
	if err != nil {
		return nil, err
	}
	return s.hubs.Of(sb)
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
	select {
	case <-s.prepared:
	case <-ctx.Done():
		stop()
		return <-served
	}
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
