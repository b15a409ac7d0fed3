package egress

import (
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
)

// A rule is one entry of a policy's list.
type rule struct {
	entry  string       // as it was written
	name   string       // a host name, or ".example.com" for those below it
	prefix netip.Prefix // where there is no name
	port   uint16       // 0 for any
}

func parseRule(entry string) (r rule, err error) {
	r.entry = entry
	if strings.Contains(entry, "://") {
		return r, errors.New("give the host alone, not a URL")
	}
	host, port, hasPort := cutPort(entry)
	if hasPort {
		if r.port, err = parsePort(port); err != nil {
			return r, err
		}
	}
	if strings.Contains(host, "/") {
		prefix, err := netip.ParsePrefix(host)
		if err != nil || prefix.Addr().Is4In6() {
			return r, errors.New("not a CIDR range such as 10.0.0.0/8")
		}
		r.prefix = prefix.Masked()
		return r, nil
	}
	host, wildcard := strings.CutPrefix(host, "*.")
	if strings.Contains(host, "*") {
		return r, errors.New("a wildcard has the form *.example.com")
	}
	name, addr, err := parseHost(host)
	switch {
	case err != nil:
		return r, err
	case wildcard && addr.IsValid():
		return r, errors.New("a wildcard needs a host name; give addresses as a CIDR range")
	case wildcard:
		r.name = "." + name
	case !addr.IsValid():
		r.name = name
	case addr.Is4() && !strings.Contains(host, ":") && host != addr.String():
		// "8080" or "10.1" is far more often a slip than a short address.
		return r, errors.New("give an IPv4 address as four decimal numbers")
	default:
		r.prefix = netip.PrefixFrom(addr, addr.BitLen())
	}
	return r, nil
}

func cutPort(entry string) (host, port string, found bool) {
	if host, port, err := net.SplitHostPort(entry); err == nil {
		return host, port, true
	}
	if strings.HasPrefix(entry, "[") && strings.HasSuffix(entry, "]") {
		return entry[1 : len(entry)-1], "", false
	}
	if slash, colon := strings.Index(entry, "/"), strings.LastIndex(entry, ":"); slash >= 0 && colon > slash {
		return entry[:colon], entry[colon+1:], true
	}
	return entry, "", false
}

// covers reports whether r matches everything that other does.
func (r rule) covers(other rule) bool {
	switch {
	case r.port != 0 && r.port != other.port:
		return false
	case r.name == "":
		return other.name == "" && r.prefix.Bits() <= other.prefix.Bits() && r.prefix.Contains(other.prefix.Addr())
	case r.name[0] == '.':
		return strings.HasSuffix(other.name, r.name)
	}
	return r.name == other.name
}

// rule returns the rule that matches t alone.
func (t target) rule() rule {
	return rule{name: t.name, prefix: netip.PrefixFrom(t.addr, t.addr.BitLen()), port: t.port}
}

// Common returns the entries of either list that an entry of the other covers,
// and so only what both match. A bad entry matches nothing.
func Common(a, b []string) (common []string) {
	parse := func(entries []string) (parsed []rule) {
		for _, entry := range entries {
			if r, err := parseRule(entry); err == nil {
				parsed = append(parsed, r)
			}
		}
		return parsed
	}
	var kept []rule
	keep := func(list, other []rule) {
		for _, r := range list {
			if anyCovers(other, r) && !anyCovers(kept, r) {
				kept, common = append(kept, r), append(common, r.entry)
			}
		}
	}
	first, second := parse(a), parse(b)
	keep(first, second)
	keep(second, first)
	return common
}

func anyCovers(list []rule, other rule) bool {
	return slices.ContainsFunc(list, func(r rule) bool { return r.covers(other) })
}
