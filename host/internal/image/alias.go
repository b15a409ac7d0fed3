package image

import (
	"encoding/hex"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
)

// Package transport of go-containerregistry refuses a redirect, or a token service ("realm"), whose host is a private
// address or localhost. It has no option for those that the operator has listed in images.private. So it is
// shown such a host as a made-up name, and the gate alone judges the address.

const aliasSuffix = ".alias.invalid"

var realmPattern = regexp.MustCompile(`(?i)\brealm="([^"]*)"`)

// aliasHosts rewrites the URLs that a reply points to, unless they are the registry's own.
func (t *guardedTransport) aliasHosts(header http.Header) {
	alias := func(text string) string {
		u, err := url.Parse(text)
		if err != nil || u.Host == t.registry {
			return text
		} else if _, err := netip.ParseAddr(u.Hostname()); err != nil && u.Hostname() != "localhost" {
			return text
		}
		madeUp := hex.EncodeToString([]byte(u.Host)) + aliasSuffix
		t.aliases.Store(madeUp, u.Host)
		return strings.Replace(text, u.Host, madeUp, 1)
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

// withRealHost gives a request the host that an alias of this pull stands for.
func (t *guardedTransport) withRealHost(r *http.Request) *http.Request {
	host, aliased := t.aliases.Load(r.URL.Host)
	if !aliased {
		return r
	}
	r = r.Clone(r.Context())
	r.URL.Host, r.Host = host.(string), host.(string)
	return r
}
