package runtimes

import (
	"net"
	"net/netip"
)

// ResolvConf is the /etc/resolv.conf of a sandbox that has a network of its own. It names [Resolver].
const ResolvConf = `# Sandhost resolves only the names that this sandbox's network policy allows.
# To see why a name or connection was refused, and what would allow it:
#   curl "$SANDBOX_BASE_URL/v1/network/refusals"
nameserver ` + resolverHost + "\n"

const resolverHost = "127.0.0.11"

// The addresses in a sandbox that has a [Gateway].
var (
	// Resolver is where its programs send DNS queries.
	Resolver = netip.MustParseAddrPort(resolverHost + ":53")
	// NameAddresses holds the made-up addresses that stand for names. The range counts as public,
	// so programs that refuse private addresses accept it, and no private network needs it.
	NameAddresses = netip.MustParsePrefix("29.128.0.0/10")
	// OwnIPv4 and OwnIPv6 are the sandbox's own addresses besides loopback. No name is given OwnIPv4.
	OwnIPv4 = NameAddresses.Addr().Next()
	OwnIPv6 = netip.MustParseAddr("fd73:616e:6468::1")
)

// Gateway catches a sandbox's DNS queries and its TCP connections to the outside, and hands
// them to the host. Other traffic to the outside fails at once. It ends with its machine.
type Gateway interface {
	// Serve starts to pass traffic to a handler, and returns. It is called once,
	// before anything is accepted from [View.Listeners].
	Serve(GatewayHandler)
	// Filter replaces the rules for new connections, of which there are at most [MaxFilterRules].
	// The first rule that matches decides. A connection that no rule allows fails at connect().
	Filter([]FilterRule) error
}

// MaxFilterRules is the most rules that [Gateway.Filter] takes.
const MaxFilterRules = 512

// FilterRule allows or refuses TCP connections by their destination.
type FilterRule struct {
	// First and Last are the ends of a range of addresses of one family.
	First, Last netip.Addr
	// Port is zero for every port.
	Port  uint16
	Allow bool
}

// GatewayHandler is the host's side of a [Gateway]. Its methods are called concurrently, and must not wait on the network.
type GatewayHandler interface {
	// Connection takes over a TCP connection that the sandbox made to an outside address or to [Resolver].
	Connection(conn net.Conn, to netip.AddrPort)
	// Query answers a UDP message to [Resolver], now or later. It must not keep the message.
	Query(message []byte, reply func([]byte))
	// Refused reports a connection that the filter refused. In a flood, some go unreported.
	Refused(to netip.AddrPort)
}
