package egress

import (
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/netip"
	"slices"

	"golang.org/x/net/http/httpguts"

	"github.com/sandhost/sandhost/runtimes"
)

// The modes of a [Policy].
const (
	None   = "none"   // reaches nothing
	Allow  = "allow"  // reaches the listed hosts
	Public = "public" // reaches every public address too
)

// A Policy says what a sandbox may reach. An entry is a host name,
// "*.example.com", an IP address or a CIDR range, with an optional port.
type Policy struct {
	Mode  string
	Allow []string
	// Private lists what may be reached although its address is not public.
	Private []string
	// Deny lists what may not be reached, whatever the rest says.
	Deny    []string
	Secrets []Secret
}

// A Secret is a header that the gate adds to HTTP and HTTPS requests for Host,
// which it sends on with TLS. Host is an entry, but not a CIDR range.
type Secret struct {
	Host          string
	Header, Value string
}

// String leaves the value out.
func (s Secret) String() string { return s.Header + " for " + s.Host }

// GoString leaves the value out.
func (s Secret) GoString() string { return s.String() }

// LogValue leaves the value out.
func (s Secret) LogValue() slog.Value { return slog.StringValue(s.String()) }

// LogValue leaves out the values of secrets, which a JSON log would show.
func (p Policy) LogValue() slog.Value { return slog.StringValue(fmt.Sprintf("%+v", p)) }

// Check returns an error that names the first bad entry.
func (p Policy) Check() error {
	_, err := p.parse()
	return err
}

// Within returns nil if p reaches nothing that ceiling does not, whatever the
// names in them resolve to.
func (p Policy) Within(ceiling Policy) error {
	asked, err := p.parse()
	if err != nil {
		return err
	}
	limit, err := ceiling.parse()
	if err != nil {
		return fmt.Errorf("the server's network ceiling: %w", err)
	}
	if asked.mode == None {
		return nil
	}
	if asked.mode == Public && limit.mode != Public {
		return fmt.Errorf("network mode %q is beyond the server's ceiling, %q", asked.mode, limit.mode)
	}
	for _, r := range asked.private {
		if limit.mode == None || !anyCovers(limit.private, r) {
			return fmt.Errorf("private entry %q is not among the private entries of the server's ceiling", r.entry)
		}
	}
	for _, r := range asked.listed {
		if !limit.lists(r) {
			return fmt.Errorf("host %q is beyond the server's ceiling, whose mode is %q", r.entry, limit.mode)
		}
	}
	return nil
}

// rules is a parsed Policy.
type rules struct {
	mode    string
	listed  []rule // from allow, private and secrets
	private []rule
	deny    []rule
	secrets []secretRule
}

type secretRule struct {
	rule
	Secret
}

func (p Policy) parse() (*rules, error) {
	if p.Mode != None && p.Mode != Allow && p.Mode != Public {
		return nil, fmt.Errorf("network mode %q is not %q, %q or %q", p.Mode, None, Allow, Public)
	}
	if n := len(p.Allow) + len(p.Private) + len(p.Deny) + len(p.Secrets); n > maxEntries {
		return nil, fmt.Errorf("a network policy has at most %d entries, not %d", maxEntries, n)
	}
	allow, err := parseRules("allow", p.Allow)
	if err != nil {
		return nil, err
	}
	private, err := parseRules("private", p.Private)
	if err != nil {
		return nil, err
	}
	deny, err := parseRules("deny", p.Deny)
	if err != nil {
		return nil, err
	}
	parsed := &rules{mode: p.Mode, listed: slices.Concat(allow, private), private: private, deny: deny}
	for _, secret := range p.Secrets {
		r, err := secret.parse()
		if err != nil {
			return nil, fmt.Errorf("secret for host %q: %w", secret.Host, err)
		}
		parsed.listed = append(parsed.listed, r)
		parsed.secrets = append(parsed.secrets, secretRule{r, secret})
	}
	return parsed, nil
}

func parseRules(list string, entries []string) ([]rule, error) {
	parsed := make([]rule, len(entries))
	for i, entry := range entries {
		var err error
		if parsed[i], err = parseRule(entry); err != nil {
			return nil, fmt.Errorf("%s entry %q: %w", list, entry, err)
		} else if list != "deny" && (rule{prefix: runtimes.NameAddresses}).covers(parsed[i]) {
			return nil, fmt.Errorf("%s entry %q: in a sandbox the addresses of %s stand for names, so list the name", list, entry, runtimes.NameAddresses)
		}
	}
	return parsed, nil
}

