package ports

import (
	"cmp"
	"maps"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/host/internal/httpapi"
)

// sharedPolicy gives a page on the origin that all targets share an origin of its own, without storage.
const sharedPolicy = "sandbox allow-scripts allow-forms allow-popups allow-modals allow-downloads"

// inertPolicy lets a page do nothing.
const inertPolicy = "sandbox; default-src 'none'"

// rewrite makes the request that the program gets, which has no credential of ours.
func (p *Proxy) rewrite(pr *httputil.ProxyRequest, v *visit, to Backend) {
	out := pr.Out
	pr.SetXForwarded()
	// The URL's host only keeps the connections of different sandboxes apart.
	out.URL = &url.URL{Scheme: "http", Host: v.Sandbox + ":" + strconv.Itoa(int(to.Port)), RawPath: v.path, RawQuery: v.r.URL.RawQuery}
	out.URL.Path, _ = url.PathUnescape(v.path) // the server has parsed it
	out.Host = v.hostFor(to)
	out.Header.Set("X-Forwarded-Host", v.origin.Host)
	out.Header.Set("X-Forwarded-Proto", v.origin.Scheme)
	adapt(out, v.access, v.Target)
	p.RemoveTokens(out)
	if from, err := url.Parse(out.Referer()); err == nil {
		if token, _ := cutToken(from.EscapedPath()); token != "" {
			out.Header.Del("Referer")
		}
	}
	var cookies []string
	if cookie := to.Header.Get("Cookie"); cookie != "" {
		cookies = append(cookies, cookie)
	}
	// On a shared host they would be those of every program there, whatever its port.
	for pair := range strings.SplitSeq(strings.Join(out.Header.Values("Cookie"), ";"), ";") {
		if pair = strings.TrimSpace(pair); v.own && pair != "" && !isOurCookie(pair) {
			cookies = append(cookies, pair)
		}
	}
	for name, values := range to.Header {
		out.Header[name] = values
	}
	if out.Header.Del("Cookie"); len(cookies) > 0 {
		out.Header.Set("Cookie", strings.Join(cookies, "; "))
	}
}

// hostFor returns the Host that the program gets.
func (v *visit) hostFor(to Backend) string { return cmp.Or(to.Header.Get("Host"), v.origin.Host) }

// isOurCookie takes NAME=VALUE. A browser sends a cookie without a name as its value alone.
func isOurCookie(pair string) bool {
	return strings.HasPrefix(strings.TrimPrefix(strings.TrimLeft(pair, "= \t"), hostOnly), cookieStem)
}

// confine takes from a reply what would act beyond its target.
func (v *visit) confine(h http.Header, to Backend) {
	for name := range h {
		switch name {
		// These reach other hosts or ports, or command a reverse proxy in front.
		case "Clear-Site-Data", "Strict-Transport-Security", "Alt-Svc", "Nel", "Report-To", "X-Accel-Redirect", "X-Sendfile", errorHeader:
			delete(h, name)
		}
	}
	cookies := h.Values("Set-Cookie")
	h.Del("Set-Cookie")
	switch {
	case v.onAPI:
		// Here nothing may run, and which pages may read a reply is the API's to say.
		maps.DeleteFunc(h, func(name string, _ []string) bool {
			return strings.HasPrefix(name, "Access-Control-") || name == "Service-Worker-Allowed"
		})
		h.Set("Content-Security-Policy", inertPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		if v.portInHeader { // or a cache could keep the reply as the API's own for this path
			h.Set("Cache-Control", "no-store")
			h.Add("Vary", httpapi.PortHeader)
		}
	case v.own:
		h.Set("Origin-Agent-Cluster", "?1") // or document.domain could join it to a sibling
		for _, cookie := range cookies {
			if !isOurCookie(cookie) {
				h.Add("Set-Cookie", withoutDomain(cookie))
			}
		}
	default:
		h.Add("Content-Security-Policy", sharedPolicy)
	}
	if v.token != "" {
		h.Set("Referrer-Policy", "no-referrer")
	} else {
		h.Add("Cache-Control", "private") // or a cache in front would give it to those without the cookie
	}
	if location := h.Get("Location"); location != "" {
		h.Set("Location", v.relocate(location, to))
	}
}

func withoutDomain(cookie string) string {
	parts := strings.Split(cookie, ";")
	attributes := slices.DeleteFunc(parts[1:], func(attribute string) bool {
		name, _, _ := strings.Cut(attribute, "=")
		return strings.EqualFold(strings.TrimSpace(name), "domain")
	})
	return strings.Join(parts[:1+len(attributes)], ";")
}

// relocate keeps a program's redirect to itself within the URL that the client has.
func (v *visit) relocate(location string, to Backend) string {
	u, err := url.Parse(location)
	if err != nil {
		return location
	}
	itself := strings.EqualFold(u.Host, v.origin.Host) || strings.EqualFold(u.Host, v.hostFor(to)) ||
		u.Port() == strconv.Itoa(int(to.Port)) && (isLoopback(u.Host) || u.Hostname() == "0.0.0.0")
	if absolutePath := u.Scheme == "" && u.Host == "" && strings.HasPrefix(u.Path, "/"); !itself && !absolutePath {
		return location
	}
	prefix := v.origin.String() + v.prefix
	if v.token != "" {
		prefix += tokenMark + v.token
	}
	u.Scheme, u.Host, u.User = "", "", nil
	return prefix + u.String()
}
