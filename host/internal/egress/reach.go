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
	current, err := g.settledRules()
	if err != nil {
		return Ports{}, err
	}
	ports := current.ports(t)
	if !ports.All && len(ports.Only) == 0 {
		return ports, g.note(t, current.permit(t, nil, nil, g.setting))
	}
	return ports, nil
}

// settledRules returns the rules as of the latest [Gate.Recheck], so that a DNS query need not parse the policy.
func (g *Gate) settledRules() (_ *rules, err error) {
	g.settledMu.Lock()
	defer g.settledMu.Unlock()
	if g.settled == nil {
		g.settled, err = g.rules()
	}
	return g.settled, err
}

// Ports is [Gate.Reach], but notes nothing.
func (g *Gate) Ports(host string) Ports {
	current, invalid := g.settledRules()
	name, addr, err := parseHost(host)
	if invalid != nil || err != nil {
		return Ports{}
	}
	return current.ports(target{name: name, addr: addr})
}

// Lists reports whether any entry of the policy, deny included, matches a name on some port.
func (g *Gate) Lists(name string) bool {
	current, err := g.settledRules()
	return err == nil && len(current.portsOfEntries(target{name: name}, false)) > 0
}

// ports judges t's host on every port, given the addresses that it is known to have.
func (r *rules) ports(t target, addrs ...netip.Addr) Ports {
	reaches := func(port uint16) bool {
		to, _ := r.upgrade(target{t.name, t.addr, port})
		return r.permit(to, addrs, nil, func(string) string { return "" }) == nil
	}
	ports := Ports{All: reaches(0)}
	named := append(r.portsOfEntries(t, len(addrs) > 0), 80, 443)
	slices.Sort(named)
	for _, port := range slices.Compact(named) { // port 0 adds nothing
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
	current, invalid := g.settledRules()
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

// portsOfEntries returns the port, or 0, of each entry that matches t's host. With anyAddress, every entry of addresses counts.
func (r *rules) portsOfEntries(t target, anyAddress bool) (ports []uint16) {
	for _, entries := range [][]rule{r.listed, r.deny} {
		for _, entry := range entries {
			t.port = entry.port
			if anyAddress && entry.name == "" || entry.covers(t.rule()) {
				ports = append(ports, entry.port)
			}
		}
	}
	return ports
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
	for _, class := range notPublic {
		for _, prefix := range class.prefixes {
			ranges = without(ranges, Range{Prefix: prefix})
		}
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
