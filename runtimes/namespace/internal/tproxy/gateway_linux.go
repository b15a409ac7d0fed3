// Package tproxy is the [runtimes.Gateway] of a network namespace.
//
// A route makes every address local there, and nftables hands each outgoing TCP connection
// to the listeners that the server already has on the sandbox's loopback. So the gateway
// takes no TCP port of its own. A connection's local address says where it was going.
package tproxy

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
)

// Gateway implements [runtimes.Gateway].
type Gateway struct {
	// Listeners replace those given to [Open]. They accept only connections to their own addresses.
	Listeners []net.Listener

	// ready is closed when the set-up has ended, perhaps in failure.
	ready   chan struct{}
	failure error

	queries, replies *os.File
	// log reports refused connections, if logs is set. The kernel may lack that.
	log     *os.File
	logs    bool
	handler runtimes.GatewayHandler
	// resolver is where the sandbox sends its queries.
	resolver netip.AddrPort

	rulesMu sync.Mutex
	rules   *os.File
}

// Open begins to set up the namespace of the sockets that [pid1.Request.Gateway] brought, and takes them over.
// The listeners are TCP ones on that namespace's loopback: one of IPv4, and then perhaps one of IPv6.
// With guest, connections come from the other end of [JoinGuest], and not from the namespace itself.
func Open(sockets []int, listeners []net.Listener, guest bool) *Gateway {
	file := func(place int) *os.File { return os.NewFile(uintptr(sockets[place]), "gateway") }
	g := &Gateway{
		rules: file(pid1.RulesSocket), log: file(pid1.LogSocket), queries: file(pid1.QuerySocket), replies: file(pid1.ReplySocket),
		ready: make(chan struct{}), resolver: runtimes.Resolver,
	}
	if guest {
		g.resolver = GuestResolver
	}
	var targets []netip.AddrPort
	for _, l := range listeners {
		tcp := l.(*net.TCPListener)
		// The option of IPv4 does for IPv6 too.
		if err := control(tcp, makeTransparent); err != nil {
			g.failure = fmt.Errorf("making a listener transparent: %w", err)
		}
		targets, g.Listeners = append(targets, addressOf(tcp.Addr())), append(g.Listeners, listener{tcp, g})
	}
	// This overlaps with the rest of the sandbox's start.
	go func() {
		defer close(g.ready)
		routes := file(pid1.RoutesSocket)
		defer routes.Close()
		if g.failure == nil {
			g.failure = g.setUp(routes, targets, guest)
		}
	}()
	return g
}

// Wait returns when the gateway is set up. If that has failed, only its listeners and Close work.
func (g *Gateway) Wait() error {
	<-g.ready
	return g.failure
}

func (g *Gateway) setUp(routes *os.File, targets []netip.AddrPort, guest bool) error {
	if err := control(g.queries, bindForQueries); err != nil {
		return fmt.Errorf("listening for DNS: %w", err)
	}
	g.logs = subscribeToLog(g.log) == nil
	hook, route := uint32(unix.NF_INET_LOCAL_OUT), addRoutes
	if guest {
		hook, route = unix.NF_INET_PRE_ROUTING, addGuestRoutes
	}
	// The rules come before the routes, without which nothing is sent to an outside address.
	if err := g.commit(baseRules(targets, g.resolver, g.logs, hook)); err != nil {
		return fmt.Errorf("adding nftables rules: %w", err)
	}
	if err := route(routes, targets); err != nil {
		return fmt.Errorf("adding routes: %w", err)
	}
	return nil
}

func makeTransparent(fd int) error {
	return unix.SetsockoptInt(fd, unix.SOL_IP, unix.IP_TRANSPARENT, 1)
}

// Serve implements [runtimes.Gateway].
func (g *Gateway) Serve(handler runtimes.GatewayHandler) {
	g.handler = handler
	go g.readQueries()
	if g.logs {
		go g.readLog()
	}
}

// Filter implements [runtimes.Gateway].
func (g *Gateway) Filter(rules []runtimes.FilterRule) error {
	if len(rules) > runtimes.MaxFilterRules {
		return fmt.Errorf("a gateway's filter has at most %d rules, not %d", runtimes.MaxFilterRules, len(rules))
	}
	return g.commit(filterRules(rules))
}

// Close frees the gateway but for its listeners. It does not wait: closing a netfilter
// socket takes an RCU grace period whenever any namespace has just changed its rules.
func (g *Gateway) Close() {
	go func() {
		<-g.ready
		for _, socket := range []*os.File{g.queries, g.replies, g.log, g.rules} {
			_ = socket.Close() // nothing is left to write
		}
	}()
}

// listener hands the connections that nftables diverted to it to the gateway's handler.
type listener struct {
	*net.TCPListener
	gateway *Gateway
}

func (l listener) Accept() (net.Conn, error) {
	for {
		conn, err := l.TCPListener.Accept()
		if err != nil {
			return nil, err
		}
		switch to := addressOf(conn.LocalAddr()); {
		case to == addressOf(l.Addr()):
			return conn, nil
		case l.gateway.handler == nil:
			conn.Close()
		case to == l.gateway.resolver:
			l.gateway.handler.Connection(conn, runtimes.Resolver)
		default:
			l.gateway.handler.Connection(conn, to)
		}
	}
}

func addressOf(tcp net.Addr) netip.AddrPort {
	address := tcp.(*net.TCPAddr).AddrPort()
	return netip.AddrPortFrom(address.Addr().Unmap(), address.Port())
}

// receive waits for a datagram. It fails once the socket is closed.
func receive(socket *os.File, buffer []byte) (n int, from unix.Sockaddr, err error) {
	raw, err := socket.SyscallConn()
	if err != nil {
		return 0, nil, err
	}
	closed := raw.Read(func(fd uintptr) bool {
		// Any other error is about one datagram, or says that some were lost.
		for {
			if n, from, err = unix.Recvfrom(int(fd), buffer, 0); err == nil || errors.Is(err, unix.EAGAIN) {
				return err == nil
			}
		}
	})
	return n, from, closed
}
