package ports

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/fleet"
	"github.com/sandhost/sandhost/host/internal/httpapi"
)

const (
	// cookieStem is in the name of each cookie of ours.
	cookieStem = "sandhost_port"
	// hostOnly starts the name of a cookie that no other host can set.
	hostOnly = "__Host-"
)

// visit is one request for a target.
type visit struct {
	Target
	r *http.Request
	// origin is as the client has it. With own, no other target shares it.
	origin url.URL
	own    bool
	// published says that the operator has given ports host names that other machines can use.
	published bool
	// token came in the path, and path is the rest of that, escaped.
	token, path string
	// onAPI says that the origin is the API's. There the client's path is prefix and then path,
	// and the paths that lead to the target are those under root.
	onAPI        bool
	prefix, root string
	// portInHeader says that [httpapi.PortHeader] has named the target, and not the path.
	portInHeader bool

	key     *fleet.PortKey
	expires time.Time
	// access is nil unless the target is numbered.
	access *fleet.PortAccess
}

func (p *Proxy) newVisit(r *http.Request, t Target) *visit {
	v := &visit{Target: t, r: r, origin: url.URL{Scheme: "http"}, published: p.subdomains}
	if v.path = r.URL.EscapedPath(); !t.Numbered {
		v.token, v.path = cutToken(v.path)
	}
	if _, v.origin.Host, v.own = p.ownHost(r); !v.own {
		v.origin.Host = cmp.Or(p.sharedHost(), httpapi.Forwarded(r, "X-Forwarded-Host"), r.Host)
	}
	public := p.public.Host != "" && strings.HasSuffix(v.origin.Host, p.public.Host)
	if r.TLS != nil || httpapi.Forwarded(r, "X-Forwarded-Proto") == "https" || public && p.public.Scheme == "https" {
		v.origin.Scheme = "https"
	}
	return v
}

func (p *Proxy) sharedHost() string {
	if p.subdomains {
		return ""
	}
	return p.public.Host
}

var errForeignPage = errors.New("a page of another origin may reach this port only by its whole URL, with the token")

// admit checks the token in the path, or else that in a cookie.
func (v *visit) admit(keys Fleet) (err error) {
	if v.Numbered {
		return v.admitNumbered(keys)
	}
	tokens := []string{v.token}
	if v.token == "" {
		if tokens, err = v.cookieTokens(); err != nil {
			return err
		}
	}
	if v.key, err = keys.PortKey(v.Sandbox, false); abi.CodeOf(err) == abi.CodeNotFound {
		return errBadToken
	} else if err != nil {
		return abi.Errorf(abi.CodeIO, "%v", err)
	}
	// A sibling's script can add a cookie of the same name, which must not lock anyone out.
	for _, token := range tokens {
		if v.expires, err = verify(v.key.Secret, v.Target, token); err == nil {
			break
		}
	}
	return err
}

// ended says why a URL that has admitted the visit no longer would, or returns nil.
func (v *visit) ended() error {
	if v.key.Revoked.Err() != nil {
		return errBadToken
	} else if !time.Now().Before(v.expires) {
		return errExpired
	}
	return nil
}

// cookieTokens returns the tokens of the cookies that count for this request.
// SameSite would not do: to a browser, all subdomains of a domain are one site.
func (v *visit) cookieTokens() (tokens []string, err error) {
	const most = 8
	err = errNoToken
	for _, framed := range []bool{false, true} {
		for _, cookie := range v.r.CookiesNamed(v.cookie(framed).Name) {
			if v.fromOwnPage() || v.navigates() && v.framed() == framed {
				tokens = append(tokens, cookie.Value)
			} else {
				err = errForeignPage
			}
		}
	}
	if !v.own || len(tokens) == 0 {
		return nil, err
	}
	return tokens[:min(len(tokens), most)], nil
}

// fromOwnPage is also true of what the user has typed, and of a program.
func (v *visit) fromOwnPage() bool {
	if site := v.r.Header.Get("Sec-Fetch-Site"); site != "" {
		return site == "same-origin" || site == "none"
	}
	// WebSockets lack that header, and so does plain HTTP beyond loopback.
	from := cmp.Or(v.r.Header.Get("Origin"), v.r.Referer())
	u, err := url.Parse(from)
	return from == "" || err == nil && strings.EqualFold(u.Host, v.origin.Host)
}

// navigates reports whether a browser is opening the URL as a page.
func (v *visit) navigates() bool {
	h := v.r.Header
	return v.r.Method == http.MethodGet && (h.Get("Sec-Fetch-Mode") == "navigate" || h.Get("Sec-Fetch-Mode") == "" && h.Get("Upgrade-Insecure-Requests") == "1")
}

func (v *visit) framed() bool {
	dest := v.r.Header.Get("Sec-Fetch-Dest")
	return dest != "" && dest != "document"
}

// cookie is that of a page, or of a frame, which holds only below the site that was given the URL.
func (v *visit) cookie(framed bool) *http.Cookie {
	// Cookies ignore ports, and two servers on one machine both have a default sandbox.
	c := &http.Cookie{Name: cookieStem + v.origin.Port(), Value: v.token, Path: "/", HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: v.origin.Scheme == "https"}
	if framed {
		c.Name, c.SameSite, c.Secure, c.Partitioned = c.Name+"_frame", http.SameSiteNoneMode, true, true
	}
	if c.Secure {
		c.Name = hostOnly + c.Name
	}
	return c
}

// redirect moves a browser that opens a URL with a token to the target's own
// origin, and there trades the token for a cookie, so that absolute paths work.
// It reports whether it has answered.
func (p *Proxy) redirect(w http.ResponseWriter, v *visit) bool {
	to, path := v.origin, tokenMark+v.token+v.path
	switch {
	case v.token == "" || !v.navigates():
		return false
	case v.own:
		cookie := v.cookie(v.framed())
		cookie.MaxAge = int(time.Until(v.expires)/time.Second) + 1
		http.SetCookie(w, cookie)
		path = v.path
	case p.subdomains:
		to = url.URL{Scheme: p.public.Scheme, Host: v.label() + "." + p.public.Host}
	case isLoopback(to.Host):
		to.Host = localHost(v.Target, to.Host)
	default:
		return false
	}
	if v.r.URL.RawQuery != "" {
		path += "?" + v.r.URL.RawQuery
	}
	w.Header().Set("Location", to.String()+path)
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(http.StatusFound)
	return true
}
