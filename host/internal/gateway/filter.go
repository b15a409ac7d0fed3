package gateway

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/runtimes"
)

// The filter only makes a refusal come early, at connect(), and the gate judges every connection that
// passes it. So where the rules would be too many, the filter lets more through.
const (
	// maxAddressRules is for plain addresses. The rest of the rules are for names.
	maxAddressRules = runtimes.MaxFilterRules / 2
	// filteredNames is how many of the most recently used names are filtered by port.
	filteredNames = 128
)

func (g *Gateway) updateFilter() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.updateFilterLocked()
}

// updateFilterLocked brings the driver's rules in line with the policy and the names. g.mu must be held.
func (g *Gateway) updateFilterLocked() {
	if g.closed {
		return
	}
	rules := append(g.nameRulesLocked(), addressRules(g.gate.Addresses())...)
	if slices.Equal(rules, g.filter) {
		return
	}
	if err := g.driver.Filter(rules); err != nil {
		g.log.Warn("a sandbox's gateway keeps its old filter, and may refuse what is now allowed", "error", err)
		return
	}
	g.filter = rules
}

// nameRulesLocked allows the made-up addresses, but for the ports on which their names are refused. g.mu must be held.
func (g *Gateway) nameRulesLocked() (rules []runtimes.FilterRule) {
	seen := 0
	for e := range g.names.all() {
		ports := g.gate.Ports(e.name)
		var own []runtimes.FilterRule
		for _, port := range slices.Concat(ports.Only, ports.Except) {
			own = append(own, runtimes.FilterRule{First: e.addr, Last: e.addr, Port: port, Allow: !ports.All})
		}
		if !ports.All {
			own = append(own, runtimes.FilterRule{First: e.addr, Last: e.addr})
		}
		if len(rules)+len(own) < runtimes.MaxFilterRules-maxAddressRules {
			rules = append(rules, own...)
		}
		if seen++; seen == filteredNames {
			break
		}
	}
	if seen == 0 {
		return nil
	}
	return append(rules, allow(runtimes.NameAddresses, 0))
}

// addressRules joins ranges that touch, since each rule adds to the time of a sandbox's start.
func addressRules(ranges []egress.Range) (rules []runtimes.FilterRule) {
	slices.SortFunc(ranges, func(a, b egress.Range) int {
		return cmp.Or(cmp.Compare(a.Port, b.Port), a.Prefix.Addr().Compare(b.Prefix.Addr()))
	})
	for _, r := range ranges {
		next := allow(r.Prefix, r.Port)
		if len(rules) == 0 || !touches(rules[len(rules)-1], next) {
			rules = append(rules, next)
		} else if last := &rules[len(rules)-1].Last; last.Less(next.Last) {
			*last = next.Last
		}
	}
	if len(rules) > maxAddressRules {
		return []runtimes.FilterRule{allow(netip.PrefixFrom(netip.IPv4Unspecified(), 0), 0), allow(netip.PrefixFrom(netip.IPv6Unspecified(), 0), 0)}
	}
	return rules
}

// touches reports whether b, which does not start before a, continues a.
func touches(a, b runtimes.FilterRule) bool {
	return a.Port == b.Port && (b.First.Compare(a.Last) <= 0 || b.First == a.Last.Next())
}

func allow(prefix netip.Prefix, port uint16) runtimes.FilterRule {
	raw := prefix.Addr().AsSlice()
	for bit := prefix.Bits(); bit < 8*len(raw); bit++ {
		raw[bit/8] |= 0x80 >> (bit % 8)
	}
	last, _ := netip.AddrFromSlice(raw) // it has an address's length
	return runtimes.FilterRule{First: prefix.Addr(), Last: last, Port: port, Allow: true}
}
