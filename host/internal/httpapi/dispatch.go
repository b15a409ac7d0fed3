package httpapi

import (
	"bytes"
	"cmp"
	"io"
	"mime"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/abi/rules"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

// dispatch is the end of the chain. It has the host or a plugin answer.
func (c *chain) dispatch(x *exchange) error {
	if x.own != nil {
		return c.serveOwn(x)
	}
	defer func() { x.upload.close() }()
	request, err := c.pluginRequest(x)
	if err != nil {
		return err
	}
	pending, err := x.set.Start(x.r.Context(), request)
	x.releaseSet()
	if err != nil {
		return err
	}
	return pending.Finish(x.r.Context(), &x.client)
}

// pluginRequest reads the request into the form that a plugin's handler is started with.
func (c *chain) pluginRequest(x *exchange) (request broker.Request, err error) {
	r, endpoint := x.r, x.match.Value.Route
	if endpoint.WebSocket && !isUpgrade(r) {
		return request, Failure(http.StatusUpgradeRequired, "%s is a WebSocket; connect to it with ws://", r.URL.Path)
	}
	if endpoint.LargeMessages {
		x.messageLimit = maxLargeMessage
	}
	request = broker.Request{Sandbox: x.sandbox, Target: x.match.Value, Input: broker.Input{Query: r.URL.Query(), Params: x.match.Params}}
	switch {
	case endpoint.Base64 != "":
		request.Input.JSON, request.Body, err = c.readBase64(&x.client, endpoint)
	case endpoint.Body == "":
		request.Input.JSON, err = c.readJSON(&x.client, endpoint)
	default:
		request.Input.JSON, request.Body, err = c.openUpload(&x.client, endpoint)
	}
	if err != nil {
		return request, err
	}
	if endpoint.Body == manifest.BodyRaw && formBoundary(r) != "" {
		request.Form = newPartsForm(request.Body, formBoundary(r))
	}
	if request.BaseURL = baseURL(r); x.path != r.URL.EscapedPath() {
		request.BaseURL += SandboxPrefix + c.Sandboxes.PublicID(x.sandbox.ID)
	}
	request.Headers, request.Stream = c.headersFor(r, endpoint), acceptsEvents(r)
	if user := BasicUser(r); user != "" && !c.Guard.isToken(user) {
		request.User = user
	}
	return request, nil
}

// headersFor returns the headers that a route asks for, but none that holds a token.
func (c *chain) headersFor(r *http.Request, endpoint *manifest.Route) map[string]string {
	if len(endpoint.Headers) == 0 {
		return nil
	}
	headers := map[string]string{}
	for _, entry := range endpoint.Headers {
		for name, values := range r.Header {
			if !rules.NamesHeader(entry, name) || slices.ContainsFunc(values, c.Guard.holdsToken) {
				continue
			}
			key := entry
			if strings.HasSuffix(entry, "*") {
				key = strings.ToLower(name)
			}
			headers[key] = strings.Join(values, ", ")
		}
	}
	return headers
}

// acceptsEvents reports whether the client prefers an event stream to JSON. One that names both alike gets JSON.
func acceptsEvents(r *http.Request) bool {
	weights := map[string]float64{}
	for entry := range strings.SplitSeq(strings.Join(r.Header.Values("Accept"), ","), ",") {
		if kind, params, err := mime.ParseMediaType(entry); err == nil {
			weights[kind], _ = strconv.ParseFloat(cmp.Or(params["q"], "1"), 64) // a bad weight is 0
		}
	}
	events := weights["text/event-stream"]
	if plain, named := weights["application/json"]; named {
		return events > plain
	}
	return events > 0 && events >= max(weights["application/*"], weights["*/*"])
}

// readJSON returns the body, or nil where the route ignores it.
func (c *chain) readJSON(out *client, endpoint *manifest.Route) ([]byte, error) {
	body, err := c.readBody(out)
	if endpoint.Method == http.MethodGet || !endpoint.HasBody() && !endpoint.RefusesUnknown() {
		body = nil
	}
	return body, err
}

// readBase64 returns the body without the route's base64 field, which does not go to the guest, and that field's data.
func (c *chain) readBase64(out *client, endpoint *manifest.Route) ([]byte, io.Reader, error) {
	body, err := c.readBody(out)
	if err != nil {
		return nil, nil, err
	}
	body, data, err := endpoint.CutBase64(body)
	return body, bytes.NewBuffer(data), err
}

// serveOwn has a route of the host's answer.
func (c *chain) serveOwn(x *exchange) (err error) {
	x.releaseSet()
	own, out, params := x.own, &x.client, x.match.Params
	call := &Call{W: statusWriter{x.w, out}, R: x.r, Sandbox: x.sandbox, SandboxID: x.target, BaseURL: baseURL(x.r), Route: own, HostRoutes: c.Routes, out: out}
	if x.sandbox != nil && c.Masks != nil {
		call.masks = c.Masks(x.sandbox)
	}
	if x.named != "" {
		call.SandboxPrefix = strings.TrimSuffix(x.r.URL.EscapedPath(), x.path)
	}
	call.Body = func() ([]byte, error) { return c.readBody(out) }
	for name, value := range params {
		call.R.SetPathValue(name, value)
	}
	switch {
	case own.Upload:
		call.R.Body = http.MaxBytesReader(x.w, steadyBody{call.R.Body, http.NewResponseController(x.w)}, int64(c.MaxUpload))
		call.Input, err = own.BuildInput(nil, x.r.URL.Query(), params)
	case own.Input == nil:
		call.R.Body = http.MaxBytesReader(x.w, call.R.Body, int64(c.MaxBody))
	default:
		var body []byte
		if body, err = c.readJSON(out, &own.Route); err == nil {
			call.Input, err = own.BuildInput(body, x.r.URL.Query(), params)
		}
	}
	if err != nil {
		return err
	}
	return own.Serve(bound{}, call)
}
