package egress

import (
	"net/netip"
	"slices"
	"strings"
)

// A claim is the host that a client names inside a connection.
type claim struct {
	name string
	// tls tells a ClientHello from an HTTP request, and first says that the connection began with it.
	tls, first bool
}

// checksNames reports whether the policy could refuse a [claim].
func (g *Gate) checksNames() bool {
	current, err := g.rules()
	return err != nil || current.mode != Public || slices.ContainsFunc(current.deny, func(r rule) bool { return r.name != "" })
}

// claim judges a host that the client has named, and keeps it for [Gate.Recheck].
func (f *flow) claim(c claim) error {
	g := f.gate
	g.mu.Lock()
	r := g.flows[f]
	known := slices.ContainsFunc(r.claims, func(earlier claim) bool { return earlier.name == c.name && earlier.tls == c.tls })
	if !known {
		r.claims = append(slices.Clip(r.claims[max(0, len(r.claims)-maxClaims):]), c)
		r.beganWithClaim = r.beganWithClaim || c.first
		g.flows[f] = r
	}
	g.mu.Unlock()
	if known {
		return nil
	}
	current, err := g.rules()
	if err == nil {
		err = g.permit(current, r)
	}
	return g.note(r.target, err)
}

// permitClaim judges a host that a client has named in a connection to t.
func (r *rules) permitClaim(t target, c claim, setting func(string) string) error {
	where := "the HTTP request"
	if c.tls {
		where = "TLS"
	}
	if _, err := netip.ParseAddr(c.name); err == nil || c.name == "" {
		// TLS cannot name an address. Java sends no name that lacks a dot, and many
		// database and mail clients send none when they turn to TLS after a greeting.
		if r.mode == Allow && c.tls && c.first && strings.Contains(t.name, ".") {
			return refusal(reasonName, "", "TLS to %s names no host; have the client send the name (SNI), or list the server's address and connect to that", t)
		}
		return nil
	}
	name, addr, err := parseHost(c.name)
	named := target{name, addr, t.port}
	switch entry := r.denial(named, nil); {
	case err != nil && r.mode == Allow:
		return refusal(reasonName, "", "%s to %s names something that is not a host", where, t)
	case err != nil:
		return nil
	case entry != "":
		return refusal(reasonDenied, setting("deny"), "%s to %s names %s, which is denied; to reach it, remove %q from %s", where, t, named.host(), entry, setting("deny"))
	case !r.lists(named.rule()):
		return refusal(reasonName, setting("allow"), "%s to %s names %s, which is not an allowed host; to reach it, add it to %s", where, t, named.host(), setting("allow"))
	}
	return nil
}
