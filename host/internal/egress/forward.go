package egress

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"time"
)

// ServeHTTP answers CONNECT, and requests for an absolute URL.
func (g *Gate) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method == http.MethodConnect {
		g.serveTunnel(w, r)
		return
	}
	f, err := g.openRequest(r)
	if err != nil {
		g.fail(w, r, err)
		return
	}
	defer f.end()
	f.forward(w, r.WithContext(f.ctx))
}

// forward sends a request on, and its reply back. The request's context must end with the flow.
func (f *flow) forward(w http.ResponseWriter, r *http.Request) {
	unwatch := func() {}
	defer func() { unwatch() }()
	relay := &httputil.ReverseProxy{
		Transport:     f,
		FlushInterval: -1,
		// Its messages could quote a server's bytes, and so a secret.
		ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(pr *httputil.ProxyRequest) {
			if pr.Out.Body != nil {
				pr.Out.Body = &requestBody{ReadCloser: pr.Out.Body}
			}
			// A reverse proxy cleans these up. A forward proxy has no reason to.
			pr.Out.URL.RawQuery = pr.In.URL.RawQuery
			for _, name := range []string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Forwarded-Proto"} {
				if values, ok := pr.In.Header[name]; ok {
					pr.Out.Header[name] = values
				}
			}
		},
		ModifyResponse: func(response *http.Response) error {
			if _, ok := response.Header["Content-Type"]; !ok {
				w.Header()["Content-Type"] = nil // or the server would guess one
			}
			// A client that has stopped reading must not outlast the flow.
			watched := make(chan struct{})
			stop := context.AfterFunc(f.ctx, func() {
				defer close(watched)
				_ = http.NewResponseController(w).SetWriteDeadline(time.Now())
			})
			unwatch = func() {
				if !stop() {
					<-watched
				}
			}
			return nil
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) { f.gate.fail(w, r, f.report(err)) },
	}
	relay.ServeHTTP(w, r)
}

// A requestBody remembers its end. The server closes a body when the reply begins, and
// a transport that only then looks for more of it would drop the connection, and the reply.
type requestBody struct {
	io.ReadCloser
	ended bool
}

func (b *requestBody) Read(p []byte) (int, error) {
	if b.ended {
		return 0, io.EOF
	}
	n, err := b.ReadCloser.Read(p)
	b.ended = errors.Is(err, io.EOF)
	return n, err
}

// RoundTrip sends an http or https request under the same rules as ServeHTTP.
// A refusal is a 403 response, and any other failure is an error.
func (g *Gate) RoundTrip(r *http.Request) (*http.Response, error) {
	f, err := g.openRequest(r)
	if err != nil {
		if r.Body != nil {
			r.Body.Close()
		}
		return g.failedTrip(r, err)
	}
	response, err := f.RoundTrip(r.WithContext(f.ctx))
	if err != nil {
		err = f.report(err)
		f.end()
		return g.failedTrip(r, err)
	}
	body := &flowBody{response.Body, f}
	if upgraded, ok := response.Body.(io.Writer); ok {
		response.Body = struct {
			io.ReadCloser
			io.Writer
		}{body, upgraded}
	} else {
		response.Body = body
	}
	return response, nil
}

// A flowBody ends its flow when it is closed.
type flowBody struct {
	io.ReadCloser
	flow *flow
}

func (b *flowBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err != nil && !errors.Is(err, io.EOF) {
		err = b.flow.explain(err)
	}
	return n, err
}

func (b *flowBody) Close() error {
	defer b.flow.end()
	return b.ReadCloser.Close()
}

func (g *Gate) openRequest(r *http.Request) (*flow, error) {
	port := map[string]string{"http": "80", "ws": "80", "https": "443", "wss": "443"}[r.URL.Scheme]
	if port == "" || r.URL.Opaque != "" || r.URL.Path != "" && r.URL.Path[0] != '/' {
		return nil, badRequest("this is a proxy: ask it for a whole http or https URL, or use CONNECT")
	}
	t, err := parseTarget(r.URL.Hostname(), cmp.Or(r.URL.Port(), port))
	if err != nil {
		return nil, badRequest("the URL's host: %v", err)
	}
	if err := checkRequest(r); err != nil {
		return nil, g.note(t, err)
	} else if port == "80" {
		return g.open(r.Context(), t, forHTTP)
	}
	return g.open(r.Context(), t, forHTTPS)
}

// checkRequest refuses a request that is sent on to no host.
func checkRequest(r *http.Request) error {
	switch strings.ToUpper(r.Method) {
	case http.MethodTrace, "TRACK":
		return refuse("TRACE is never sent on, since its reply would show the headers that the proxy adds")
	case http.MethodConnect:
		return badRequest("CONNECT takes host:port, and is for the proxy alone")
	}
	if r.URL.Opaque != "" || r.URL.Path != "" && r.URL.Path[0] != '/' {
		return badRequest("a request's path must start with a slash")
	} else if headerSize(r) > maxHeaderBytes {
		return failed(http.StatusRequestHeaderFieldsTooLarge, "a request's URL and headers have at most %d bytes", maxHeaderBytes)
	}
	return nil
}

func headerSize(r *http.Request) int {
	size := len(r.URL.Path) + len(r.URL.RawQuery)
	for name, values := range r.Header {
		for _, value := range values {
			size += len(name) + len(value) + len(": \r\n")
		}
	}
	return size
}

// RoundTrip sends a request to the flow's target, whatever host it names. Its context must be derived from the flow's.
func (f *flow) RoundTrip(r *http.Request) (*http.Response, error) {
	out := new(*r)
	out.RequestURI = ""
	out.URL = &url.URL{Scheme: "https", Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery, ForceQuery: r.URL.ForceQuery}
	usualPort := ":443"
	if f.route.plain {
		out.URL.Scheme, usualPort = "http", ":80"
	}
	// Another Host would steer an upstream proxy past the check, or a secret
	// to another tenant of the same server.
	out.URL.Host = strings.TrimSuffix(f.route.target.String(), usualPort)
	out.Host = out.URL.Host

	out.Header = make(http.Header, len(r.Header))
	maps.Copy(out.Header, r.Header)
	set := func(name string, values ...string) {
		// CGI and its heirs read X_Key as X-Key.
		fold := strings.NewReplacer("_", "-").Replace
		maps.DeleteFunc(out.Header, func(key string, _ []string) bool { return strings.EqualFold(fold(key), fold(name)) })
		for _, value := range values {
			out.Header.Add(name, value)
		}
	}
	set("Proxy-Authorization")
	set("Proxy-Connection")
	for _, secret := range f.route.secrets {
		set(secret.Header, secret.Value)
	}

	response, err := f.transport.RoundTrip(out)
	if err != nil {
		return nil, err
	}
	if response.StatusCode == http.StatusProxyAuthRequired && f.route.relay() != nil {
		response.Body.Close()
		return nil, errors.New("the server's proxy: it answered 407 Proxy Authentication Required")
	}
	response.Request = r // out holds the secret
	return response, nil
}
