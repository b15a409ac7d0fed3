package httpapi

import (
	"cmp"
	"net/http"
	"net/url"
	"strings"
)

// smallBody is how much of a request Go's server reads before it sends a reply.
const smallBody = 256 << 10

// Hostname returns the name in a Host header, in lower case and without a port or a final dot.
func Hostname(host string) string {
	return strings.TrimSuffix(strings.ToLower((&url.URL{Host: host}).Hostname()), ".")
}

// Forwarded returns what the first reverse proxy has put in a header.
func Forwarded(r *http.Request, header string) string {
	value, _, _ := strings.Cut(r.Header.Get(header), ",")
	return strings.TrimSpace(value)
}

// AllowDuplex lets a program answer a long body as it reads it, and reports whether r has one.
// The reply must then close the connection, which is spoiled by what the program leaves unread.
func AllowDuplex(w http.ResponseWriter, r *http.Request) bool {
	long := r.ContentLength < 0 || r.ContentLength > smallBody
	if long {
		_ = http.NewResponseController(w).EnableFullDuplex() // HTTP/2 always is
	}
	return long
}

// baseURL is the server's address as this client knows it. It is only ever
// shown to that same client, so a proxy's headers can be taken at their word.
func baseURL(r *http.Request) string {
	scheme := "http"
	if r.TLS != nil || Forwarded(r, "X-Forwarded-Proto") == "https" {
		scheme = "https"
	}
	address := scheme + "://" + cmp.Or(Forwarded(r, "X-Forwarded-Host"), r.Host)
	if prefix := strings.Trim(Forwarded(r, "X-Forwarded-Prefix"), "/"); prefix != "" {
		address += "/" + prefix
	}
	return address
}
