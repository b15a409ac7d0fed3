package ports

import (
	"cmp"
	"errors"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

// A sandbox with a [fleet.PortAccess] also has numbered host names, PORT-ID.DOMAIN, which
// SDKs put together by themselves. Those have no token in the URL, and no cookie.

var numberedPattern = regexp.MustCompile(`^([1-9]\d{0,4})-(sb-[a-z0-9-]{16,20})$`)

func parseNumbered(label string) (Target, bool) {
	m := numberedPattern.FindStringSubmatch(label)
	if m == nil {
		return Target{}, false
	}
	t := Target{Sandbox: m[2], Name: m[1], Numbered: true}
	return t, t.port() != 0
}

// Domain returns the DOMAIN of the numbered host names, for a client that knows the API as apiURL, or "" if there is none.
func Domain(settings config.Ports, apiURL string) string {
	public, subdomains, _ := settings.Public() // checked already
	api, err := url.Parse(apiURL)
	switch {
	case !settings.Enabled:
		return ""
	case subdomains:
		return public.Host
	case err != nil || !isLoopback(api.Host):
		return ""
	case api.Port() == "":
		return localDomain
	}
	return net.JoinHostPort(localDomain, api.Port())
}

var errNoHeader = errors.New("the sandbox's ports are not public, and the header with its token is missing or wrong")

var errNotLocal = errors.New("a host name under localhost is public only on the server's own machine; send the header with the sandbox's token, or give ports.public_url a wildcard")

// fromThisMachine reports whether a request has come over loopback, and through no proxy that says so.
func fromThisMachine(r *http.Request) bool {
	peer, _ := netip.ParseAddrPort(r.RemoteAddr) // the zero address is not loopback
	has := func(name string) bool { return r.Header.Get(name) != "" }
	return peer.Addr().IsLoopback() && !slices.ContainsFunc([]string{"Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP"}, has)
}

// admitNumbered is [visit.admit] for a numbered host name.
func (v *visit) admitNumbered(sandboxes Fleet) (err error) {
	if v.access, err = sandboxes.PortAccess(v.Sandbox); err != nil {
		return err
	}
	switch token := v.r.Header.Get(v.access.TokenHeader); {
	case token != "" && (sandboxes.Signer(v.Sandbox, fleet.IsVisitorToken(token)) == v.Sandbox || sandboxes.SandboxOf(token) == v.Sandbox):
	case !v.access.Public:
		return errNoHeader
	case !v.published && !fromThisMachine(v.r): // any client can claim a name under localhost
		return errNotLocal
	}
	v.key, err = sandboxes.PortKey(v.Sandbox, true)
	v.expires = time.Now().AddDate(1, 0, 0)
	return err
}

// adapt applies a sandbox's access settings, if any, to the request that its program gets.
func adapt(out *http.Request, access *fleet.PortAccess, t Target) {
	if access == nil {
		return
	}
	out.Header.Del(access.TokenHeader)
	if host := access.HostFor(t.Name); host != "" {
		out.Host = host
	}
	if slices.Contains(access.TLS, int(t.port())) {
		out.URL.Scheme = "https"
	}
}

// numberedFailure returns the status and JSON body of a failure on a numbered host name.
func numberedFailure(words *manifest.PortErrors, t Target, status int, err error) (int, []byte) {
	var message string
	if code := abi.CodeOf(err); code == abi.CodeNotFound || code == abi.CodeConflict {
		status, message = http.StatusBadGateway, words.Missing
	} else if errors.Is(err, errClosedPort) {
		message = words.Closed
	}
	return status, words.Fill(status, cmp.Or(message, err.Error()), err.Error(), t.Sandbox, t.port())
}
