package image

import (
	"encoding/hex"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

// The library refuses a redirect or a token service at any private address, even one that the operator
// has listed. So it is shown such an address as a made-up name, and the gate alone judges the address.

const aliasSuffix = ".alias.invalid"

var realmPattern = regexp.MustCompile(`(?i)\brealm="([^"]*)"`)

// aliasHosts rewrites the URLs that a reply points to, unless they are the registry's own.
func aliasHosts(header http.Header, registry string) {
	alias := func(text string) string {
		u, err := url.Parse(text)
		if err != nil || u.Host == registry {
			return text
		} else if _, err := netip.ParseAddr(u.Hostname()); err != nil && u.Hostname() != "localhost" {
			return text
		}
		return strings.Replace(text, u.Host, hex.EncodeToString([]byte(u.Host))+aliasSuffix, 1)
	}
	if location := header.Get("Location"); location != "" {
		header.Set("Location", alias(location))
	}
	challenges := header.Values("WWW-Authenticate")
	for i, challenge := range challenges {
		if m := realmPattern.FindStringSubmatch(challenge); m != nil {
			challenges[i] = strings.Replace(challenge, m[1], alias(m[1]), 1)
		}
	}
}

// withRealHost undoes [aliasHosts] for a request.
func withRealHost(r *http.Request) *http.Request {
	encoded, aliased := strings.CutSuffix(r.URL.Host, aliasSuffix)
	host, err := hex.DecodeString(encoded)
	if !aliased || err != nil {
		return r
	}
	r = r.Clone(r.Context())
	r.URL.Host, r.Host = string(host), string(host)
	return r
}
