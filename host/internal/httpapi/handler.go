// Package httpapi is the server's HTTP face. It admits requests, answers the
// few routes that are the host's own, and hands the rest to plugins.
package httpapi

import (
	"bytes"
	"cmp"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/principal"
	"github.com/sandhost/sandhost/host/internal/route"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/share"
)

// Handler implements [http.Handler].
type Handler struct {
	Broker    *broker.Broker
	Sandboxes Sandboxes
	Guard     *Guard
	Log       *slog.Logger
	MaxBody   config.Size
	// MaxUpload takes its place for a body that is streamed.
	MaxUpload config.Size
	BodyTime  time.Duration
	// Requests counts those in flight, Memory the bytes of their bodies and
	// messages, and Spool those of uploads that wait on disk.
	Requests, Memory, Spool *share.Pool
	// Own holds the host's own routes; see [Compile].
	Own map[*manifest.Route]*Route
}

func (h *Handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	began := time.Now()
	// Unless a route of the host's says otherwise, no reply is a page: what a
	// sandbox prints must never run with this origin.
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'")
	out := &client{w: w, r: r}
	if err := h.serve(out); err != nil {
		out.refuse(err)
	}
	level := slog.LevelDebug
	if out.status >= 500 && !out.public {
		level = slog.LevelWarn
	}
	if h.Log.Enabled(r.Context(), level) {
		// The query is left out, as it is where a credential would be.
		h.Log.Log(r.Context(), level, "request", "method", r.Method, "path", r.URL.Path, "status", out.status, "took", time.Since(began), "error", out.failure)
	}
}

func (h *Handler) serve(out *client) error {
	r := out.r
	// The set is held only until a plugin has the request, so that a long
	// stream keeps no old plugin alive.
	set := h.Broker.Current()
	release := sync.OnceFunc(set.Release)
	defer release()
	defer func() { out.upload.close() }()
	named, path := cutSandbox(r.URL.EscapedPath())
	match := set.Routes.Find(r.Method, path)
	out.errorBody = match.Value.ErrorBody
	own := h.Own[match.Value.Route]
	if h.Guard.allowCrossOrigin(out.w, r) {
		out.status = http.StatusNoContent
		return nil
	}
	if own != nil && own.Public {
		out.public = true
		release()
		if r.ContentLength != 0 { // or anyone could hold a connection with a body that never comes
			_ = http.NewResponseController(out.w).SetReadDeadline(time.Now().Add(lingerTime))
		}
		return h.serveOwn(out, own, match.Params, nil)
	}
	caller, err := h.Guard.admit(out.w, r, path, match.Value.TokenHeaders)
	if err != nil {
		return err
	}
	out.r = h.Guard.withoutCarriers(r, match.Value.TokenHeaders).WithContext(principal.NewContext(r.Context(), caller))
	if answered, err := h.forward(out, named, match, release); answered {
		return err
	}
	if !match.Found {
		return unrouted(out, match)
	}
	sb, leave, err := h.enter(out.r, named, own, match.Params)
	if err != nil {
		return err
	}
	defer leave()
	if sb != nil {
		out.owner = sb.ID
	}
	requests := h.Requests.For(out.owner)
	if !requests.Take(1) {
		return out.crowded()
	}
	defer requests.Give(1)
	out.memory = charge{account: h.Memory.For(out.owner), budget: config.Size(h.Memory.Size())}
	defer out.memory.release()
	if own != nil {
		release()
		return h.serveOwn(out, own, match.Params, sb)
	}
	pending, err := h.start(out, set, match, sb)
	if release(); err != nil {
		return err
	}
	return pending.Finish(r.Context(), out)
}

func (h *Handler) serveOwn(out *client, own *Route, params map[string]string, sb *sandbox.Sandbox) (err error) {
	call := &Call{W: statusWriter{out.w, out}, R: out.r, Sandbox: sb, BaseURL: baseURL(out.r), out: out}
	call.Body = func() ([]byte, error) { return h.readBody(out) }
	for name, value := range params {
		call.R.SetPathValue(name, value)
	}
	if own.Upload {
		call.R.Body = http.MaxBytesReader(out.w, steadyBody{call.R.Body, http.NewResponseController(out.w)}, int64(h.MaxUpload))
		if call.Input, err = own.BuildInput(nil, out.r.URL.Query(), params); err != nil {
			return err
		}
	} else if own.Input == nil {
		call.R.Body = http.MaxBytesReader(out.w, call.R.Body, int64(h.MaxBody))
	} else if call.Input, err = h.input(out, &own.Route, params); err != nil {
		return err
	}
	return own.Serve(call)
}

