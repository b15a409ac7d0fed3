package netcmd

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// maxRedirects is how many redirects a [Options.Client] follows.
const maxRedirects = 20

// transport returns what carries the requests that are allowed, and a function that closes its connections.
func (o Options) transport(insecure, http2 bool, connect time.Duration) (http.RoundTripper, func()) {
	switch {
	case o.Transport == nil:
		own := &http.Transport{
			DialContext: (&net.Dialer{Timeout: connect}).DialContext, TLSHandshakeTimeout: connect,
			TLSClientConfig: &tls.Config{InsecureSkipVerify: insecure}, ForceAttemptHTTP2: http2, DisableCompression: true, MaxResponseHeaderBytes: 1 << 20,
		}
		return own, own.CloseIdleConnections
	case connect > 0:
		return connectTimeout{o.Transport, connect}, func() {}
	}
	return o.Transport, func() {}
}

// Client returns a client that holds each request, redirect and response to the
// options, as curl does, and a function that closes its connections. Credentials
// go only to the origin of the first request. A connect timeout of zero is none.
func (o Options) Client(insecure bool, connect time.Duration) (*http.Client, func()) {
	next, closeAll := o.transport(insecure, true, connect)
	return &http.Client{Transport: checked{o, next}, CheckRedirect: func(r *http.Request, via []*http.Request) error {
		if len(via) > maxRedirects {
			return fmt.Errorf("%d redirections exceeded", maxRedirects)
		}
		if first := via[0].URL; r.URL.Scheme != first.Scheme || r.URL.Host != first.Host {
			r.Header.Del("Authorization")
			r.Header.Del("Cookie")
		} else if password, _ := first.User.Password(); first.User != nil {
			r.SetBasicAuth(first.User.Username(), password)
		}
		if via[0].Header.Get("Referer") == "" {
			r.Header.Del("Referer") // net/http adds one, with the query of the last URL
		}
		return nil
	}}, closeAll
}

// refusal is the error of a request or response that the options forbid, which no retry can mend.
type refusal struct{ error }

func (o Options) checkSize(size int64) error {
	if most := cmp.Or(o.MaxResponseBytes, defaultResponseBytes); most >= 0 && size > most {
		return refusal{fmt.Errorf("the limit of %d bytes in a response is passed; raise it with the network option MaxResponseBytes", most)}
	}
	return nil
}

// checked is a transport that applies the options.
type checked struct {
	options Options
	next    http.RoundTripper
}

func (c checked) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.URL, r.Host = normalise(r.URL), cmp.Or(r.Host, r.URL.Host)
	if r.URL.User = nil; defaultPort(r.URL) == "" {
		return nil, refusal{fmt.Errorf("the scheme %q is not supported", r.URL.Scheme)}
	} else if err := c.options.permit(r); err != nil {
		return nil, refusal{err}
	}
	response, err := c.next.RoundTrip(r)
	if err != nil {
		return nil, err
	}
	response.Request, response.Body = r, &boundedBody{ReadCloser: response.Body, options: c.options}
	return response, nil
}

type boundedBody struct {
	io.ReadCloser
	options  Options
	received int64
}

func (b *boundedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	b.received += int64(n)
	if err := b.options.checkSize(b.received); err != nil {
		return 0, err
	}
	return n, err
}
