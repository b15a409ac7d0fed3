package httpapi

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/config"
)

// Guard decides who may use the server. A valid token admits a request from
// anywhere. Without one, a request must not come from a web page of another
// origin, nor through a name that such a page could have pointed at this machine.
type Guard struct {
	config.Auth
	// Loopback says that the server listens on no other address.
	Loopback bool
}

func (g Guard) admit(w http.ResponseWriter, r *http.Request) error {
	if g.Token != "" && g.hasToken(r) {
		return nil
	}
	if origin := r.Header.Get("Origin"); !g.allowedOrigin(origin) {
		// Browsers leave Origin out of a simple GET, but say where it came from.
		site := r.Header.Get("Sec-Fetch-Site")
		if origin == "" && (site == "cross-site" || site == "same-site") || origin != "" && !sameOrigin(origin, r.Host) {
			return failure(http.StatusForbidden, "a web page of another origin (%.200q) needs a token, or an entry in auth.allowed_origins", origin)
		}
	}
	// A public server with a token has any number of names, and 401 says more.
	if (g.Token == "" || g.Loopback) && !g.allowedHost(r.Host) {
		return failure(http.StatusForbidden, "a request to the host name %.200q needs a token, or an entry in auth.allowed_hosts", r.Host)
	}
	if g.Token != "" {
		w.Header().Set("WWW-Authenticate", "Bearer")
		return failure(http.StatusUnauthorized, `the token is missing or wrong; send "Authorization: Bearer <AUTH_TOKEN>"`)
	}
	return nil
}

func (g Guard) hasToken(r *http.Request) bool {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	// Comparing hashes hides the token's length too.
	given, want := sha256.Sum256([]byte(strings.TrimSpace(token))), sha256.Sum256([]byte(g.Token))
	return subtle.ConstantTimeCompare(given[:], want[:]) == 1 && strings.EqualFold(scheme, "Bearer")
}

func sameOrigin(origin, host string) bool {
	u, err := url.Parse(origin)
	return err == nil && u.Host != "" && strings.EqualFold(u.Host, host)
}

func (g Guard) allowedOrigin(origin string) bool {
	return slices.ContainsFunc(g.AllowedOrigins, func(allowed string) bool {
		return strings.EqualFold(strings.TrimSuffix(allowed, "/"), origin)
	})
}

func (g Guard) allowedHost(hostPort string) bool {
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
func (g Guard) allowCrossOrigin(w http.ResponseWriter, r *http.Request) bool {
	origin := r.Header.Get("Origin")
	if !g.allowedOrigin(origin) {
		return false
	}
	w.Header().Set("Access-Control-Allow-Origin", origin)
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
