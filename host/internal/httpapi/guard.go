package httpapi

import (
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/keys"
	"github.com/sandhost/sandhost/host/internal/principal"
)

// Guard decides who may use the server. A valid credential admits a request from
// anywhere. Without one, a request must not come from a web page of another
// origin, nor through a name that such a page could have pointed at this machine.
type Guard struct {
	config.Auth
	// Loopback says that the server listens on no other address.
	Loopback bool
	// SandboxOf returns the id of the sandbox whose token this is, or "".
	SandboxOf func(token string) string
	// Signer returns the id of the sandbox, of that name or with "" of any, whose token passes a test, or "".
	Signer func(name string, signed func(token string) bool) string
	// Mark starts each ticket, to tell other replicas which one can check it.
	Mark string
	// Keys are the teams'. They are read only once [Guard.SetTeams] has given a team.
	Keys *keys.Store
	// FormerTeamClaims have named a JWT's team in earlier runs of the server. A JWT with one is never the operator's.
	FormerTeamClaims []string

	// teams is nil until the server has had one.
	teams   atomic.Pointer[map[string]config.Team]
	open    openRequests
	tickets tickets
	// searching is held while a signature is tried against every sandbox.
	searching sync.Mutex
}

// authenticate puts the caller's [principal.Principal] in the request's context, and takes the tokens out of the request.
func (c *chain) authenticate(next http.Handler) http.Handler {
	return step(func(x *exchange) error {
		caller, err := c.Guard.admit(x)
		if err != nil {
			return err
		}
		if id, confined := caller.SandboxID(); confined && x.named == "" && (x.signatureRule() != nil || x.link() != nil) {
			x.named = id // a signed URL or a link need not name its sandbox
		}
		caller.Span = x.span
		x.span.Set("sandhost.team", caller.Team())
		x.r = c.Guard.withoutCarriers(x.r, x.match.Value).WithContext(principal.NewContext(x.r.Context(), caller))
		// The replica that has admitted a request also ends it.
		if revocable(caller) && x.r.Context().Value(vouchedKey{}) == nil {
			return c.Guard.serveRevocably(x, caller, nil, next)
		}
		return x.pass(next)
	})
}

// admit returns who the caller is, or the error that turns it away.
func (g *Guard) admit(x *exchange) (principal.Principal, error) {
	w, r := x.w, x.r
	if inside := Inside(r.Context()); inside != nil {
		// A browser that runs in the sandbox is as open to other sites as any.
		caller := principal.Sandbox(inside.ID, "sandbox:"+inside.ID)
		caller.Address = "inside"
		return caller, g.checkSource(r, true)
	}
	if caller, ok := r.Context().Value(vouchedKey{}).(principal.Principal); ok {
		return caller, nil
	}
	if rule := x.signatureRule(); rule != nil && r.URL.Query().Has(rule.Query) {
		return g.admitSigned(r, rule, x.named)
	}
	if link := x.link(); link != nil {
		return g.admitLink(r.Context(), link, r.RemoteAddr)
	}
	caller, err := g.identify(r, x.path, x.match.Value)
	if visitor := x.visitor(); visitor != nil && errors.Is(err, errNoCredential) {
		caller, err = g.identifyVisitor(r.Context(), visitor)
	}
	if abi.CodeOf(err) == abi.CodeUnavailable { // the keys cannot be read, or the replica that could tell is lost
		return caller, err
	}
	caller.Address = r.RemoteAddr
	if _, confined := caller.SandboxID(); err == nil && (g.Enabled() || confined) {
		return caller, nil
	}
	// A public server with a token has any number of names, and 401 says more.
	if err := g.checkSource(r, !g.Enabled() || g.Loopback); err != nil {
		return caller, err
	}
	// Even with auth off, whoever holds a deleted sandbox's token must not land in a new one of its name.
	if g.Enabled() || errors.Is(err, errNoSandbox) {
		w.Header().Set("WWW-Authenticate", "Bearer")
		return caller, Failure(http.StatusUnauthorized, `%w; send "Authorization: Bearer <token>"`, err)
	}
	if x.site != nil && x.site.NeedsToken {
		return caller, Failure(http.StatusUnauthorized, "%w; this needs the sandbox's token, although the server has none", errNoCredential)
	}
	caller = principal.Operator("anonymous")
	caller.Address = r.RemoteAddr
	return caller, nil
}

// checkSource turns away a request without a credential that a web page could have made.
func (g *Guard) checkSource(r *http.Request, hostToo bool) error {
	if origin := r.Header.Get("Origin"); !g.allowedOrigin(origin) {
		// Browsers leave Origin out of a simple GET, but say where it came from.
		site := r.Header.Get("Sec-Fetch-Site")
		if origin == "" && (site == "cross-site" || site == "same-site") || origin != "" && !sameOrigin(origin, r.Host) {
			return Failure(http.StatusForbidden, "a web page of another origin (%.200q) needs a token, or an entry in auth.allowed_origins", origin)
		}
	}
	if hostToo && !g.allowedHost(r.Host) {
		return Failure(http.StatusForbidden, "a request to the host name %.200q needs a token, or an entry in auth.allowed_hosts", r.Host)
	}
	return nil
}

func sameOrigin(origin, host string) bool {
	u, err := url.Parse(origin)
	return err == nil && u.Host != "" && strings.EqualFold(u.Host, host)
}

func (g *Guard) allowedOrigin(origin string) bool {
	return slices.ContainsFunc(g.AllowedOrigins, func(allowed string) bool {
		return strings.EqualFold(strings.TrimSuffix(allowed, "/"), origin)
	})
}

func (g *Guard) allowedHost(hostPort string) bool {
	host := Hostname(hostPort)
	if _, err := netip.ParseAddr(host); err == nil || host == "localhost" || strings.HasSuffix(host, ".localhost") {
		return true
	}
	return slices.ContainsFunc(g.AllowedHosts, func(allowed string) bool {
		return strings.EqualFold(allowed, host) || strings.EqualFold(allowed, hostPort)
	})
}

// allowCrossOrigin lets the pages of allowed origins read replies. It reports
// whether the request was their preflight, which it has then answered.
func (g *Guard) allowCrossOrigin(w http.ResponseWriter, r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if !g.allowedOrigin(origin) {
		return false
	}
	w.Header().Set("Access-Control-Allow-Origin", origin)
	w.Header().Set("Access-Control-Expose-Headers", "*")
	w.Header().Add("Vary", "Origin")
	if r.Method != http.MethodOptions {
		return false
	}
	w.Header().Set("Access-Control-Allow-Methods", "GET, POST, PUT, PATCH, DELETE")
	w.Header().Set("Access-Control-Allow-Headers", r.Header.Get("Access-Control-Request-Headers"))
	w.Header().Set("Access-Control-Max-Age", "600")
	w.WriteHeader(http.StatusNoContent)
	return true
}
