package manifest

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// sandboxMark stands for a sandbox's id or name in [Site.Host].
const sandboxMark = "{sandbox}"

// Site is a set of routes that a request chooses by its host name, its headers or its query.
// Their paths conflict with no others, and are not read for a sandbox's prefix.
type Site struct {
	// Host is the first label of the host name, such as "api" or "8000-{sandbox}".
	Host string `toml:"host"`
	// Headers chooses the site too, if the request has them all. The value "*" is any.
	Headers map[string]string `toml:"headers"`
	// Query chooses the site too, if the URL has a parameter of this name.
	Query string `toml:"query"`
	// SandboxHeader names the request's sandbox, unless its host name does.
	SandboxHeader string `toml:"sandbox_header"`
	// MissingStatus is the status for a sandbox that is gone, or that a passive route finds asleep.
	MissingStatus int `toml:"missing_status"`
	// NeedsToken refuses a request without a valid token or signature, even with auth off.
	NeedsToken bool `toml:"needs_token"`
	// ErrorBody replaces the plugin's.
	ErrorBody ErrorBody `toml:"error_body"`

	host *regexp.Regexp
}

var hostPattern = regexp.MustCompile(`^[a-z0-9-]*(\{sandbox\})?[a-z0-9-]*$`)

// prepareSites checks the sites, and the routes' use of them. The token headers must be prepared.
func (m *Manifest) prepareSites() error {
	if !m.PortErrors.valid() {
		return errors.New(`port_errors.body must be JSON, such as {"error": "{message}"}`)
	}
	for _, name := range slices.Sorted(maps.Keys(m.Sites)) {
		if err := m.Sites[name].prepare(m.TokenHeaders); err != nil {
			return fmt.Errorf("site %q: %w", name, err)
		}
	}
	for _, r := range m.Routes {
		if r.Site != "" && m.Sites[r.Site] == nil {
			return fmt.Errorf("route %s %s: there is no [sites.%s]", r.Method, r.Path, r.Site)
		}
		if r.VisitorHeader != "" && (r.Site == "" || !m.Sites[r.Site].NamesSandbox() || !slices.Contains(m.TokenHeaders, strings.ToLower(r.VisitorHeader))) {
			return fmt.Errorf("route %s %s: visitor_header must be among token_headers, and needs a site that names a sandbox", r.Method, r.Path)
		}
	}
	return nil
}

func (s *Site) prepare(tokenHeaders []string) error {
	switch {
	case s.Host == "" && len(s.Headers) == 0 && s.Query == "":
		return errors.New("query, host or headers is required")
	case !hostPattern.MatchString(s.Host) || s.Host != "" && strings.Trim(strings.Replace(s.Host, sandboxMark, "", 1), "-") == "":
		return errors.New(`host must be the first label of a host name, with some fixed text, such as "api" or "8000-{sandbox}"`)
	case s.MissingStatus != 0 && (s.MissingStatus < 400 || s.MissingStatus > 599 || !s.NamesSandbox()):
		return errors.New("missing_status is from 400 to 599, and needs sandbox_header or {sandbox} in host")
	case !s.ErrorBody.valid():
		return errors.New(`error_body must be JSON, such as {"error": "{message}"}`)
	}
	names := slices.Sorted(maps.Keys(s.Headers))
	if s.SandboxHeader != "" {
		names = append(names, s.SandboxHeader)
	}
	for _, name := range names {
		// A replica that gets the request forwarded would not see a credential.
		if lower := strings.ToLower(name); !httpguts.ValidHeaderFieldName(name) || isCredentialHeader(lower) || slices.Contains(tokenHeaders, lower) {
			return fmt.Errorf("%q is not a header that can choose a site or a sandbox", name)
		}
	}
	if s.Host != "" {
		s.host = regexp.MustCompile("^" + strings.Replace(s.Host, sandboxMark, "([a-z0-9-]+)", 1) + `\.`)
	}
	return nil
}

// NamesSandbox reports whether the site's routes run in a sandbox that the request names.
func (s *Site) NamesSandbox() bool {
	return s.SandboxHeader != "" || strings.Contains(s.Host, sandboxMark)
}

// Match reports whether a request is for the site, and returns the sandbox that it names, if any.
// Hostname is in lower case.
func (s *Site) Match(hostname string, header http.Header, address *url.URL) (sandbox string, ok bool) {
	if s.host != nil {
		if m := s.host.FindStringSubmatch(hostname); len(m) > 1 {
			return m[1], true
		} else if m != nil {
			return header.Get(s.SandboxHeader), true
		}
	}
	if s.Query != "" && address.Query().Has(s.Query) {
		return header.Get(s.SandboxHeader), true
	}
	for name, want := range s.Headers {
		if got := header.Get(name); got == "" || want != "*" && got != want {
			return "", false
		}
	}
	return header.Get(s.SandboxHeader), len(s.Headers) > 0
}

// Collides reports whether two sites are chosen by the same host, headers or query.
func (s *Site) Collides(other *Site) bool {
	canonical := func(headers map[string]string) map[string]string {
		out := map[string]string{}
		for name, value := range headers {
			out[strings.ToLower(name)] = value
		}
		return out
	}
	return s.Host != "" && s.Host == other.Host || s.Query != "" && s.Query == other.Query ||
		len(s.Headers) > 0 && maps.Equal(canonical(s.Headers), canonical(other.Headers))
}
