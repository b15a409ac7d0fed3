package image

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/egress"
)

// maxRedirects bounds those of one pull, as the library follows any number.
const maxRedirects = 4 * MaxLayers

// blobKey marks the context of a request for a blob, whose reader sets its own limit.
type blobKey struct{}

// guardedTransport carries every request of one pull: to the registry, to its token service,
// and to wherever they redirect. The gate checks each address as it dials it.
type guardedTransport struct {
	gate      http.RoundTripper
	registry  string
	plainHTTP []string
	stallTime time.Duration
	redirects atomic.Int32
	// aliases has the real host for each made-up one; see alias.go.
	aliases sync.Map
}

// allowsPlain reports whether HOST:PORT may be reached without TLS.
func (t *guardedTransport) allowsPlain(address string) bool {
	host, _, _ := net.SplitHostPort(address) // a bad one matches nothing
	ip, _ := netip.ParseAddr(host)
	if ip.IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return true
	}
	return egress.Policy{Mode: egress.Allow, Allow: []string{address}}.Within(egress.Policy{Mode: egress.Allow, Allow: t.plainHTTP}) == nil
}

func (t *guardedTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	r = t.withRealHost(r)
	host := r.URL.Host
	plainAllowed := t.allowsPlain(net.JoinHostPort(r.URL.Hostname(), cmp.Or(r.URL.Port(), "80")))
	if r.URL.Scheme != "https" && !plainAllowed {
		return nil, errPlainHTTP(host)
	} else if r.Response != nil && t.redirects.Add(1) > maxRedirects {
		return nil, failure(http.StatusBadGateway, abi.CodeUnavailable, "the registry redirected more than %d times, which is the limit", maxRedirects)
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	body := &watchedBody{ctx: ctx, cancel: cancel, host: host, stallTime: t.stallTime}
	body.stall = time.AfterFunc(t.stallTime, func() {
		cancel(failure(http.StatusGatewayTimeout, abi.CodeTimeout, "%.260s sent nothing for %v, which is images.stall_time", host, t.stallTime))
	})
	// The gate words its failures as text, and its refusals as replies. The trace tells what the other end really did.
	var answered, lacksTLS atomic.Bool
	trace := &httptrace.ClientTrace{
		GotFirstResponseByte: func() { answered.Store(true) },
		TLSHandshakeDone: func(_ tls.ConnectionState, err error) {
			_, notTLS := errors.AsType[tls.RecordHeaderError](err)
			lacksTLS.Store(notTLS)
		},
	}
	response, err := t.gate.RoundTrip(r.WithContext(httptrace.WithClientTrace(ctx, trace)))
	body.stall.Stop()
	if err != nil {
		defer cancel(nil)
		if !lacksTLS.Load() {
			return nil, cmp.Or(context.Cause(ctx), failure(http.StatusBadGateway, abi.CodeUnavailable, "%.500v", err))
		} else if !plainAllowed {
			return nil, errPlainHTTP(host)
		}
		return nil, err // the library tries plain HTTP next, and that outcome is the one to report
	}
	body.ReadCloser, response.Body = response.Body, body
	if response.StatusCode == http.StatusForbidden && !answered.Load() {
		_ = body.Close()
		return nil, failure(http.StatusForbidden, abi.CodeDenied, "%.1000s", strings.TrimPrefix(response.Status, "403 Sandhost: "))
	}
	t.aliasHosts(response.Header)
	if response.StatusCode != http.StatusOK || r.Context().Value(blobKey{}) == nil || !isBlobRequest(r) {
		response.Body = readCloser{&boundedReader{body, maxManifest, failure(http.StatusBadGateway, abi.CodeUnavailable,
			"%.260s sent a manifest or another reply of more than %v, which is the limit", host, config.Size(maxManifest))}, body}
	}
	return response, nil
}

// isBlobRequest tells the request for a blob, or a redirect of it, from that for a fresh token, which has the same context.
func isBlobRequest(r *http.Request) bool {
	for r.Response != nil && r.Response.Request != nil {
		r = r.Response.Request
	}
	return r.Method == http.MethodGet && r.URL.RawQuery == "" && strings.Contains(r.URL.Path, "/blobs/")
}

func errPlainHTTP(host string) error {
	return failure(http.StatusForbidden, abi.CodeDenied, "%.260s would be reached without TLS; to allow that, add it to images.plain_http in sandbox.toml", host)
}

// watchedBody is a reply that fails if a read waits too long.
type watchedBody struct {
	io.ReadCloser
	ctx       context.Context
	cancel    context.CancelCauseFunc
	host      string
	stall     *time.Timer
	stallTime time.Duration
}

func (b *watchedBody) Read(p []byte) (int, error) {
	b.stall.Reset(b.stallTime)
	n, err := b.ReadCloser.Read(p)
	b.stall.Stop()
	if err != nil && !errors.Is(err, io.EOF) {
		err = cmp.Or(context.Cause(b.ctx), failure(http.StatusBadGateway, abi.CodeUnavailable, "the reply of %.260s broke off: %.300v", b.host, err))
	}
	return n, err
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	return b.ReadCloser.Close()
}
