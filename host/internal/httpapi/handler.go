// Package httpapi is the server's HTTP face. It owns credentials, the limits on
// requests and their bodies, and the form of errors.
//
// A request passes a chain of small handlers in one direction. [New] lists them.
// Each either answers, or notes what it has learned in the request's [exchange]
// and calls the next. The last one serves a route of the host's, or starts a plugin's handler.
package httpapi

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"time"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/host/internal/route"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/share"
	"github.com/sandhost/sandhost/host/internal/tracing"
)

// Options describes the API's handler.
type Options struct {
	Plugins   Plugins
	Sandboxes Sandboxes
	Guard     *Guard
	Log       *slog.Logger
	Tracing   *tracing.Exporter
	// Masks, unless it is nil, returns the strings to hide in a sandbox's output.
	Masks func(*sandbox.Sandbox) *mask.Set
	// Routes are the host's own. Each set of plugins must reserve them; see [Describe].
	Routes []*BoundRoute
	// MaxBody bounds a body that is read whole, and MaxUpload a body that is streamed.
	MaxBody, MaxUpload config.Size
	BodyTime           time.Duration
	// Requests counts the requests in flight, Memory the bytes of their bodies and
	// messages, and Spool the bytes of uploads that wait on disk.
	Requests, Memory, Spool *share.Pool
	// SpoolDir is where those uploads wait.
	SpoolDir string
}

// chain has a method for each step of a request.
type chain struct {
	Options
	// own finds a route of the host's by its description in a set of plugins.
	own map[*manifest.Route]*BoundRoute
}

// New returns the API's handler.
func New(opts Options) (http.Handler, error) {
	c := &chain{Options: opts, own: map[*manifest.Route]*BoundRoute{}}
	for _, r := range opts.Routes {
		if err := r.CompileInput(); err != nil {
			return nil, fmt.Errorf("route %s %s: %w", r.Method, r.Path, err)
		}
		c.own[&r.Route] = r
	}
	local := c.authorize(c.watchLink(c.limit(c.wake(step(c.dispatch)))))
	// offered serves a create when the cluster picks this replica. It skips authentication and forwarding.
	offered := c.respond(c.route(local))
	// The route comes first, since it says whether a credential is needed and which headers may carry one.
	return c.respond(c.route(c.serveOpen(c.authenticate(c.chooseTeam(c.forward(local, offered)))))), nil
}

// exchange is one request on its way along the chain, and its reply.
type exchange struct {
	client
	// err is why a step has refused the request.
	err error

	// These are set by route. Named is the sandbox that the path's prefix or the site names, if any, and path is the rest.
	named, path string
	set         PluginSet // nil once it is released
	match       route.Match[broker.Endpoint]
	own         *BoundRoute  // nil unless the route is the host's
	site        *broker.Site // nil unless the route is looked up in one
	// missing says that the refusal is the site's missing_status.
	missing bool

	// target is the id or name of the sandbox that authorize has allowed, and
	// sandbox is what wake has found by it. A route about the whole server has neither.
	target  string
	sandbox *sandbox.Sandbox
}

type exchangeKey struct{}

// step is one link of the chain. The error that it returns becomes the reply.
type step func(*exchange) error

func (s step) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	x := r.Context().Value(exchangeKey{}).(*exchange)
	x.w, x.r = w, r
	if err := s(x); err != nil {
		x.err = err
	}
}

// pass hands the request to the next step.
func (x *exchange) pass(next http.Handler) error {
	next.ServeHTTP(x.w, x.r)
	return x.err
}

// respond begins the exchange and logs its end. It sends a refusal only after
// every step has given back what it held, since a slow client can draw that out.
func (c *chain) respond(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began := time.Now()
		// Unless a route of the host's says otherwise, no reply is a page: what a
		// sandbox prints must never run with this origin.
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'")
		x := &exchange{}
		x.span = c.Tracing.Begin(r)
		defer x.endSpan()
		x.span.WriteHeader(w.Header())
		x.span.WriteHeader(r.Header) // for a replica to which the request is forwarded
		x.w, x.r = w, r.WithContext(context.WithValue(r.Context(), exchangeKey{}, x))
		if err := x.pass(next); err != nil {
			x.refuse(err)
		}
		level := slog.LevelDebug
		if x.status >= 500 && !x.isPublic() && !x.missing { // anyone may probe, so a probe's failure is no news
			level = slog.LevelWarn
		}
		if c.Log.Enabled(r.Context(), level) {
			// The query is left out, as it is where a credential would be.
			c.Log.Log(r.Context(), level, "request", "method", r.Method, "path", r.URL.Path, "status", x.status, "took", time.Since(began), "error", x.failure, x.span.Attr())
		}
	})
}
