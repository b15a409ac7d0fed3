package ports

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/route"
)

// Ports and services are also under paths of the API, as in AIO Sandbox. The API's credentials admit to those.
// A program gets its reply there. A browser that opens one is sent to the port's URL.

// ticketPattern matches a parameter with one of the API's tickets. A program's own "ticket" has another form.
var ticketPattern = regexp.MustCompile(`^ticket=[\w.-]*[A-Z2-7]{26}$`)

// pathRoutes returns the routes under which ports and the built-in services are reached.
func pathRoutes() []*httpapi.Route[*Proxy] {
	under := func(prefix, service string, keepPrefix bool) *httpapi.Route[*Proxy] {
		return &httpapi.Route[*Proxy]{
			Route: manifest.Route{Method: route.AnyMethod, Path: prefix + "/" + route.Rest}, Upload: true,
			Serve: func(p *Proxy, c *httpapi.Call) error {
				t := Target{Sandbox: c.Sandbox.ID, Name: cmp.Or(service, c.R.PathValue("port"))}
				if service == "" && (t.port() == 0 || strconv.Itoa(int(t.port())) != t.Name) {
					return httpapi.Failure(http.StatusUnprocessableEntity, "%.40q is not a port number; the path is like /proxy/3000/", t.Name)
				}
				root := strings.Replace(prefix, "{port}", t.Name, 1)
				if c.R.Header.Get(httpapi.PortHeader) != "" {
					root = ""
				}
				return p.serveByPath(c, t, root, keepPrefix)
			},
		}
	}
	return []*httpapi.Route[*Proxy]{
		under(httpapi.PortPrefix+"{port}", "", false),
		under("/absproxy/{port}", "", true),
		under("/jupyter", "jupyter", false),
		under("/code-server", "code-server", false),
	}
}

// serveByPath passes on a request for a path under root, such as "/proxy/3000". The program gets the
// rest of the path, or with keepRoot all of it. It never gets a sandbox's prefix.
func (p *Proxy) serveByPath(c *httpapi.Call, t Target, root string, keepRoot bool) error {
	if err := p.checkTarget(c.Sandbox, t); err != nil {
		return err
	}
	api, err := url.Parse(c.BaseURL)
	if err != nil {
		return httpapi.Failure(http.StatusBadRequest, "the request's Host or X-Forwarded-* headers make no valid URL: %v", err)
	}
	r := c.R.Clone(c.R.Context())
	r.Header.Del(httpapi.PortHeader)
	r.URL.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(r.URL.RawQuery, "&"), ticketPattern.MatchString), "&")
	base, rest := api.EscapedPath()+c.SandboxPrefix, c.R.PathValue(route.Rest)
	v := &visit{Target: t, r: r, origin: url.URL{Scheme: api.Scheme, Host: api.Host}, onAPI: true, root: base + root, portInHeader: root == ""}
	v.prefix, v.path = v.root, cmp.Or(rest, "/")
	if keepRoot {
		v.prefix, v.path = base, root+rest
	}
	if v.navigates() {
		return p.sendToURL(c, v)
	}
	err = p.counted(t, func() error { return p.pass(r.Context(), c.W, v, c.Sandbox) })
	if _, ok := errors.AsType[gatewayError](err); ok {
		err = httpapi.Failure(http.StatusBadGateway, "%v", err)
	}
	if err != nil {
		c.W.Header().Set(errorHeader, "true")
	}
	return err
}

var errRedirectLeaves = errors.New("a client that followed it could take the API's credentials along; use the port's own URL, from GET /v1/ports/PORT")

// checkRedirect refuses a redirect on the API's origin that does not lead back to the same program. Clients repeat
// their credentials after a redirect: all of them to the API's other routes, and X-AIO-API-Key to any host.
func (v *visit) checkRedirect(reply *http.Response) error {
	location := reply.Header.Get("Location")
	if !v.onAPI || location == "" || reply.StatusCode/100 != 3 {
		return nil
	}
	to, err := url.Parse(v.origin.String() + v.prefix + v.path)
	if err == nil {
		to, err = to.Parse(location)
	}
	if err != nil || to.Scheme != v.origin.Scheme || !strings.EqualFold(to.Host, v.origin.Host) || !v.leadsToTarget(to) {
		return fmt.Errorf("the program's redirect to %.200q is not passed on, as %w", location, errRedirectLeaves)
	}
	reply.Header.Set("Location", to.String()) // an absolute URL, which every client reads alike
	return nil
}

// leadsToTarget reports whether a URL of the API is under v.root, also for a client that takes "%2e%2e" for "..".
func (v *visit) leadsToTarget(to *url.URL) bool {
	root, _ := url.PathUnescape(v.root) // it was parsed as part of a URL
	under := func(name string) bool {
		rest, ok := strings.CutPrefix(name+"/", root+"/")
		// With the port in a header, the root may be the API's own, which has other sandboxes under it.
		return ok && (!v.portInHeader || !strings.HasPrefix("/"+rest, httpapi.SandboxPrefix))
	}
	return under(to.Path) && under(path.Clean("/"+to.Path))
}

// sendToURL redirects a browser to the target's URL, which leads on to an origin of the target's own.
func (p *Proxy) sendToURL(c *httpapi.Call, v *visit) error {
	link, err := p.Link(c.Sandbox, v.Name, c.BaseURL, 0)
	if err != nil {
		return err
	}
	p.record(c, "link", "port", v.Name)
	location := strings.TrimSuffix(link.URL, "/") + v.path
	if v.r.URL.RawQuery != "" {
		location += "?" + v.r.URL.RawQuery
	}
	c.W.Header().Set("Location", location)
	c.W.Header().Set("Cache-Control", "no-store")
	c.W.Header().Set("Referrer-Policy", "no-referrer")
	c.W.WriteHeader(http.StatusFound)
	return nil
}
