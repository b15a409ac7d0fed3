package host

import (
	"cmp"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strconv"

	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/ports"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/services"
)

// serveSecond answers on the second listener, which has nothing of the API, until stop.
func (s *subsystems) serveSecond(l *listener) (stop func()) {
	server := s.opts.newHTTPServer(s.onlyPorts())
	l.connections.Watch(server)
	go func() { _ = server.Serve(l) }()  // ends when it is closed
	return func() { _ = server.Close() } // the programs behind it have ended
}

// divertPorts answers the requests whose host name is that of a sandbox's port, and passes on the rest.
func (s *subsystems) divertPorts(next http.Handler) http.Handler { return s.servePorts(false, next) }

// onlyPorts answers requests for sandboxes' ports, by host name or by path, and refuses the rest.
func (s *subsystems) onlyPorts() http.Handler {
	return s.servePorts(true, http.HandlerFunc(ports.Refuse))
}

func (s *subsystems) servePorts(byPath bool, otherwise http.Handler) http.Handler {
	if !s.opts.Config.Ports.Enabled {
		return otherwise
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if target, ok := s.ports.TargetOf(r, byPath); ok && (!target.Numbered || !s.isSiteHost(r)) {
			s.ports.Serve(w, r, target)
		} else {
			otherwise.ServeHTTP(w, r)
		}
	})
}

// isSiteHost reports whether a plugin's site has the request's host name. The site then stands in for that port.
func (s *subsystems) isSiteHost(r *http.Request) bool {
	set := s.broker.Current()
	defer set.Release()
	hostname := httpapi.Hostname(cmp.Or(httpapi.Forwarded(r, "X-Forwarded-Host"), r.Host))
	return slices.ContainsFunc(set.Sites, func(site *broker.Site) bool {
		_, ok := site.Match(hostname, nil, &url.URL{})
		return ok
	})
}

// linker returns what gives the URL of a sandbox's port, or starts a service and gives that service's URL.
func linker(proxy *ports.Proxy, manager *services.Manager) func(context.Context, *sandbox.Sandbox, string) (ports.Link, error) {
	return func(ctx context.Context, sb *sandbox.Sandbox, name string) (ports.Link, error) {
		if port, err := strconv.ParseUint(name, 10, 16); err != nil || port == 0 {
			if err := manager.Start(ctx, sb, name); err != nil {
				return ports.Link{}, err
			}
		}
		return proxy.Link(sb, name, "", 0)
	}
}
