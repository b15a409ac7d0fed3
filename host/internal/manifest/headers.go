package manifest

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"
)

// KeyHeader carries a token on every route, as Authorization does.
const KeyHeader = "X-Aio-Api-Key"

// maxTokenHeaders bounds a manifest's token_headers, and its token_query.
const maxTokenHeaders = 8

// headerFamily leaves out the headers that HTTP and the server give a meaning.
var headerFamily = regexp.MustCompile(`^x-[a-z0-9-]+-\*$`)

// isCredentialHeader takes a name in lower case.
func isCredentialHeader(name string) bool {
	return slices.Contains([]string{"authorization", "proxy-authorization", "cookie", strings.ToLower(KeyHeader)}, name)
}

// prepareTokenHeaders checks token_headers, and puts them in lower case. The routes must be prepared.
func (m *Manifest) prepareTokenHeaders() error {
	if len(m.TokenHeaders) > maxTokenHeaders {
		return fmt.Errorf("may have at most %d entries", maxTokenHeaders)
	}
	// The server acts on these itself, or a browser sends them unasked.
	taken := []string{"authorization", "proxy-authorization", "cookie", "host", "origin", "referer", "connection", "upgrade", "transfer-encoding", "expect"}
	for i, header := range m.TokenHeaders {
		name := strings.ToLower(header)
		if !httpguts.ValidHeaderFieldName(name) || slices.Contains(taken, name) || strings.HasPrefix(name, "sec-") || strings.HasPrefix(name, "content-") {
			return fmt.Errorf(`%q cannot carry a token; name a header such as "X-API-Key"`, header)
		}
		for _, route := range m.Routes {
			if slices.Contains(route.Headers, name) {
				return fmt.Errorf("plugins may not see a token, and route %s %s lists the %s header", route.Method, route.Path, name)
			}
		}
		m.TokenHeaders[i] = name
	}
	return nil
}

// checkTokenQuery checks token_query. The routes must be prepared.
func (m *Manifest) checkTokenQuery() error {
	if len(m.TokenQuery) > maxTokenHeaders {
		return fmt.Errorf("may have at most %d entries", maxTokenHeaders)
	}
	for _, name := range m.TokenQuery {
		if name == "" || name == "ticket" {
			return fmt.Errorf("%q cannot carry a token", name)
		}
		for _, route := range m.Routes {
			if route.InQuery(name) {
				return fmt.Errorf("plugins may not see a token, and route %s %s takes %s from the query", route.Method, route.Path, name)
			}
		}
	}
	return nil
}
