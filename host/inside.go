package host

import (
	"context"
	"net"
	"net/http"
	"net/netip"

	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/peer"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// serveInside answers on the server's port in a sandbox's own network. One port
// does for both its API and its proxy, as requests to a proxy differ in form.
func (s *Server) serveInside(sb *sandbox.Sandbox, listeners []net.Listener, proxy http.Handler) (stop func()) {
	server := s.newHTTPServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect || r.URL.IsAbs() && !sandbox.IsOwnAPI(r.URL, s.port()) {
			proxy.ServeHTTP(w, r)
			return
		}
		s.api.ServeHTTP(w, r)
	}))
	server.BaseContext = func(net.Listener) context.Context { return httpapi.FromInside(context.Background(), sb) }
	for _, l := range listeners {
		go func() { _ = server.Serve(egress.LimitClients(l)) }() // ends when it is closed
	}
	return func() { _ = server.Close() } // its clients have been killed
}

type connectionKey struct{}

// connection finds out, at its first request, whether a sandbox has made it.
type connection struct {
	local, remote net.Addr
	known         bool
	from          *sandbox.Sandbox
}

func rememberConnection(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, connectionKey{}, &connection{local: conn.LocalAddr(), remote: conn.RemoteAddr()})
}

// serveOutside answers on the server's own listener, which a sandbox on the
// host's network can reach too. It gets its own API there, like any other.
func (s *Server) serveOutside(w http.ResponseWriter, r *http.Request) {
	if s.servePort(w, r, false) {
		return
	}
	c := r.Context().Value(connectionKey{}).(*connection)
	if !c.known {
		if ownerOf := s.fleet.OnHostNetwork(); ownerOf != nil {
			address := func(a net.Addr) netip.AddrPort { return a.(*net.TCPAddr).AddrPort() }
			socket, local := peer.Find(address(c.remote), address(c.local))
			if local {
				c.from = ownerOf(socket.Inode)
			}
			// One that has hung up, or hidden its socket, could be any sandbox's.
			if c.from == nil && local && (socket.Inode == 0 || s.fleet.IsSandboxUser(socket.UID)) || !local && address(c.remote).Addr().IsLoopback() {
				panic(http.ErrAbortHandler)
			}
		}
		c.known = true
	}
	if c.from != nil {
		r = r.WithContext(httpapi.FromInside(r.Context(), c.from))
	}
	s.api.ServeHTTP(w, r)
}
