package egress

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"time"

	"golang.org/x/net/proxy"
)

var errNoSuchHost = errors.New("no such host")

// resolve finds r's upstream proxy and, unless it has them, its addresses.
func (p *Proxy) resolve(ctx context.Context, r *route) (err error) {
	onward := &url.URL{Scheme: "https", Host: r.target.String()}
	if r.plain {
		onward.Scheme = "http"
	}
	if r.upstream, err = p.upstream(onward); err != nil {
		return errors.New("the server's proxy setting is invalid") // err may quote its password
	}
	if len(r.addrs) > 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	addrs, err := p.lookup(ctx, "ip", r.target.name)
	for _, addr := range addrs {
		r.addrs = append(r.addrs, addr.Unmap())
	}
	if len(r.addrs) > 0 || r.upstream != nil {
		return nil
	}
	// The resolver's own text would give away the address of the name server.
	if dns, ok := errors.AsType[*net.DNSError](err); err == nil || ok && dns.IsNotFound {
		return fmt.Errorf("cannot resolve %s: %w", r.target.name, errNoSuchHost)
	}
	return fmt.Errorf("cannot resolve %s: the name server gave no answer", r.target.name)
}

// relay returns the upstream proxy if it takes the request itself, as against
// a tunnel. Many allow no tunnel to port 80.
func (r route) relay() *url.URL {
	if r.plain && r.upstream != nil && (r.upstream.Scheme == "http" || r.upstream.Scheme == "https") {
		return r.upstream
	}
	return nil
}

// relays reports whether plain requests for t go to an upstream proxy that takes them itself.
func (p *Proxy) relays(t target) bool {
	upstream, err := p.upstream(&url.URL{Scheme: "http", Host: t.String()})
	return err == nil && route{plain: true, upstream: upstream}.relay() != nil
}

// connect dials the flow's route. The connection closes when the flow ends.
func (f *flow) connect() (net.Conn, error) {
	ctx, cancel := context.WithTimeout(f.ctx, dialTimeout)
	defer cancel()
	dial := f.gate.proxy.dialChecked
	if f.route.upstream != nil {
		dial = f.gate.proxy.dialUpstream
	}
	conn, err := dial(ctx, f.route)
	if err != nil {
		return nil, err
	}
	return &flowConn{conn, f, context.AfterFunc(f.ctx, func() { conn.Close() })}, nil
}

// dialChecked tries the addresses in turn, but lets them overlap, so that a
// broken IPv6 route costs a moment and not the whole timeout.
func (p *Proxy) dialChecked(ctx context.Context, r route) (net.Conn, error) {
	const headStart = 300 * time.Millisecond
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	won, lost := make(chan net.Conn), make(chan error, maxAddresses)
	addrs := r.addrs[:min(len(r.addrs), maxAddresses)]
	var err error
	for started, failed := 0, 0; failed < len(addrs); {
		if started < len(addrs) {
			address := netip.AddrPortFrom(addrs[started], r.target.port).String()
			started++
			go func() {
				conn, err := p.dial(ctx, "tcp", address)
				if err != nil {
					lost <- err
					return
				}
				select {
				case won <- conn:
				case <-ctx.Done():
					conn.Close()
					lost <- ctx.Err()
				}
			}()
		}
		select {
		case conn := <-won:
			return conn, nil
		case err = <-lost:
			failed++
		case <-time.After(headStart):
		}
	}
	return nil, err
}

func (p *Proxy) dialUpstream(ctx context.Context, r route) (net.Conn, error) {
	port := map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}[r.upstream.Scheme]
	if port == "" {
		return nil, errors.New("the server's proxy is not http, https, socks5 or socks5h")
	}
	conn, err := p.dial(ctx, "tcp", net.JoinHostPort(r.upstream.Hostname(), cmp.Or(r.upstream.Port(), port)))
	if err != nil {
		return nil, fmt.Errorf("the server's proxy: %w", err)
	}
	if r.relay() != nil {
		return conn, nil
	}
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	var tunnel net.Conn
	switch r.upstream.Scheme {
	case "http":
		tunnel, err = connectThrough(conn, r)
	case "https":
		tunnel, err = connectThrough(tls.Client(conn, &tls.Config{RootCAs: p.roots, ServerName: r.upstream.Hostname()}), r)
	default:
		tunnel, err = socksThrough(conn, r)
	}
	if err != nil {
		conn.Close()
		return nil, fmt.Errorf("the server's proxy: %w", cmp.Or(ctx.Err(), err))
	}
	return tunnel, nil
}

func connectThrough(conn net.Conn, r route) (net.Conn, error) {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: r.target.String()}, Host: r.target.String(), Header: http.Header{}}
	if user := r.upstream.User; user != nil {
		request.Header.Set("Proxy-Authorization", "Basic "+basicCredentials(user))
	}
	if err := request.Write(conn); err != nil {
		return nil, err
	}
	reader := bufio.NewReader(io.LimitReader(conn, maxHeaderBytes))
	response, err := http.ReadResponse(reader, request) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 != 2 {
		return nil, fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return withBuffered(conn, reader), nil
}

func basicCredentials(user *url.Userinfo) string {
	password, _ := user.Password()
	return base64.StdEncoding.EncodeToString([]byte(user.Username() + ":" + password))
}

func socksThrough(conn net.Conn, r route) (net.Conn, error) {
	dialer, err := proxy.FromURL(r.upstream, dialled{conn})
	if err != nil {
		return nil, err
	}
	return dialer.Dial("tcp", r.target.String())
}

// dialled is a dialer whose connection is made already.
type dialled struct{ conn net.Conn }

func (d dialled) Dial(_, _ string) (net.Conn, error) { return d.conn, nil }