func (h *Handler) input(out *client, endpoint *manifest.Route, params map[string]string) ([]byte, error) {
	body, err := h.readBody(out)
	if err != nil {
		return nil, err
	}
	if endpoint.Method == http.MethodGet || !endpoint.HasBody() && !endpoint.RefusesUnknown() {
		body = nil
	}
	return endpoint.BuildInput(body, out.r.URL.Query(), params)
}

// decodedInput is [Handler.input] for a route with a field that does not go to the guest.
func (h *Handler) decodedInput(out *client, endpoint *manifest.Route, params map[string]string) ([]byte, io.Reader, error) {
	body, err := h.readBody(out)
	if err != nil {
		return nil, nil, err
	}
	body, data, err := endpoint.CutBase64(body)
	if err != nil {
		return nil, nil, err
	}
	input, err := endpoint.BuildInput(body, out.r.URL.Query(), params)
	return input, bytes.NewBuffer(data), err
}

// start hands the request to its plugin.
func (h *Handler) start(out *client, set *broker.Set, match route.Match[broker.Endpoint], sb *sandbox.Sandbox) (*broker.Pending, error) {
	r, endpoint := out.r, match.Value.Route
	if endpoint.WebSocket && !isUpgrade(r) {
		return nil, Failure(http.StatusUpgradeRequired, "%s is a WebSocket; connect to it with ws://", r.URL.Path)
	}
	request := broker.Request{Sandbox: sb, Plugin: match.Value.Plugin, Handler: endpoint.Handler}
	var err error
	switch {
	case endpoint.Base64 != "":
		request.Input, request.Body, err = h.decodedInput(out, endpoint, match.Params)
	case endpoint.Body == "":
		request.Input, err = h.input(out, endpoint, match.Params)
	default:
		request.Input, request.Body, err = h.streamedInput(out, endpoint, match.Params)
	}
	if err != nil {
		return nil, err
	}
	if request.BaseURL = baseURL(r); strings.HasPrefix(r.URL.Path, SandboxPrefix) {
		request.BaseURL += SandboxPrefix + h.Sandboxes.PublicID(sb.ID)
	}
	if len(endpoint.Headers) > 0 {
		request.Headers = map[string]string{}
	}
	for _, name := range endpoint.Headers {
		if values := r.Header.Values(name); len(values) > 0 && !slices.ContainsFunc(values, h.Guard.holdsToken) {
			request.Headers[name] = strings.Join(values, ", ")
		}
	}
	return set.Start(r.Context(), request)
}

func (c *client) crowded() error {
	c.w.Header().Set("Connection", "close")
	return Failure(http.StatusTooManyRequests, "this sandbox has its share of limits.connections busy with requests and streams; end some, or raise that")
}

func unrouted(out *client, match route.Match[broker.Endpoint]) error {
	r := out.r
	if len(match.Allowed) == 0 {
		return abi.Errorf(abi.CodeNotFound, "no plugin serves %s %.200s", r.Method, r.URL.Path)
	}
	allowed := strings.Join(match.Allowed, ", ")
	out.w.Header().Set("Allow", allowed)
	return Failure(http.StatusMethodNotAllowed, "%.200s takes %s, not %s", r.URL.Path, allowed, r.Method)
}

// steadyBody is a body of any length, which only must not stall.
type steadyBody struct {
	io.ReadCloser
	control *http.ResponseController
}

func (b steadyBody) Read(p []byte) (int, error) {
	_ = b.control.SetReadDeadline(time.Now().Add(stallTime)) // the read reports a closed connection
	defer b.control.SetReadDeadline(time.Time{})             //nolint:errcheck // likewise
	return b.ReadCloser.Read(p)
}

// baseURL is the server's address as this client knows it. It is only ever
// shown to that same client, so a proxy's headers can be taken at their word.
func baseURL(r *http.Request) string {
	scheme := "http"
	if r.TLS != nil || Forwarded(r, "X-Forwarded-Proto") == "https" {
		scheme = "https"
	}
	return scheme + "://" + cmp.Or(Forwarded(r, "X-Forwarded-Host"), r.Host)
}