// parse quotes neither the value nor a bad header name, which may be a whole
// header line with the value in it.
func (s Secret) parse() (rule, error) {
	r, err := parseRule(s.Host)
	switch {
	case err != nil:
		return r, err
	case r.name == "" && !r.prefix.IsSingleIP():
		return r, errors.New("a secret needs a host, not a range of addresses")
	case !httpguts.ValidHeaderFieldName(s.Header):
		return r, errors.New("the header must be a name such as Authorization")
	case s.Value == "" || len(s.Value) > maxSecretBytes || !httpguts.ValidHeaderFieldValue(s.Value):
		return r, fmt.Errorf("the value must be 1 to %d bytes with no line break or control character", maxSecretBytes)
	}
	switch http.CanonicalHeaderKey(s.Header) {
	case "Host", "Connection", "Content-Length", "Transfer-Encoding", "Te", "Trailer", "Upgrade",
		"Keep-Alive", "Proxy-Authorization", "Proxy-Connection":
		return r, fmt.Errorf("the header %s belongs to the connection and cannot be set", s.Header)
	}
	r.port = securePort(r.port)
	return r, nil
}

// securePort is where a plain request for port goes once it carries a secret.
func securePort(port uint16) uint16 {
	if port == 80 {
		return 443
	}
	return port
}

func (r *rules) lists(other rule) bool {
	return r.mode == Public || r.mode == Allow && anyCovers(r.listed, other)
}

// secretsFor returns the secrets of a plain request that would be sent on to t.
func (r *rules) secretsFor(t target) []Secret {
	var found []Secret
	for _, s := range r.secrets {
		if s.covers(t.rule()) {
			found = append(found, s.Secret)
		}
	}
	return found
}

// upgrade returns where a plain HTTP request for t goes, and the secrets that it gets on the way.
func (r *rules) upgrade(t target) (target, []Secret) {
	secure := target{t.name, t.addr, securePort(t.port)}
	if secrets := r.secretsFor(secure); len(secrets) > 0 && !anyCovers(r.deny, t.rule()) {
		return secure, secrets
	}
	return t, nil
}

// denial returns the entry of deny that matches t or one of its addresses, or "".
func (r *rules) denial(t target, addrs []netip.Addr) string {
	forms := []rule{t.rule()}
	for _, addr := range addrs {
		forms = append(forms, target{addr: addr, port: t.port}.rule(), target{addr: unwrap(addr), port: t.port}.rule())
		if addr.IsUnspecified() { // which the kernel takes for loopback
			forms = append(forms, target{addr: netip.AddrFrom4([4]byte{127, 0, 0, 1}), port: t.port}.rule(), target{addr: netip.IPv6Loopback(), port: t.port}.rule())
		}
	}
	for _, denied := range r.deny {
		if slices.ContainsFunc(forms, denied.covers) {
			return denied.entry
		}
	}
	return ""
}

// permit judges t, given the addresses that it is known to have.
func (r *rules) permit(t target, addrs, own []netip.Addr, setting func(string) string) error {
	if r.mode == None {
		return refusal(reasonMode, setting("mode"), "this sandbox has no network; to reach %s, set %s to %s or %s", t, setting("mode"), Allow, Public)
	}
	if entry := r.denial(t, addrs); entry != "" {
		return refusal(reasonDenied, setting("deny"), "%s is denied; to reach it, remove %q from %s", t, entry, setting("deny"))
	}
	for _, addr := range addrs {
		class := classify(addr, own)
		if class == "" || anyCovers(r.private, t.rule()) || anyCovers(r.private, target{addr: addr, port: t.port}.rule()) {
			continue
		}
		// The address of a name stays unsaid, or a refusal would map the private network.
		return refusal(reasonPrivate, setting("private"), "%s leads to %s; to reach it, add it to %s", t, class, setting("private"))
	}
	if !r.lists(t.rule()) {
		return refusal(reasonAllow, setting("allow"), "%s is not an allowed host; to reach it, add it to %s", t, setting("allow"))
	}
	return nil
}
