package httpapi

import (
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/config"
)

// Guard decides who may use the server. A valid credential admits a request from
// anywhere. Without one, a request must not come from a web page of another
// origin, nor through a name that such a page could have pointed at this machine.
type Guard struct {
	config.Auth
	// Loopback says that the server listens on no other address.
	Loopback bool

	tickets tickets
}

// admit returns who the caller is, or the error that turns it away.
func (g *Guard) admit(w http.ResponseWriter, r *http.Request) (subject string, err error) {
	if g.Enabled() {
		if subject, err = g.identify(r); err == nil {
			return subject, nil
		}
	}
	if origin := r.Header.Get("Origin"); !g.allowedOrigin(origin) {
		// Browsers leave Origin out of a simple GET, but say where it came from.
		site := r.Header.Get("Sec-Fetch-Site")
		if origin == "" && (site == "cross-site" || site == "same-site") || origin != "" && !sameOrigin(origin, r.Host) {
			return "", Failure(http.StatusForbidden, "a web page of another origin (%.200q) needs a token, or an entry in auth.allowed_origins", origin)
		}
	}
	// A public server with a token has any number of names, and 401 says more.
	if (!g.Enabled() || g.Loopback) && !g.allowedHost(r.Host) {
		return "", Failure(http.StatusForbidden, "a request to the host name %.200q needs a token, or an entry in auth.allowed_hosts", r.Host)
	}
	if g.Enabled() {
		w.Header().Set("WWW-Authenticate", "Bearer")
		return "", Failure(http.StatusUnauthorized, `%v; send "Authorization: Bearer <token>"`, err)
	}
	return "anonymous", nil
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
	host := strings.TrimSuffix(strings.ToLower((&url.URL{Host: hostPort}).Hostname()), ".")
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
