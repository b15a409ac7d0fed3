package mcphub

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sandhost/sandhost/host/internal/sandbox"
)

const (
	relayStartTime = time.Minute
	// relayCallTime is only a backstop, as the server has the limits that count.
	relayCallTime = 24 * time.Hour
)

// Relay serves the tools of a running server to a client on stdio.
type Relay struct {
	// URL is the server's base URL, with or without /mcp.
	URL, Token string
	Log        *slog.Logger
	Version    string
}

// Serve returns when the client's input or ctx ends. The first connection to
// the server must succeed; one that is lost later is made again.
func (r Relay) Serve(ctx context.Context, in io.ReadCloser, out io.WriteCloser) error {
	address, err := url.Parse(r.URL)
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return errors.New(`the server's address must be a URL such as "http://127.0.0.1:8080"`)
	}
	address.Path = strings.TrimSuffix(strings.TrimRight(address.Path, "/"), "/mcp") + "/mcp"
	client := &http.Client{
		Transport: standardMethods{bearer(r.Token)},
		// The token is for this address alone.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	list := newToolList(r.Version, r.Log)
	var u *upstream
	u = newUpstream(upstreamOptions{
		name: address.Host, version: r.Version, log: r.Log, startTime: relayStartTime, callTime: relayCallTime, clock: new(sandbox.Clock),
		dial: func() (link, error) {
			return remote{&mcp.StreamableClientTransport{Endpoint: address.String(), HTTPClient: client, MaxEventSize: 2 * maxMessage}}, nil
		},
		listed: func() { list.replace(u.tools()) },
	})
	ctx, stop := context.WithCancel(ctx)
	go u.run(ctx)
	defer func() {
		stop()
		<-u.stopped
	}()
	if _, err := u.await(ctx); err != nil && ctx.Err() == nil {
		return err
	}
	return list.serveStdio(ctx, in, out, maxMessage)
}

// remote is a [link] over HTTP, which holds nothing beyond its session.
type remote struct{ mcp.Transport }

func (remote) release() {}

func (remote) explain(err error) error {
	if request, ok := errors.AsType[*url.Error](err); ok {
		return request.Err
	}
	return err
}

// bearer sends a token with each request.
type bearer string

func (token bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	if token != "" {
		r = r.Clone(r.Context())
		r.Header.Set("Authorization", "Bearer "+string(token))
	}
	response, err := http.DefaultTransport.RoundTrip(r)
	if err == nil && (response.StatusCode == http.StatusUnauthorized || response.StatusCode == http.StatusForbidden) {
		_ = response.Body.Close()
		return nil, fmt.Errorf("it answers %s; set AUTH_TOKEN to its token", response.Status)
	}
	return response, err
}
