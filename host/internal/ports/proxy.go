// Package ports gives the ports of sandboxes URLs, and proxies what comes to them.
//
// A URL has a token at the start of its path, which is all that a program needs.
// A browser is sent on to a host name that is that port's alone, and keeps the
// token there in a cookie. No page of a sandbox ever has the API's origin.
package ports

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/share"
)

const (
	// errorHeader tells the proxy's own failures from the program's.
	errorHeader    = "X-Sandhost-Error"
	maxReplyHeader = 256 << 10
	// idleTime is below the five seconds after which Node's servers hang up.
	idleTime = 4 * time.Second
	// lingerTime is how long a client whose request is over may go on sending.
	lingerTime = 500 * time.Millisecond
)

// Backend is where a target's requests go.
type Backend struct {
	Port uint16
	// Header is set on each of them.
	Header http.Header
}

// Fleet is what a [Proxy] needs of a [fleet.Fleet].
type Fleet interface {
	PublicID(id string) string
	Use(name string, passive bool) (sb *sandbox.Sandbox, leave func(), err error)
	PortKey(id string, create bool) (*fleet.PortKey, error)
	RevokePorts(id string) error
	PortAccess(id string) (*fleet.PortAccess, error)
	SandboxOf(token string) string
	Signer(name string, signed func(token string) bool) string
}

// Options describes a [Proxy].
type Options struct {
	Config config.Ports
	Fleet  Fleet
	Log    *slog.Logger
	// Audit, unless it is nil, records the URLs that are given out and revoked.
	Audit *slog.Logger
	// API and Second are the server's listeners. Second may be nil.
	API, Second *net.TCPAddr
	TLS         bool
	// All bounds the requests in flight to all sandboxes.
	All *share.Pool
	// RemoveTokens takes out of a request what admits to the API.
	RemoveTokens func(*http.Request)
	// Relay returns what hands a request to the replica that has its sandbox, or nil unless that is another.
	Relay func(r *http.Request, id string) (func(http.ResponseWriter) error, error)
	// Errors returns how a plugin words the failures on numbered host names, or nil for plain text.
	Errors func() *manifest.PortErrors
	// Service returns a service once it listens, and starts it if need be.
	Service func(ctx context.Context, sb *sandbox.Sandbox, name string) (Backend, error)
}

// Proxy serves the ports of all sandboxes.
type Proxy struct {
	Options
	public     url.URL
	subdomains bool
	transport  *http.Transport
	// quiet drops what is said of each client that hangs up.
	quiet *log.Logger

	mu   sync.Mutex
	open map[string]int // requests in flight, by sandbox
}

type dialKey struct{}

// New returns a proxy.
func New(opts Options) *Proxy {
	p := &Proxy{Options: opts, open: map[string]int{}, quiet: log.New(io.Discard, "", 0)}
	p.public, p.subdomains, _ = opts.Config.Public() // checked already
	p.transport = &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return ctx.Value(dialKey{}).(func(context.Context) (net.Conn, error))(ctx)
		},
		TLSClientConfig:    &tls.Config{InsecureSkipVerify: true}, // the connection stays on the sandbox's loopback
		DisableCompression: true, MaxResponseHeaderBytes: maxReplyHeader, IdleConnTimeout: idleTime, MaxIdleConns: 1024, MaxIdleConnsPerHost: 16,
	}
	return p
}

// Serve answers a request for the target that [Proxy.TargetOf] has found in it.
func (p *Proxy) Serve(w http.ResponseWriter, r *http.Request, t Target) {
	relay, err := p.Relay(r, t.Sandbox)
	if relay != nil {
		err = p.counted(t, func() error { return relay(replyWriter{w}) })
	} else if err == nil {
		err = p.serveHere(w, p.newVisit(r, t))
	}
	if err != nil {
		var words *manifest.PortErrors
		if t.Numbered {
			words = p.Errors()
		}
		fail(w, r, t, words, err)
	}
	// The path is left out, as it is where a credential would be.
	p.Log.Debug("port request", "sandbox", t.Sandbox, "port", t.Name, "method", r.Method, "error", err)
}

func (p *Proxy) serveHere(w http.ResponseWriter, v *visit) error {
	if err := v.admit(p.Fleet); err != nil || p.redirect(w, v) {
		return err
	}
	if err := p.counted(v.Target, func() error { return p.forward(w, v) }); err != nil {
		return cmp.Or(v.ended(), err)
	}
	return nil
}

// Refuse answers a request on the second listener that names no target.
func Refuse(w http.ResponseWriter, r *http.Request) { fail(w, r, Target{}, nil, errNoToken) }

// gatewayError says that the program gave no reply.
type gatewayError struct{ error }

func (e gatewayError) Unwrap() error { return e.error }

var errClosedPort = errors.New("nothing listens")

