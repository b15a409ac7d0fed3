package tproxy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
)

// A guest kernel has a network stack of its own, and sends whole frames. A veth pair joins the namespace
// of its runtime to that of the gateway. Both ends have fixed addresses, so neither asks for its neighbour.
const (
	// Loopback has the index 1.
	guestLink, gatewayLink = 100, 101
	// vethPeer is VETH_INFO_PEER of linux/veth.h.
	vethPeer = 1
)

var (
	guestMAC, gatewayMAC = []byte{2, 0, 0, 0, 0, 2}, []byte{2, 0, 0, 0, 0, 1}
	// The guest's next hops. No interface needs to have them.
	hopIPv4, hopIPv6 = netip.MustParseAddr("169.254.0.1"), netip.MustParseAddr("fe80::1")
)

// GuestResolver takes the place of [runtimes.Resolver], which would be on the guest's own loopback.
var GuestResolver = netip.AddrPortFrom(hopIPv4, runtimes.Resolver.Port())

const create = unix.NLM_F_CREATE | unix.NLM_F_EXCL

func native(n uint32) []byte { return binary.NativeEndian.AppendUint32(nil, n) }

// linkHeader is a struct ifinfomsg that sets flags.
func linkHeader(index, flags uint32) []byte {
	return append(append(append(make([]byte, 4), native(index)...), native(flags)...), native(flags)...)
}

func addressFamily(addr netip.Addr) byte {
	if addr.Is4() {
		return unix.AF_INET
	}
	return unix.AF_INET6
}

func (r *requests) addNeighbour(link uint32, addr netip.Addr, mac []byte) {
	ndmsg := binary.NativeEndian.AppendUint16(append([]byte{addressFamily(addr), 0, 0, 0}, native(link)...), unix.NUD_PERMANENT)
	r.add(unix.RTM_NEWNEIGH, create, append(ndmsg, 0, 0), attribute(unix.NDA_DST, addr.AsSlice()), attribute(unix.NDA_LLADDR, mac))
}

// JoinGuest gives the namespace of a routing socket an eth0 with the sandbox's own addresses.
// Its default routes lead to the namespace of a process, in which [Open] must then be told of a guest.
func JoinGuest(routes *os.File, gatewayPID int) error {
	var pair requests
	peer := append(linkHeader(gatewayLink, 0), pair.encode(
		attribute(unix.IFLA_IFNAME, text("guest")), attribute(unix.IFLA_ADDRESS, gatewayMAC), attribute(unix.IFLA_NET_NS_PID, native(uint32(gatewayPID))))...)
	kind := pair.encode(attribute(unix.IFLA_INFO_KIND, text("veth")), attribute(unix.IFLA_INFO_DATA, pair.encode(attribute(vethPeer, peer))))
	pair.add(unix.RTM_NEWLINK, create, linkHeader(guestLink, unix.IFF_UP),
		attribute(unix.IFLA_IFNAME, text("eth0")), attribute(unix.IFLA_ADDRESS, guestMAC), attribute(unix.IFLA_LINKINFO, kind))
	if err := pair.send(routes); errors.Is(err, unix.EOPNOTSUPP) {
		return fmt.Errorf("making a veth pair: %w; let the kernel load the module veth", err)
	} else if err != nil {
		return fmt.Errorf("making a veth pair: %w", err)
	}
	if err := routeOut(routes, runtimes.OwnIPv4, hopIPv4); err != nil {
		return fmt.Errorf("adding routes: %w", err)
	}
	_ = routeOut(routes, runtimes.OwnIPv6, hopIPv6) // the host may have no IPv6
	return nil
}

func routeOut(routes *os.File, own, hop netip.Addr) error {
	var r requests
	family := addressFamily(own)
	ifaddrmsg := append([]byte{family, byte(own.BitLen()), unix.IFA_F_NODAD, unix.RT_SCOPE_UNIVERSE}, native(guestLink)...)
	r.add(unix.RTM_NEWADDR, create, ifaddrmsg, attribute(unix.IFA_LOCAL, own.AsSlice()))
	r.addNeighbour(guestLink, hop, gatewayMAC)
	rtmsg := []byte{family, 0, 0, 0, unix.RT_TABLE_MAIN, unix.RTPROT_BOOT, unix.RT_SCOPE_UNIVERSE, unix.RTN_UNICAST}
	r.add(unix.RTM_NEWROUTE, create, append(rtmsg, native(unix.RTNH_F_ONLINK)...), attribute(unix.RTA_OIF, native(guestLink)), attribute(unix.RTA_GATEWAY, hop.AsSlice()))
	return r.send(routes)
}

// addGuestRoutes is [addRoutes] for a gateway with a guest. Every address is local but the guest's.
func addGuestRoutes(socket *os.File, targets []netip.AddrPort) error {
	var r requests
	r.add(unix.RTM_NEWLINK, 0, linkHeader(gatewayLink, unix.IFF_UP))
	for _, target := range targets {
		own := runtimes.OwnIPv6
		if target.Addr().Is4() {
			own = runtimes.OwnIPv4
		}
		family := addressFamily(own)
		r.addNeighbour(gatewayLink, own, guestMAC)
		toGuest := []byte{family, byte(own.BitLen()), 0, 0, unix.RT_TABLE_LOCAL, unix.RTPROT_BOOT, unix.RT_SCOPE_LINK, unix.RTN_UNICAST, 0, 0, 0, 0}
		r.add(unix.RTM_NEWROUTE, create, toGuest, attribute(unix.RTA_DST, own.AsSlice()), attribute(unix.RTA_OIF, native(gatewayLink)))
		rest := []byte{family, 0, 0, 0, unix.RT_TABLE_LOCAL, unix.RTPROT_BOOT, unix.RT_SCOPE_HOST, unix.RTN_LOCAL, 0, 0, 0, 0}
		r.add(unix.RTM_NEWROUTE, create, rest, attribute(unix.RTA_OIF, native(1)))
	}
	return r.send(socket)
}
