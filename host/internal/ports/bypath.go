package ports

import (
	"cmp"
	"errors"
	"net/http"
	"net/url"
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
				ours, path := strings.Replace(prefix, "{port}", t.Name, 1), c.R.PathValue(route.Rest)
				if keepPrefix {
					ours, path = "", ours+path
				} else if c.R.Header.Get(httpapi.PortHeader) != "" {
					ours = ""
				}
				return p.serveByPath(c, t, ours, cmp.Or(path, "/"))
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

// serveByPath gives the program the request as path. Prefix is what the client has before that, after any sandbox's prefix.
func (p *Proxy) serveByPath(c *httpapi.Call, t Target, prefix, path string) error {
	if err := p.checkTarget(c.Sandbox, t); err != nil {
		return err
	}
	api, err := url.Parse(c.BaseURL)
	if err != nil {
		return httpapi.Failure(http.StatusBadRequest, "the request's Host is not one: %v", err)
	}
	r := c.R.Clone(c.R.Context())
	r.Header.Del(httpapi.PortHeader)
	r.URL.RawQuery = strings.Join(slices.DeleteFunc(strings.Split(r.URL.RawQuery, "&"), ticketPattern.MatchString), "&")
	v := &visit{Target: t, r: r, origin: url.URL{Scheme: api.Scheme, Host: api.Host}, path: path, onAPI: true, prefix: api.EscapedPath() + c.SandboxPrefix + prefix}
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
