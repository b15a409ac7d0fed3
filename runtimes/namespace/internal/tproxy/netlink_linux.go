package tproxy

import (
	"cmp"
	"encoding/binary"
	"errors"
	"net/netip"
	"os"
	"slices"
	"syscall"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
)

// control calls do with a socket's descriptor, which stays open meanwhile.
func control(socket syscall.Conn, do func(fd int) error) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	closed := raw.Control(func(fd uintptr) { err = do(int(fd)) })
	return cmp.Or(closed, err)
}

// requests are netlink messages that are sent in one write. The libraries' own
// connections would not do, as they cannot take a socket that another process opened.
type requests struct {
	data []byte
	err  error
}

// add appends a message, whose body is a fixed header and attributes.
func (r *requests) add(kind, flags uint16, header []byte, attributes ...netlink.Attribute) {
	body := slices.Concat(header, r.encode(attributes...))
	r.data = binary.NativeEndian.AppendUint32(r.data, uint32(unix.NLMSG_HDRLEN+len(body)))
	r.data = binary.NativeEndian.AppendUint16(r.data, kind)
	r.data = binary.NativeEndian.AppendUint16(r.data, flags|unix.NLM_F_REQUEST)
	r.data = append(r.data, make([]byte, 8)...) // no sequence number, and no port
	r.data = append(r.data, body...)
}

func (r *requests) encode(attributes ...netlink.Attribute) []byte {
	data, err := netlink.MarshalAttributes(attributes)
	r.err = cmp.Or(r.err, err)
	return data
}

func attribute(kind uint16, data []byte) netlink.Attribute {
	return netlink.Attribute{Type: kind, Data: data}
}

// send returns the first failure. The kernel does the work during
// the write and answers only failures, so there is nothing to wait for.
func (r *requests) send(socket *os.File) error {
	if r.err != nil {
		return r.err
	}
	return control(socket, func(fd int) error {
		// A batch of rules must fit in the buffer as a whole.
		if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_SNDBUF, len(r.data)); err != nil {
			return err
		}
		_, failure := unix.Write(fd, r.data)
		for {
			var reply [unix.NLMSG_HDRLEN + 4]byte // the rest quotes the request
			switch _, err := unix.Read(fd, reply[:]); {
			case errors.Is(err, unix.EAGAIN):
				return failure
			case errors.Is(err, unix.ENOBUFS): // more failures than fit, and the first are still there
			case err != nil:
				return err
			case failure == nil && binary.NativeEndian.Uint16(reply[4:]) == unix.NLMSG_ERROR:
				failure = unix.Errno(-int32(binary.NativeEndian.Uint32(reply[unix.NLMSG_HDRLEN:])))
			}
		}
	})
}

// addRoutes makes every address local, in each family that has a target. It also gives loopback an address
// of that family, without which the C library takes the family to be unreachable. That goes for IPv6
// too: with IPv4 alone, "localhost" would mean ::1 to a server that listens and 127.0.0.1 to its client.
func addRoutes(socket *os.File, targets []netip.AddrPort) error {
	loopback := binary.NativeEndian.AppendUint32(nil, 1) // its index in every namespace
	var r requests
	for _, target := range targets {
		family, own := byte(unix.AF_INET6), runtimes.OwnIPv6
		route := []netlink.Attribute{attribute(unix.RTA_OIF, loopback)}
		if target.Addr().Is4() {
			family, own = unix.AF_INET, runtimes.OwnIPv4
			route = append(route, attribute(unix.RTA_PREFSRC, own.AsSlice()))
		}
		ifaddrmsg := append([]byte{family, byte(own.BitLen()), unix.IFA_F_NODAD, unix.RT_SCOPE_UNIVERSE}, loopback...)
		r.add(unix.RTM_NEWADDR, create, ifaddrmsg, attribute(unix.IFA_LOCAL, own.AsSlice()))
		rtmsg := []byte{family, 0, 0, 0, unix.RT_TABLE_LOCAL, unix.RTPROT_BOOT, unix.RT_SCOPE_HOST, unix.RTN_LOCAL, 0, 0, 0, 0}
		r.add(unix.RTM_NEWROUTE, create, rtmsg, route...)
	}
	return r.send(socket)
}