func fail(w http.ResponseWriter, r *http.Request, t Target, words *manifest.PortErrors, err error) {
	status := http.StatusForbidden
	if _, ok := errors.AsType[gatewayError](err); ok {
		status = http.StatusBadGateway
	} else if code := abi.CodeOf(err); code != "" {
		status = code.HTTPStatus()
	}
	if status == http.StatusTooManyRequests {
		w.Header().Set("Retry-After", "1")
	}
	if r.ContentLength != 0 { // or the server would wait for the body before it answers
		w.Header().Set("Connection", "close")
		_ = http.NewResponseController(w).SetReadDeadline(time.Now().Add(lingerTime)) // the read reports a closed connection
	}
	w.Header().Set(errorHeader, "true")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Content-Security-Policy", inertPolicy)
	if words == nil {
		http.Error(w, "sandhost: "+err.Error(), status)
		return
	}
	status, body := numberedFailure(words, t, status, err)
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(body) // the client has gone
}

// counted runs serve in one of a sandbox's places for a connection.
func (p *Proxy) counted(t Target, serve func() error) error {
	release, err := p.count(t.Sandbox)
	if err != nil {
		return err
	}
	defer release()
	return serve()
}

func (p *Proxy) count(id string) (release func(), err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.open[id] >= p.Config.MaxConnections {
		return nil, abi.Errorf(abi.CodeLimit, "%d requests and WebSockets to the sandbox's ports are open, which is the limit; close some, or raise ports.max_connections", p.open[id])
	}
	account := p.All.For(id)
	if !account.Take(1) {
		return nil, abi.Errorf(abi.CodeLimit, "the sandbox's ports have their share of limits.connections open; close some, or raise that")
	}
	p.open[id]++
	return func() {
		account.Give(1)
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.open[id]--; p.open[id] == 0 {
			delete(p.open, id)
		}
	}, nil
}

// forward returns when the reply or the WebSocket has ended. Until then the sandbox stays awake.
func (p *Proxy) forward(w http.ResponseWriter, v *visit) error {
	sb, leave, err := p.Fleet.Use(v.Sandbox, false)
	if err != nil {
		return unreachable(err)
	}
	defer leave()
	ctx, cancel := context.WithDeadline(v.r.Context(), v.expires)
	defer cancel()
	defer context.AfterFunc(v.key.Revoked, cancel)()
	return p.pass(ctx, w, v, sb)
}

// pass has the program in a running sandbox answer, until ctx ends.
func (p *Proxy) pass(ctx context.Context, w http.ResponseWriter, v *visit, sb *sandbox.Sandbox) (failure error) {
	defer cutStalled(ctx, w)()
	var err error
	to := Backend{Port: v.port()}
	if to.Port == 0 {
		if to, err = p.Service(ctx, sb, v.Name); abi.CodeOf(err) == abi.CodeUnavailable {
			return gatewayError{err}
		}
	}
	if err := cmp.Or(err, p.checkPort(to.Port)); err != nil {
		return unreachable(err)
	}
	ctx = context.WithValue(ctx, dialKey{}, func(ctx context.Context) (net.Conn, error) { return sb.Dial(ctx, to.Port) })
	duplex := httpapi.AllowDuplex(w, v.r)
	proxy := httputil.ReverseProxy{
		Transport: p.transport, ErrorLog: p.quiet, FlushInterval: -1,
		Rewrite: func(pr *httputil.ProxyRequest) { p.rewrite(pr, v, to) },
		ModifyResponse: func(reply *http.Response) error {
			if v.confine(reply.Header, to); duplex {
				reply.Header.Set("Connection", "close")
			}
			return v.checkRedirect(reply)
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, err error) { failure = noReply(err, to.Port) },
	}
	proxy.ServeHTTP(replyWriter{w}, v.r.WithContext(ctx))
	return failure
}

// cutStalled keeps a client that has stopped sending or reading from outlasting ctx, until stop.
func cutStalled(ctx context.Context, w http.ResponseWriter) (stop func()) {
	control, set := http.NewResponseController(w), make(chan struct{})
	unwatch := context.AfterFunc(ctx, func() {
		defer close(set)
		// Writing lasts longer, so that one that has only stopped sending is told why.
		_, _ = control.SetReadDeadline(time.Now().Add(lingerTime)), control.SetWriteDeadline(time.Now().Add(2*lingerTime)) // the read or write reports a closed connection
	})
	return func() {
		if !unwatch() {
			<-set
			_ = control.SetWriteDeadline(time.Now().Add(time.Minute)) // likewise
		}
	}
}

func unreachable(err error) error {
	if abi.CodeOf(err) == "" {
		return gatewayError{err}
	}
	return err
}

func noReply(err error, port uint16) error {
	switch {
	case errors.Is(err, syscall.ECONNREFUSED):
		err = fmt.Errorf("%w on port %d in the sandbox; start a program there, on 127.0.0.1, ::1 or all addresses", errClosedPort, port)
	case abi.CodeOf(err) == "" && !errors.Is(err, errRedirectLeaves):
		err = fmt.Errorf("the program on port %d in the sandbox gave no HTTP reply: %w", port, err)
	}
	return unreachable(err)
}

// replyWriter keeps a reply as the program gave it, within what [visit.confine] allows.
type replyWriter struct{ http.ResponseWriter }

func (w replyWriter) WriteHeader(status int) {
	h := w.Header()
	if status < http.StatusOK {
		clear(h) // those of an early reply have not been confined
	} else if _, typed := h["Content-Type"]; !typed {
		h["Content-Type"] = nil // or the server would guess one
	}
	w.ResponseWriter.WriteHeader(status)
}

func (w replyWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
