package tproxy

import (
	"encoding/binary"
	"net/netip"
	"os"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
)

// Sizes of headers, and offsets in them.
const (
	ipv4Header, ipv4Protocol, ipv4Source, ipv4Destination = 20, 9, 12, 16
	ipv6Header, ipv6Protocol, ipv6Destination             = 40, 6, 24
	udpHeader, destinationPort, udpLength                 = 8, 2, 4
)

const (
	// queryPort takes the queries for port 53, which stays free for the sandbox. It lies above the ephemeral ports.
	queryPort = 61953
	// maxQuery is as much of a query as is read. Its question comes first, and is shorter.
	maxQuery = 512
)

func bindForQueries(fd int) error {
	if err := makeTransparent(fd); err != nil {
		return err
	}
	return unix.Bind(fd, &unix.SockaddrInet4{Addr: runtimes.Resolver.Addr().As4(), Port: queryPort})
}

func (g *Gateway) readQueries() {
	buffer := make([]byte, maxQuery)
	for {
		n, from, err := receive(g.queries, buffer)
		if err != nil {
			return
		}
		if client, ok := from.(*unix.SockaddrInet4); ok {
			g.handler.Query(buffer[:n], func(reply []byte) { g.reply(client, reply) })
		}
	}
}

// reply sends a whole packet, because it must come from port 53, to which no socket is bound.
// The kernel fills in the IP header's length and checksum, and UDP may do without a checksum.
func (g *Gateway) reply(to *unix.SockaddrInet4, message []byte) {
	const versionAndLength, timeToLive = 0x45, 64
	packet := append(make([]byte, ipv4Header+udpHeader), message...)
	packet[0], packet[ipv4Protocol-1], packet[ipv4Protocol] = versionAndLength, timeToLive, unix.IPPROTO_UDP
	copy(packet[ipv4Source:], g.resolver.Addr().AsSlice())
	copy(packet[ipv4Destination:], to.Addr[:])
	udp := packet[ipv4Header:]
	binary.BigEndian.PutUint16(udp, g.resolver.Port())
	binary.BigEndian.PutUint16(udp[destinationPort:], uint16(to.Port))
	binary.BigEndian.PutUint16(udp[udpLength:], uint16(len(udp)))
	// The client asks again if this is lost.
	_ = control(g.replies, func(fd int) error { return unix.Sendto(fd, packet, 0, &unix.SockaddrInet4{Addr: to.Addr}) })
}

// From linux/netfilter/nfnetlink_log.h.
const (
	logConfigure                      = unix.NFNL_SUBSYS_ULOG<<8 | 1
	logCommand, logMode, logThreshold = 1, 2, 5
	logBind, logCopyPacket            = 1, 2
	logPayload                        = 9
)

const (
	logGroup = 0
	// loggedBytes of a packet hold its destination's address and port.
	loggedBytes = 64
)

// subscribeToLog has the kernel send the start of each packet that a rule logs, with no delay.
func subscribeToLog(socket *os.File) error {
	var r requests
	r.add(logConfigure, 0, netfilterHeader(unix.AF_UNSPEC, logGroup), attribute(logCommand, []byte{logBind}),
		attribute(logMode, append(number(loggedBytes), logCopyPacket, 0)), attribute(logThreshold, number(1)))
	return r.send(socket)
}

func (g *Gateway) readLog() {
	const headers = unix.NLMSG_HDRLEN + 4
	buffer := make([]byte, 512)
	for {
		n, _, err := receive(g.log, buffer)
		if err != nil {
			return
		}
		end := min(n, int(binary.NativeEndian.Uint32(buffer)))
		attributes, _ := netlink.UnmarshalAttributes(buffer[min(headers, end):end]) // a message that was cut short reports nothing
		for _, a := range attributes {
			if a.Type != logPayload {
				continue
			}
			if to, ok := destinationOf(a.Data); ok {
				g.handler.Refused(to)
			}
		}
	}
}

// destinationOf reads the start of a TCP packet of either family.
func destinationOf(packet []byte) (to netip.AddrPort, ok bool) {
	var addr netip.Addr
	var tcp int
	switch {
	case len(packet) >= ipv4Header && packet[0]>>4 == 4:
		addr, tcp = netip.AddrFrom4([4]byte(packet[ipv4Destination:])), 4*int(packet[0]&0xf)
	case len(packet) >= ipv6Header && packet[ipv6Protocol] == unix.IPPROTO_TCP:
		addr, tcp = netip.AddrFrom16([16]byte(packet[ipv6Destination:])), ipv6Header
	}
	if !addr.IsValid() || len(packet) < tcp+destinationPort+2 {
		return to, false
	}
	return netip.AddrPortFrom(addr, binary.BigEndian.Uint16(packet[tcp+destinationPort:])), true
}
