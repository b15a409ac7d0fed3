package httpapi

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/fleet"
)

// SandboxPrefix and a sandbox's id or name come before any route to make it that sandbox's.
const SandboxPrefix = "/sandboxes/"

// A request with a port's number in PortHeader is for its path under PortPrefix and that number, as in AIO Sandbox.
const (
	PortHeader = "X-AIO-Proxy-Port"
	PortPrefix = "/proxy/"
)

// route looks the request up in the set of plugins in force. It refuses
// nothing: a stranger must not learn which routes exist, and another replica may have the route.
func (c *chain) route(next http.Handler) http.Handler {
	return step(func(x *exchange) error {
		x.set = c.Plugins.Current()
		defer x.releaseSet()
		if !x.findInSite() {
			c.findByPath(x)
		}
		x.own, x.errorBody = c.own[x.match.Value.Route], x.match.Value.ErrorBody
		return c.withMissingStatus(x, x.pass(next))
	})
}

// findInSite reports whether the request is for a site. One that names a sandbox keeps
// even a path that it lacks, which elsewhere would be served in the default sandbox.
func (x *exchange) findInSite() bool {
	for _, site := range x.set.Sites() {
		named, ok := site.Match(Hostname(cmp.Or(Forwarded(x.r, "X-Forwarded-Host"), x.r.Host)), x.r.Header, x.r.URL)
		if !ok {
			continue
		}
		path := x.r.URL.EscapedPath()
		if match := site.Routes.Find(x.r.Method, path); match.Found || site.NamesSandbox() {
			if x.site, x.named, x.path, x.match = site, named, path, match; !match.Found {
				x.match.Value = site.Unrouted
			}
			return true
		}
	}
	return false
}

// findByPath takes a path under [SandboxPrefix] for a sandbox's route, or failing that for a plugin's own.
func (c *chain) findByPath(x *exchange) {
	path := x.r.URL.EscapedPath()
	x.named, x.path = cutSandbox(path)
	if port := x.r.Header.Get(PortHeader); port != "" {
		x.match = x.set.Find(x.r.Method, PortPrefix+url.PathEscape(port)+x.path)
		return
	}
	x.match = x.set.Find(x.r.Method, x.path)
	if own := c.own[x.match.Value.Route]; x.named == "" || x.match.Found && (own == nil || !own.Server) {
		return
	}
	if whole := x.set.Find(x.r.Method, path); whole.Found {
		x.named, x.path, x.match = "", path, whole
	}
}

// withMissingStatus gives the site's missing_status to the refusal of a request whose sandbox is gone or asleep.
func (c *chain) withMissingStatus(x *exchange, err error) error {
	if err == nil || x.site == nil || x.site.MissingStatus == 0 || !x.match.Found || x.sandbox != nil {
		return err
	}
	// Only an id is looked up: a stranger must not learn which names exist.
	if errors.Is(err, errNoSandbox) && fleet.IsID(x.named) && c.Sandboxes.IDOf(x.named) == x.named {
		return Failure(http.StatusUnauthorized, "the sandbox's token is wrong or has been revoked; connect again for a new one")
	}
	code := abi.CodeOf(err)
	if x.missing = code == abi.CodeNotFound || code == abi.CodeConflict || errors.Is(err, errNoSandbox); x.missing {
		return Failure(x.site.MissingStatus, "the sandbox was not found running: %v", err)
	}
	return err
}

// releaseSet lets go of the set of plugins. Steps call it before a reply that
// may last, so that a long stream keeps no old plugin alive.
func (x *exchange) releaseSet() {
	if x.set != nil {
		x.set.Release()
		x.set = nil
	}
}

func (x *exchange) isPublic() bool { return x.own != nil && x.own.Public }

// serveOpen answers what needs no credential: a browser's preflight, and the public routes.
func (c *chain) serveOpen(next http.Handler) http.Handler {
	return step(func(x *exchange) error {
		if c.Guard.allowCrossOrigin(x.w, x.r) {
			x.status = http.StatusNoContent
			return nil
		} else if !x.isPublic() {
			return x.pass(next)
		}
		if x.r.ContentLength != 0 { // or anyone could hold a connection with a body that never comes
			_ = http.NewResponseController(x.w).SetReadDeadline(time.Now().Add(lingerTime)) // the read reports a closed connection
		}
		return c.serveOwn(x)
	})
}

// cutSandbox splits an escaped path into the sandbox that it names, if any, and the route.
func cutSandbox(path string) (name, route string) {
	rest, ok := strings.CutPrefix(path, SandboxPrefix)
	if name, route, _ = strings.Cut(rest, "/"); !ok || name == "" {
		return "", path
	}
	if plain, err := url.PathUnescape(name); err == nil {
		name = plain
	}
	return name, "/" + route
}

// unrouted returns the error for a request that matches no route.
func (x *exchange) unrouted() error {
	if len(x.match.Allowed) == 0 {
		return abi.Errorf(abi.CodeNotFound, "no plugin serves %s %.200s", x.r.Method, x.r.URL.Path)
	}
	allowed := strings.Join(x.match.Allowed, ", ")
	x.w.Header().Set("Allow", allowed)
	return Failure(http.StatusMethodNotAllowed, "%.200s takes %s, not %s", x.r.URL.Path, allowed, x.r.Method)
}
