package httpapi

import (
	"bytes"
	"io"
	"log/slog"
	"net/http"

	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/mask"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// Route is a route that the host serves itself, and that no plugin may claim.
// T is the subsystem that serves it. A list of routes can be made without a T,
// which is how "sandhost check" knows the paths without building a server.
type Route[T any] struct {
	// Route gives the method and path. With a Summary the route appears in
	// /openapi.json, and with an Input the request is checked as a plugin's is.
	manifest.Route
	// Public admits anyone, so it is only for what gives out no data: health, the static
	// files of a page that then asks for a token, and an upload that checks a ticket itself.
	Public bool
	// Server marks a route about the whole server. It has no sandbox, and is for
	// the operator only. ForTeams also admits teams, and the route must then keep to what
	// the caller sees. Shared admits teams, and the token of the sandbox named by {id},
	// or on a route without {id} the token of any sandbox.
	// ForAll admits whoever has been authenticated, and is for what a caller may know of itself.
	Server, ForTeams, Shared, ForAll bool
	// Passive neither wakes a sandbox nor keeps it awake.
	Passive bool
	// WhileStopped has a passive route served for a stopped or paused sandbox too, with a nil [Call.Sandbox].
	WhileStopped bool
	// Upload lets the body be as large, and take as long, as an upload's.
	Upload bool
	// Serve answers, or returns the error to answer with.
	Serve func(T, *Call) error
}

// BoundRoute is a [Route] that has been given its subsystem, by [Bind].
type BoundRoute = Route[bound]

type bound struct{}

// Mount makes the routes of a part into routes of the whole that has that part. It copies them.
func Mount[Whole, Part any](routes []*Route[Part], part func(Whole) Part) []*Route[Whole] {
	mounted := make([]*Route[Whole], len(routes))
	for i, r := range routes {
		mounted[i] = &Route[Whole]{
			Route: r.Route, Public: r.Public, Server: r.Server, ForTeams: r.ForTeams, Shared: r.Shared, ForAll: r.ForAll, Passive: r.Passive, WhileStopped: r.WhileStopped, Upload: r.Upload,
			Serve: func(whole Whole, c *Call) error { return r.Serve(part(whole), c) },
		}
	}
	return mounted
}

// Bind gives routes the subsystem that serves them.
func Bind[T any](routes []*Route[T], subsystem T) []*BoundRoute {
	return Mount(routes, func(bound) T { return subsystem })
}

// Get describes a GET route without input.
func Get(path, summary string) manifest.Route {
	return manifest.Route{Method: "GET", Path: path, Summary: summary}
}

// Call is a request to a [Route].
type Call struct {
	// W and R are for a route that does its own reading and writing. R has the
	// path's values, the [principal.Principal] in its context, and a bounded body.
	W http.ResponseWriter
	R *http.Request
	// Sandbox is nil, and SandboxID empty, for a route that is Public or Server.
	Sandbox   *sandbox.Sandbox
	SandboxID string
	// BaseURL is the server's address as the client knows it, without a sandbox's prefix.
	BaseURL string
	// SandboxPrefix is that of the request's path, as the client wrote it, or "".
	SandboxPrefix string
	// Input is the checked input, where the route has a schema.
	Input []byte
	// Body reads the whole body of a route without a schema, within the usual limits.
	Body func() ([]byte, error)
	// Route is the route that has matched, and HostRoutes all of the host's own. Their schemas are compiled.
	Route      *BoundRoute
	HostRoutes []*BoundRoute

	out *client
	// masks hides strings in the JSON of a route that works in a sandbox.
	masks *mask.Set
}

// Caller returns who has asked.
func (c *Call) Caller() principal.Principal { return principal.FromContext(c.R.Context()) }

// Audit records an operation on sandboxes, snapshots or images, unless log is nil. Made
// has the keys and values that name its result, and is left out after an error.
func (c *Call) Audit(log *slog.Logger, team, operation, target string, err error, made ...any) {
	if log == nil {
		return
	} else if err != nil {
		made = []any{"error", err.Error()}
	}
	log.Info("manage", append([]any{"operation", operation, "target", target, c.Caller().InTeam(team).Attr()}, made...)...)
}

// Data answers with data in the usual envelope.
func (c *Call) Data(data any) error { return c.JSON(success(data)) }

// JSON answers with body as it is.
func (c *Call) JSON(body any) error {
	if c.masks == nil {
		c.out.json(http.StatusOK, body)
		return nil
	}
	var text bytes.Buffer
	if err := encode(&text, body); err != nil {
		return err
	}
	c.out.Reply(http.StatusOK, nil, func(w io.Writer) error {
		_, err := w.Write(c.masks.JSON(text.Bytes()))
		return err
	})
	return nil
}

// Describe returns the routes as a set of plugins reserves them.
func Describe[T any](routes []*Route[T]) []*manifest.Route {
	described := make([]*manifest.Route, len(routes))
	for i, r := range routes {
		described[i] = &r.Route
	}
	return described
}

// statusWriter notes the status with which a route has answered by itself.
type statusWriter struct {
	http.ResponseWriter
	out *client
}

func (w statusWriter) WriteHeader(status int) {
	w.out.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w statusWriter) Write(p []byte) (int, error) {
	if w.out.status == 0 {
		w.out.status = http.StatusOK
	}
	return w.ResponseWriter.Write(p)
}

func (w statusWriter) Flush() { _ = http.NewResponseController(w.ResponseWriter).Flush() }

func (w statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
