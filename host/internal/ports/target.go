package ports

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/sandhost/sandhost/host/internal/httpapi"
)

// Target is a port or a service of a sandbox.
type Target struct {
	// Sandbox is an id.
	Sandbox string
	// Name is a port's number or a service's name.
	Name string
	// Numbered says that the request came by the host name PORT-ID.
	Numbered bool
}

// labelPattern leaves any "--" but the last to the id.
var labelPattern = regexp.MustCompile(`^([a-z0-9][a-z0-9-]{0,31})--([a-z0-9]+(?:-[a-z0-9]+)*)$`)

// label is the target as one label of a host name, which a wildcard certificate covers.
func (t Target) label() string { return t.Sandbox + "--" + t.Name }

func parseLabel(label string) (Target, bool) {
	m := labelPattern.FindStringSubmatch(label)
	if m == nil {
		return Target{}, false
	}
	return Target{Sandbox: m[1], Name: m[2]}, true
}

// port returns 0 for a service.
func (t Target) port() uint16 {
	port, err := strconv.ParseUint(t.Name, 10, 16)
	if err != nil {
		return 0
	}
	return uint16(port)
}

// TargetOf tells which sandbox a request is for, by its host name or, on the
// second listener, its path. It checks no secret, and looks up no sandbox.
func (p *Proxy) TargetOf(r *http.Request, second bool) (Target, bool) {
	if t, _, ok := p.ownHost(r); ok || !second {
		return t, ok
	}
	token, _ := cutToken(r.URL.EscapedPath())
	label, _, _ := strings.Cut(token, ".")
	return parseLabel(label)
}

// ownHost returns the host name that the client has used, if that is a target's own.
func (p *Proxy) ownHost(r *http.Request) (Target, string, bool) {
	for _, host := range []string{r.Host, httpapi.Forwarded(r, "X-Forwarded-Host")} {
		if !strings.Contains(host, "-") {
			continue
		}
		label, domain, _ := strings.Cut(httpapi.Hostname(host), ".")
		t, ok := parseLabel(label)
		if !ok {
			t, ok = parseNumbered(label)
		}
		if ok && (domain == localDomain || p.subdomains && domain == p.public.Hostname()) {
			return t, strings.ToLower(host), true
		}
	}
	return Target{}, "", false
}

// A token is LABEL.EXPIRY.SIGNATURE. It stands at the start of a path, after tokenMark.
const tokenMark = "/~"

var tokenPattern = regexp.MustCompile(`^/(?:~|%7[Ee])([a-z0-9-]{4,63}\.[0-9a-z]{1,12}\.[\w-]{24})(/.*)?$`)

// cutToken splits an escaped path into its token, if any, and the rest.
func cutToken(path string) (token, rest string) {
	if m := tokenPattern.FindStringSubmatch(path); m != nil {
		return m[1], "/" + strings.TrimPrefix(m[2], "/")
	}
	return "", path
}

func sign(secret []byte, t Target, expires time.Time) string {
	claim := t.label() + "." + strconv.FormatInt(expires.Unix(), 36)
	mac := hmac.New(sha256.New, secret)
	mac.Write([]byte(claim))
	return claim + "." + base64.RawURLEncoding.EncodeToString(mac.Sum(nil)[:18])
}

var (
	errNoToken = errors.New("this address needs the whole URL that the API gave, with the token in its path")
	// errBadToken does not tell a stranger which sandboxes there are.
	errBadToken = errors.New("this URL is wrong, or has been revoked, or its sandbox has been deleted")
	errExpired  = errors.New("this URL has expired; ask the API for a new one")
)

// verify returns when a token for a target expires.
func verify(secret []byte, t Target, token string) (time.Time, error) {
	_, rest, _ := strings.Cut(token, ".")
	expiry, _, _ := strings.Cut(rest, ".")
	seconds, _ := strconv.ParseInt(expiry, 36, 64) // the comparison fails too
	expires := time.Unix(seconds, 0)
	if !hmac.Equal([]byte(token), []byte(sign(secret, t, expires))) {
		return expires, errBadToken
	} else if !time.Now().Before(expires) {
		return expires, errExpired
	}
	return expires, nil
}
