package host

import (
	"context"
	"net"
	"net/http"
	"net/netip"

	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/peer"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// frontServer returns the HTTP server of the API's listener. Before the API's own
// chain, it takes out the requests of other replicas and those for sandboxes' ports.
func (s *system) frontServer(l *listener) *http.Server {
	server := s.opts.newHTTPServer(s.cluster.Admit(s.divertPorts(s.markInside(s.api)), s.onlyPorts()))
	server.ConnContext = rememberConnection
	l.connections.Watch(server)
	return server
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

// markInside marks the requests of a sandbox on the host's network, which can
// reach the server's own listener. That sandbox gets its own API there, like any other.
func (s *subsystems) markInside(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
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
		next.ServeHTTP(w, r)
	})
}
