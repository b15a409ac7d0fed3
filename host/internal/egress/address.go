package egress

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/net/idna"
)

// A target is where a sandbox asks to go, in the one spelling that is both
// checked and sent on.
type target struct {
	name string     // empty for an address
	addr netip.Addr // invalid for a name
	port uint16     // 0 while a name is only being looked up
}

func (t target) host() string {
	if t.addr.IsValid() {
		return t.addr.String()
	}
	return t.name
}

func (t target) String() string {
	if t.port == 0 {
		return t.host()
	}
	return net.JoinHostPort(t.host(), strconv.Itoa(int(t.port)))
}

func parseTarget(host, port string) (t target, err error) {
	if t.port, err = parsePort(port); err != nil {
		return t, err
	}
	t.name, t.addr, err = parseHost(host)
	return t, err
}

func parsePort(text string) (uint16, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, errors.New("the port must be a number from 1 to 65535")
	}
	return uint16(port), nil
}

// parseHost returns a lower-case ASCII name, or else an address.
func parseHost(host string) (string, netip.Addr, error) {
	var none netip.Addr
	if addr, err := netip.ParseAddr(host); err == nil {
		if addr.Zone() != "" {
			return "", none, errors.New("an address cannot have a zone")
		}
		return "", addr.Unmap(), nil
	}
	if strings.ContainsFunc(host, func(r rune) bool { return r > 0x7f }) {
		ascii, err := idna.Lookup.ToASCII(host)
		if err != nil {
			return "", none, errors.New("not a valid international host name")
		}
		host = ascii
	}
	host = strings.TrimSuffix(strings.ToLower(host), ".")
	if len(host) > 253 {
		return "", none, errors.New("a host name has at most 253 characters")
	}
	labels := strings.Split(host, ".")
	for _, label := range labels {
		if label == "" || len(label) > 63 || strings.Trim(label, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
			return "", none, errors.New("not a host name or an IP address")
		}
	}
	// A C resolver or an upstream proxy would read such a name as an address.
	if isNumber(labels[len(labels)-1]) {
		addr, err := numericAddress(labels)
		return "", addr, err
	}
	return host, none, nil
}

func isNumber(label string) bool {
	if hex, ok := strings.CutPrefix(label, "0x"); ok {
		return strings.Trim(hex, "0123456789abcdef") == ""
	}
	return strings.Trim(label, "0123456789") == ""
}

// numericAddress reads the forms of inet_aton: up to four decimal, octal or
// hexadecimal parts, of which the last fills the bytes that remain.
func numericAddress(parts []string) (netip.Addr, error) {
	malformed := errors.New("not a valid IPv4 address")
	if len(parts) > 4 {
		return netip.Addr{}, malformed
	}
	var whole uint64
	for i, part := range parts {
		bits := 8
		if i == len(parts)-1 {
			bits = 32 - 8*i
		}
		n, err := strconv.ParseUint(part, 0, bits)
		if err != nil || !isNumber(part) {
			return netip.Addr{}, malformed
		}
		whole = whole<<bits | n
	}
	return netip.AddrFrom4([4]byte{byte(whole >> 24), byte(whole >> 16), byte(whole >> 8), byte(whole)}), nil
}

var (
	nat64     = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour = netip.MustParsePrefix("2002::/16")
	globalV6  = netip.MustParsePrefix("2000::/3")
)

// notPublic holds the ranges that only private opens. The first that matches names an address.
var notPublic = []struct {
	what     string
	prefixes []netip.Prefix
}{
	{"a loopback address", prefixes("127.0.0.0/8", "::1/128")},
	{"the unspecified address", prefixes("0.0.0.0/32", "::/128")},
	{"a private address", prefixes("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7")},
	{"a link-local address", prefixes("169.254.0.0/16", "fe80::/10")},
	{"a multicast address", prefixes("224.0.0.0/4", "ff00::/8")},
	{"a carrier-grade NAT address", prefixes("100.64.0.0/10")},
	{reservedAddress, prefixes(
		"0.0.0.0/8", "192.0.0.0/24", "192.0.2.0/24", "192.88.99.0/24", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24", "240.0.0.0/4",
		"168.63.129.16/32", // how an Azure machine reaches its hypervisor
		"2001::/23",        // Teredo is in here
		"2001:db8::/32", "3fff::/20",
	)},
}

const reservedAddress = "a reserved address"

func prefixes(texts ...string) (parsed []netip.Prefix) {
	for _, text := range texts {
		parsed = append(parsed, netip.MustParsePrefix(text))
	}
	return parsed
}

// classify says what keeps an address from being public, or "" if it is
// public. own holds the addresses of this machine.
func classify(addr netip.Addr, own []netip.Addr) string {
	addr = addr.WithZone("").Unmap()
	for _, class := range notPublic {
		if slices.ContainsFunc(class.prefixes, func(p netip.Prefix) bool { return p.Contains(addr) }) {
			return class.what
		}
	}
	switch {
	case slices.Contains(own, addr):
		return "an address of the server"
	case unwrap(addr) != addr:
		return classify(unwrap(addr), own)
	case !addr.Is4() && !globalV6.Contains(addr):
		return reservedAddress
	}
	return ""
}

// unwrap returns the IPv4 address inside a NAT64 or 6to4 address, or else addr.
func unwrap(addr netip.Addr) netip.Addr {
	switch raw := addr.As16(); {
	case nat64.Contains(addr):
		return netip.AddrFrom4([4]byte(raw[12:]))
	case sixToFour.Contains(addr):
		return netip.AddrFrom4([4]byte(raw[2:6]))
	}
	return addr
}

// interfaceAddresses is asked anew for each connection, since a machine gains
// addresses while the server runs.
func interfaceAddresses() ([]netip.Addr, error) {
	all, err := net.InterfaceAddrs()
	if err != nil {
		return nil, fmt.Errorf("cannot list the server's own addresses: %w", err)
	}
	var own []netip.Addr
	for _, each := range all {
		if network, ok := each.(*net.IPNet); ok {
			if addr, ok := netip.AddrFromSlice(network.IP); ok {
				own = append(own, addr.Unmap())
			}
		}
	}
	return own, nil
}
