package egress

import (
	"context"
	"crypto/tls"
	"io"
	"log"
	"net"
	"net/http"
	"slices"
	"sync"
	"time"
)

// firstLineTime is how long the rest of a line may take, before the line is taken not to be HTTP.
const firstLineTime = 3 * time.Second

// opening waits for whichever side speaks first, on a connection to a host that has secrets. It
// reports whether the client began HTTP for that host, and if so whether with TLS. It passes nothing on.
func (s *screen) opening() (web, secure bool) {
	greeting, heard := make([]byte, 1), make(chan int)
	var interrupted sync.Mutex // keeps a deadline of ours from replacing the one that ends the wait
	over := false
	setDeadline := func(at time.Time, last bool) {
		interrupted.Lock()
		defer interrupted.Unlock()
		if !over {
			_ = s.client.SetReadDeadline(at) // the read reports a closed connection
		}
		over = over || last
	}
	go func() {
		n, _ := s.remote.Read(greeting) // the relay meets a lasting error again
		setDeadline(time.Now(), true)
		heard <- n
	}()
	web, secure = s.beginsHTTP(func(at time.Time) { setDeadline(at, false) })
	_ = s.remote.SetReadDeadline(time.Now())
	n := <-heard
	_, _ = s.client.SetReadDeadline(time.Time{}), s.remote.SetReadDeadline(time.Time{})
	s.remote = withEarly(s.remote, greeting[:n])
	return web && n == 0, secure
}

func (s *screen) beginsHTTP(setDeadline func(time.Time)) (web, secure bool) {
	for len(s.pending) < maxHeaderBytes && s.read() == nil {
		isHello, isRequest := matchHello(s.pending, false), matchRequest(s.pending)
		switch {
		case isHello == fullMatch:
			h, err := readHello(&lookahead{screen: s})
			name, _, _ := parseHost(h.name) // an address or no name gives ""
			speaksHTTP := len(h.protocols) == 0 || slices.Contains(h.protocols, "http/1.1") || slices.Contains(h.protocols, "h2")
			return err == nil && speaksHTTP && (name == "" || name == s.flow.route.target.name), true
		case isHello == partialMatch:
		case isRequest == partialMatch:
			setDeadline(time.Now().Add(firstLineTime))
		default:
			return isRequest == fullMatch, false
		}
	}
	return false, false
}

// intercept answers a client in the name of the flow's host, with TLS if secure, and sends
// each request on to that host with its secrets. Spare is an unused connection to the host.
func (f *flow) intercept(client, spare net.Conn, secure bool) error {
	g := f.gate
	f.route.secrets, f.route.beganWithClaim = f.route.secretsAtOpen, true
	if err := f.confirm(); err != nil {
		return err
	}
	transport := &http.Transport{
		DisableCompression: true, MaxResponseHeaderBytes: maxHeaderBytes, MaxConnsPerHost: maxOnward, MaxIdleConnsPerHost: maxOnward,
		TLSClientConfig: &tls.Config{RootCAs: g.proxy.roots}, TLSHandshakeTimeout: dialTimeout, IdleConnTimeout: time.Minute,
		Proxy: http.ProxyURL(f.route.relay()),
	}
	spares := make(chan net.Conn, 1)
	spares <- spare
	transport.DialContext = func(context.Context, string, string) (net.Conn, error) {
		select {
		case conn := <-spares:
			return conn, nil
		default:
			return f.connect()
		}
	}
	// A server soon hangs up on a connection that says nothing.
	defer time.AfterFunc(firstLineTime, func() {
		select {
		case conn := <-spares:
			conn.Close()
		default:
		}
	}).Stop()
	defer transport.CloseIdleConnections()
	f.transport = transport

	closed := make(chan struct{})
	client = &countedConn{client, sync.OnceFunc(func() { close(closed) })}
	if secure {
		conn, err := f.acceptTLS(client)
		if err != nil {
			return err
		}
		// An upgrade needs HTTP/1 on both sides, and gRPC needs HTTP/2.
		client, transport.ForceAttemptHTTP2 = conn, conn.ConnectionState().NegotiatedProtocol == "h2"
	}
	server := &http.Server{
		MaxHeaderBytes: maxHeaderBytes, ReadHeaderTimeout: dialTimeout, ErrorLog: log.New(io.Discard, "", 0),
		HTTP2:       &http.HTTP2Config{MaxConcurrentStreams: maxStreams},
		BaseContext: func(net.Listener) context.Context { return f.ctx },
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if err := checkRequest(r); err != nil {
				g.fail(w, r, g.note(f.route.target, err))
				return
			}
			f.forward(w, r)
		}),
	}
	_ = server.Serve(&oneListener{client, closed}) // it ends when the connection is closed
	return nil
}

func (f *flow) acceptTLS(client net.Conn) (*tls.Conn, error) {
	g, t := f.gate, f.route.target
	a, err := g.authority()
	if err != nil {
		return nil, err
	}
	certificate, err := a.issue(t)
	if err != nil {
		return nil, err
	}
	conn := tls.Server(client, &tls.Config{Certificates: []tls.Certificate{certificate}, NextProtos: []string{"h2", "http/1.1"}, SessionTicketsDisabled: true})
	ctx, cancel := context.WithTimeout(f.ctx, dialTimeout)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, g.note(t, refusal(reasonTrust, "", "the client broke off TLS with the gateway, which adds the secret for %s; it must trust the certificates in $SSL_CERT_FILE, so restart it if it is older than the secret", t))
	}
	return conn, nil
}

// A oneListener accepts one connection, and fails once that has been closed.
type oneListener struct {
	conn   net.Conn
	closed <-chan struct{}
}

func (l *oneListener) Accept() (net.Conn, error) {
	if conn := l.conn; conn != nil {
		l.conn = nil
		return conn, nil
	}
	<-l.closed
	return nil, net.ErrClosed
}

func (*oneListener) Close() error   { return nil }
func (*oneListener) Addr() net.Addr { return &net.TCPAddr{} }
