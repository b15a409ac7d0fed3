package broker

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/host/internal/route"
)

// Site is a plugin's site with its routes.
type Site struct {
	*manifest.Site
	Routes route.Table[Endpoint]
	// Unrouted describes a request for the site that matches none of them. It has no Route.
	Unrouted Endpoint

	owner string
}

// PortErrors returns those of the set in force, or nil.
func (b *Broker) PortErrors() *manifest.PortErrors {
	set := b.Current()
	defer set.Release()
	return set.PortErrors
}

// addRoutes adds a plugin's routes and sites to a set that is being prepared.
func (s *Set) addRoutes(p Plugin) (err error) {
	m, owner := p.Manifest, fmt.Sprintf("plugin %q", p.Name)
	plain := Endpoint{Plugin: p.Name, ErrorBody: m.ErrorBody, TokenHeaders: m.TokenHeaders, TokenQuery: m.TokenQuery}
	if m.PortErrors != nil && s.PortErrors != nil {
		err = fmt.Errorf("%s has port_errors, which only one plugin may have", owner)
	}
	s.PortErrors = cmp.Or(s.PortErrors, m.PortErrors)
	sites := map[string]*Site{}
	for _, name := range slices.Sorted(maps.Keys(m.Sites)) {
		site := &Site{Site: m.Sites[name], Unrouted: plain, owner: fmt.Sprintf("site %q of %s", name, owner)}
		site.Unrouted.ErrorBody = cmp.Or(site.ErrorBody, m.ErrorBody)
		for _, other := range s.Sites {
			if site.Collides(other.Site) {
				err = errors.Join(err, fmt.Errorf("route conflict: %s and %s have the same host or headers, or the same query", other.owner, site.owner))
			}
		}
		sites[name], s.Sites = site, append(s.Sites, site)
	}
	for _, r := range m.Routes {
		table, endpoint := &s.Routes, plain
		if site := sites[r.Site]; site != nil {
			table, endpoint = &site.Routes, site.Unrouted
		}
		endpoint.Route = r
		for _, prefix := range append([]string{""}, m.AlsoUnder...) {
			err = errors.Join(err, table.Add(r.Method, prefix+r.Path, owner, endpoint))
		}
	}
	return err
}
