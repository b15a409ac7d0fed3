package egress

import (
	"net/netip"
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
	reaches := func(port uint16) bool {
		to, _ := current.upgrade(target{name, addr, port})
		return current.permit(to, nil, nil, g.setting) == nil
	}
	ports := Ports{All: reaches(0)}
	for _, port := range current.namedPorts() {
		if allowed := reaches(port); allowed && !ports.All {
			ports.Only = append(ports.Only, port)
		} else if !allowed && ports.All {
			ports.Except = append(ports.Except, port)
		}
	}
	if !ports.All && len(ports.Only) == 0 {
		return ports, g.note(t, current.permit(t, nil, nil, g.setting))
	}
	return ports, nil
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

func (g *Gate) note(_ target, err error) error { return err }
