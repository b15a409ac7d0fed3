package httpapi

import (
	"encoding/hex"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/keys"
	"github.com/sandhost/sandhost/host/internal/manifest"
)

// keyParameter carries a token in the query, as AIO Sandbox's clients may send it.
const keyParameter = "api_key"

// tokensOf returns what a request offers as a token, in the order in which it is tried.
func tokensOf(r *http.Request, query url.Values, endpoint broker.Endpoint) (tokens []string) {
	if scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "Bearer") {
		tokens = append(tokens, token)
	}
	tokens = append(tokens, r.Header.Get(manifest.KeyHeader))
	for _, name := range endpoint.TokenHeaders {
		tokens = append(tokens, r.Header.Get(name), fromHex(r.Header.Get(name)))
	}
	for _, name := range endpoint.TokenQuery {
		tokens = append(tokens, query.Get(name), fromHex(query.Get(name)))
	}
	tokens = append(tokens, query.Get(keyParameter))
	for i, token := range tokens {
		tokens[i] = strings.TrimSpace(token)
	}
	return slices.DeleteFunc(tokens, func(token string) bool { return token == "" })
}

// fromHex returns the token in a key of the form PREFIX_HEX, or "". That form is for SDKs that check how a key looks.
func fromHex(key string) string {
	_, digits, _ := strings.Cut(strings.TrimSpace(key), "_")
	token, err := hex.DecodeString(digits)
	if err != nil {
		return ""
	}
	return string(token)
}

// BasicUser returns the name in a Basic Authorization header that has no password, or "".
func BasicUser(r *http.Request) string {
	if user, password, _ := r.BasicAuth(); password == "" {
		return user
	}
	return ""
}

// isToken reports whether text admits to the API or to a sandbox's part of it, here or on another replica.
func (g *Guard) isToken(text string) bool {
	decoded := fromHex(text)
	return g.isPlainToken(text) || decoded != "" && g.isPlainToken(decoded)
}

func (g *Guard) isPlainToken(text string) bool {
	text = strings.TrimSpace(text)
	if _, ofASandbox := fleet.TokenOwner(text); ofASandbox && (g.Mark != "" || g.SandboxOf(text) != "") {
		return true
	}
	_, err := g.verifyJWT(text)
	return err == nil || g.isServerToken(text) || keys.IsKey(text)
}

// holdsToken reports whether a header's value is a token, with or without a scheme before it.
func (g *Guard) holdsToken(value string) bool {
	_, afterScheme, hasScheme := strings.Cut(value, " ")
	return g.isToken(value) || hasScheme && g.isToken(afterScheme)
}

// queryWithoutTokens drops each api_key that is a token, and each parameter among carriers. It leaves the rest as it was written.
func (g *Guard) queryWithoutTokens(query string, carriers ...string) string {
	return strings.Join(slices.DeleteFunc(strings.Split(query, "&"), func(pair string) bool {
		parsed, _ := url.ParseQuery(pair) // what cannot be parsed admits to nothing
		_, written, _ := strings.Cut(pair, "=")
		return slices.ContainsFunc(carriers, parsed.Has) || parsed.Has(keyParameter) && (g.isToken(parsed.Get(keyParameter)) || g.isToken(written))
	}), "&")
}

// RemoveTokens takes this server's tokens out of a request that is about to go to a sandbox's program.
// The program's own keys, in the same places, stay.
func (g *Guard) RemoveTokens(r *http.Request) {
	r.URL.RawQuery = g.queryWithoutTokens(r.URL.RawQuery)
	if _, query, _ := strings.Cut(r.Referer(), "?"); query != g.queryWithoutTokens(query) {
		r.Header.Del("Referer")
	}
	for name, values := range r.Header {
		if slices.ContainsFunc(values, g.holdsToken) {
			delete(r.Header, name)
		}
	}
}

// withoutCarriers returns an admitted request without the tokens that plugins and other replicas might otherwise see.
func (g *Guard) withoutCarriers(r *http.Request, endpoint broker.Endpoint) *http.Request {
	headers := endpoint.TokenHeaders
	carries := func(name string) bool { return len(r.Header.Values(name)) > 0 }
	query := g.queryWithoutTokens(r.URL.RawQuery, endpoint.TokenQuery...)
	if query == r.URL.RawQuery && !carries(manifest.KeyHeader) && !slices.ContainsFunc(headers, carries) {
		return r
	}
	r = r.Clone(r.Context())
	r.URL.RawQuery = query
	r.Header.Del(manifest.KeyHeader)
	for _, name := range headers {
		r.Header.Del(name)
	}
	return r
}
