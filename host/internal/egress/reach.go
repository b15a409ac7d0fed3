package egress

import (
	"context"
	"errors"
	"net/netip"
	"net/url"
	"slices"
)

// Ports is a set of TCP ports: those of Only or, with All, every port but those of Except.
type Ports struct {
	All          bool
	Only, Except []uint16
}

// Reach says, with no lookup, on which ports a name may be reached. If there
// is none, it notes the refusal and returns it. A connection can still be
// refused for the addresses that the name turns out to have.
func (g *Gate) Reach(host string) (Ports, error) {
	name, addr, err := parseHost(host)
	if err != nil {
		return Ports{}, badRequest("%v", err)
	}
	t := target{name: name, addr: addr}
	current, err := g.rules()
	if err != nil {
		return Ports{}, err
	}
	ports := current.ports(t)
	if !ports.All && len(ports.Only) == 0 {
		return ports, g.note(t, current.permit(t, nil, nil, g.setting))
	}
	return ports, nil
}

// Ports is [Gate.Reach] as of the latest [Gate.Recheck]. It notes nothing, and does not read the policy again.
func (g *Gate) Ports(host string) Ports {
	g.settledMu.Lock()
	if g.settled == nil {
		g.settled, _ = g.rules() // an invalid policy reaches nothing
	}
	current := g.settled
	g.settledMu.Unlock()
	name, addr, err := parseHost(host)
	if current == nil || err != nil {
		return Ports{}
	}
	return current.ports(target{name: name, addr: addr})
}

// ports judges t's host on every port, given the addresses that it is known to have.
func (r *rules) ports(t target, addrs ...netip.Addr) Ports {
	reaches := func(port uint16) bool {
		to, _ := r.upgrade(target{t.name, t.addr, port})
		return r.permit(to, addrs, nil, func(string) string { return "" }) == nil
	}
	ports := Ports{All: reaches(0)}
	for _, port := range r.namedPorts() {
		if allowed := reaches(port); allowed && !ports.All {
			ports.Only = append(ports.Only, port)
		} else if !allowed && ports.All {
			ports.Except = append(ports.Except, port)
		}
	}
	return ports
}

// Exists looks up a name that may be reached. It returns false, and notes why, if there is
// surely no such host, or the name's addresses are refused on every port.
func (g *Gate) Exists(ctx context.Context, host string) bool {
	name, addr, err := parseHost(host)
	current, invalid := g.rules()
	if err != nil || invalid != nil {
		return false
	}
	t := target{name: name, addr: addr}
	if ports := current.ports(t); !ports.All && len(ports.Only) == 0 {
		return false
	}
	// Behind an upstream proxy the server's own resolver may know nothing, or hang.
	for _, scheme := range []string{"http", "https"} {
		if upstream, _ := g.proxy.upstream(&url.URL{Scheme: scheme, Host: name}); upstream != nil { // a connection reports a bad setting
			return true
		}
	}
	r, err := g.proxy.unresolved(target{name, addr, 443})
	if err == nil {
		err = g.proxy.resolve(ctx, &r)
	}
	if errors.Is(err, errNoSuchHost) {
		_ = g.note(t, &failure{text: err.Error(), reason: reasonUnreachable})
		return false
	}
	if ports := current.ports(t, r.addrs...); !ports.All && len(ports.Only) == 0 {
		// On a port that the name is allowed, the refusal is about its addresses.
		if only := current.ports(t).Only; len(only) > 0 {
			t.port = only[0]
		}
		_ = g.note(t, current.permit(t, r.addrs, nil, g.setting))
		return false
	}
	return true
}

// namedPorts returns the ports that the rules may treat unlike the rest.
func (r *rules) namedPorts() []uint16 {
	ports := []uint16{80, 443}
	for _, each := range slices.Concat(r.listed, r.deny) {
		if each.port != 0 {
			ports = append(ports, each.port)
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

// Check says, with no lookup, why a host and port may not be reached, and notes
// the refusal. It is for connections that are turned away before [Gate.Carry].
func (g *Gate) Check(host string, port uint16) error {
	name, addr, err := parseHost(host)
	if err != nil {
		return badRequest("%v", err)
	}
	t := target{name, addr, port}
	current, err := g.rules()
	if err != nil {
		return err
	}
	to, _ := current.upgrade(t)
	r, err := g.proxy.unresolved(to)
	if err != nil {
		return err
	}
	return g.note(t, g.permit(current, r))
}

// A Range is addresses that may be dialled on Port, or on any port if that is 0.
type Range struct {
	Prefix netip.Prefix
	Port   uint16
}

// notPublic holds the IPv4 ranges that [classify] refuses, beside those of reserved.
var notPublic = []string{"10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12", "192.168.0.0/16", "224.0.0.0/4"}

// Addresses returns the ranges that may be dialled by address. They can overlap,
// and can hold more than [Gate.Carry] lets through, but never less.
func (g *Gate) Addresses() []Range {
	current, err := g.rules()
	if err != nil || current.mode == None {
		return nil
	}
	var ranges []Range
	if current.mode == Public {
		ranges = []Range{{Prefix: netip.MustParsePrefix("0.0.0.0/0")}, {Prefix: globalV6}, {Prefix: nat64}}
	}
	for _, r := range current.listed {
		if r.name == "" && current.mode == Allow {
			ranges = append(ranges, Range{r.prefix, r.port})
		}
	}
	for _, prefix := range reserved {
		ranges = without(ranges, Range{Prefix: prefix})
	}
	for _, prefix := range notPublic {
		ranges = without(ranges, Range{Prefix: netip.MustParsePrefix(prefix)})
	}
	for _, r := range current.private {
		if r.name == "" {
			ranges = append(ranges, Range{r.prefix, r.port})
		}
	}
	for _, r := range current.deny {
		if r.name == "" {
			ranges = without(ranges, Range{r.prefix, r.port})
		}
	}
	for _, s := range current.secrets {
		if s.name == "" && s.port == 443 {
			ranges = append(ranges, Range{s.prefix, 80})
		}
	}
	return ranges
}

// without cuts a hole out of ranges. A hole of one port leaves a range of all ports whole.
func without(ranges []Range, hole Range) (rest []Range) {
	for _, r := range ranges {
		if hole.Port != 0 && hole.Port != r.Port || !r.Prefix.Overlaps(hole.Prefix) {
			rest = append(rest, r)
			continue
		}
		// What is left is the other half at each step from the range down to the hole.
		for bits := r.Prefix.Bits(); bits < hole.Prefix.Bits(); bits++ {
			raw := hole.Prefix.Addr().AsSlice()
			raw[bits/8] ^= 0x80 >> (bits % 8)
			addr, _ := netip.AddrFromSlice(raw)
			rest = append(rest, Range{netip.PrefixFrom(addr, bits+1).Masked(), r.Port})
		}
	}
	return rest
}

// OnChange has [Gate.Recheck] call changed, with no lock of the gate's held, each time that the policy may have changed.
func (g *Gate) OnChange(changed func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.watchers = append(g.watchers, changed)
}
