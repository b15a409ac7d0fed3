package egress

import (
	"bufio"
	"context"
	"crypto/x509"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
)

// A world is a gate whose resolver and dialer are tables. Every address in
// them stands for a server that the test has started on loopback.
type world struct {
	t       *testing.T
	gate    *Gate
	address string
	policy  atomic.Pointer[Policy]
	roots   *x509.CertPool

	mu      sync.Mutex
	names   map[string]string
	servers map[string]string
	events  []string
}

// site is the address of example.com, which httptest's certificate names.
const site = "93.184.216.34"

func newWorld(t *testing.T, policy Policy, environ ...string) *world {
	t.Helper()
	w := &world{t: t, roots: x509.NewCertPool(), servers: map[string]string{}, names: map[string]string{
		"example.com": site, "other.test": site, "db.test": "10.0.0.5", "mixed.test": site + " 10.0.0.5", "self.test": "93.184.216.99",
	}}
	w.policy.Store(&policy)
	p := New(Options{Environ: environ, RootCAs: w.roots})
	p.own = func() ([]netip.Addr, error) { return []netip.Addr{netip.MustParseAddr("93.184.216.99")}, nil }
	p.lookup = func(_ context.Context, _, name string) (addrs []netip.Addr, _ error) {
		for addr := range strings.FieldsSeq(w.consult("lookup", w.names, name)) {
			addrs = append(addrs, netip.MustParseAddr(addr))
		}
		if addrs == nil {
			return nil, &net.DNSError{IsNotFound: true}
		}
		return addrs, nil
	}
	p.dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		switch server := w.consult("dial", w.servers, address); server {
		case "":
			return nil, fmt.Errorf("nothing listens at %s", address)
		case "silent":
			<-ctx.Done()
			return nil, ctx.Err()
		default:
			return new(net.Dialer).DialContext(ctx, network, server)
		}
	}
	w.gate = p.Gate("box", func() Policy { return *w.policy.Load() }, func(key string) string { return "network." + key })
	l := listen(t)
	w.address = l.Addr().String()
	server := &http.Server{Handler: w.gate, MaxHeaderBytes: maxHeaderBytes}
	go func() { _ = server.Serve(LimitClients(l)) }()
	t.Cleanup(func() { server.Close() })
	t.Cleanup(w.gate.Close)
	return w
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}

func (w *world) consult(verb string, table map[string]string, key string) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.events = append(w.events, verb+" "+key)
	return table[key]
}

func (w *world) put(table map[string]string, key, value string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	table[key] = value
}

// wantEvents compares the lookups and dials since its last call.
func (w *world) wantEvents(want string) {
	w.t.Helper()
	w.mu.Lock()
	defer w.mu.Unlock()
	if got := strings.Join(w.events, ", "); got != want {
		w.t.Errorf("the proxy did %q, want %q", got, want)
	}
	w.events = nil
}

func (w *world) serve(address string, secure bool, handler http.HandlerFunc) {
	server := httptest.NewUnstartedServer(handler)
	if secure {
		server.StartTLS()
		w.roots.AddCert(server.Certificate())
	} else {
		server.Start()
	}
	w.t.Cleanup(server.Close)
	w.put(w.servers, address, server.Listener.Addr().String())
}

func (w *world) serveTCP(address string, handle func(net.Conn)) {
	l := listen(w.t)
	w.put(w.servers, address, l.Addr().String())
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				handle(conn)
			}()
		}
	}()
}

func echo(conn net.Conn) { _, _ = io.Copy(conn, conn) }

// describe answers with what the request looked like.
func describe(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	fmt.Fprintf(w, "%s %s %s %q %q %s", r.Method, r.Host, r.RequestURI, r.Header["Authorization"], r.Header["Proxy-Authorization"], body)
}

// transports are the two ways through the gate.
func (w *world) transports() []http.RoundTripper {
	client := &http.Transport{
		Proxy:           http.ProxyURL(&url.URL{Scheme: "http", Host: w.address}),
		TLSClientConfig: w.gate.proxy.transport.TLSClientConfig.Clone(),
	}
	w.t.Cleanup(client.CloseIdleConnections)
	return []http.RoundTripper{client, w.gate}
}

// trip returns the status line and body of a reply, or the error.
func trip(via http.RoundTripper, r *http.Request) string {
	response, err := via.RoundTrip(r)
	if err != nil {
		return err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.Status + "|" + string(body)
}

func request(method, url, body string) *http.Request {
	r, err := http.NewRequest(method, url, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	return r
}

// wantGet gets url both ways.
func (w *world) wantGet(url, want, events string) {
	w.t.Helper()
	for _, via := range w.transports() {
		if got := trip(via, request("GET", url, "")); !strings.Contains(got, want) {
			w.t.Errorf("%s through %T gave %q, want %q", url, via, got, want)
		}
		w.wantEvents(events)
	}
}

// connect asks for a tunnel, sends early along with the request, and returns the status line.
func (w *world) connect(to, early string) (net.Conn, string) {
	w.t.Helper()
	conn, err := net.Dial("tcp", w.address)
	if err != nil {
		w.t.Fatal(err)
	}
	w.t.Cleanup(func() { conn.Close() })
	fmt.Fprintf(conn, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n\r\n%s", to, to, early)
	reader := bufio.NewReader(conn)
	response, err := http.ReadResponse(reader, &http.Request{Method: "CONNECT"}) //nolint:bodyclose // the body is the tunnel
	if err != nil {
		w.t.Fatal(err)
	}
	return withBuffered(conn, reader), response.Status
}

func alive(conn net.Conn) bool {
	_, _ = conn.Write([]byte{1})
	_, err := conn.Read(make([]byte, 1))
	return err == nil
}
