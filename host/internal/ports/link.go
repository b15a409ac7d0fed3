package ports

import (
	"cmp"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/httpapi"
	"github.com/sandhost/sandhost/host/internal/sandbox"
)

// localDomain is the one whose subdomains browsers and curl take for loopback by themselves.
const localDomain = "localhost"

// Link is a URL that admits to one target.
type Link struct {
	// URL ends in a slash.
	URL       string    `json:"url"`
	ExpiresAt time.Time `json:"expires_at"`
}

// Link returns the URL of a port or service for a client that knows the API as
// apiURL, which may be empty. A lifetime of zero is the longest.
func (p *Proxy) Link(sb *sandbox.Sandbox, name, apiURL string, lifetime time.Duration) (Link, error) {
	t, longest := Target{Sandbox: p.Fleet.PublicID(sb.ID), Name: name}, time.Duration(p.Config.URLLifetime)
	if err := p.checkTarget(sb, t); err != nil {
		return Link{}, err
	} else if lifetime > longest {
		return Link{}, abi.Errorf(abi.CodeDenied, "a URL lasts at most %v, which is ports.url_lifetime in sandbox.toml", config.Duration(longest))
	}
	base, err := p.base(t, apiURL)
	if err != nil {
		return Link{}, err
	}
	key, err := p.Fleet.PortKey(sb.ID, true)
	if err != nil {
		return Link{}, err
	}
	expires := time.Now().Add(cmp.Or(lifetime, longest) + time.Second - 1).Truncate(time.Second).UTC()
	return Link{URL: base.String() + tokenMark + sign(key.Secret, t, expires) + "/", ExpiresAt: expires}, nil
}

// checkTarget says why a sandbox's port or service cannot be reached at all, or returns nil.
func (p *Proxy) checkTarget(sb *sandbox.Sandbox, t Target) error {
	if !p.Config.Enabled {
		return abi.Errorf(abi.CodeUnsupported, "this server gives no URLs for ports; that is ports.enabled in sandbox.toml")
	}
	return cmp.Or(sb.CheckPorts(), p.checkPort(t.port()))
}

// checkPort keeps the server's own ports out of reach. On the host's network they
// are its listeners, and in a sandbox's own the first is its API without a token.
func (p *Proxy) checkPort(port uint16) error {
	if int(port) == p.API.Port || p.Second != nil && int(port) == p.Second.Port {
		return abi.Errorf(abi.CodeDenied, "port %d is the server's own, in the sandbox too; have the program listen on another", port)
	}
	return nil
}

func (p *Proxy) base(t Target, apiURL string) (url.URL, error) {
	if p.subdomains {
		return url.URL{Scheme: p.public.Scheme, Host: t.label() + "." + p.public.Host}, nil
	} else if p.public.Host != "" {
		return p.public, nil
	}
	api, err := url.Parse(apiURL)
	if err != nil || api.Host == "" {
		api = &url.URL{Scheme: p.scheme(), Host: net.JoinHostPort(localDomain, strconv.Itoa(p.API.Port))}
	}
	switch {
	case p.Second != nil && p.Second.IP.IsUnspecified():
		return url.URL{Scheme: p.scheme(), Host: net.JoinHostPort(api.Hostname(), strconv.Itoa(p.Second.Port))}, nil
	case p.Second != nil:
		return url.URL{Scheme: p.scheme(), Host: p.Second.String()}, nil
	case isLoopback(api.Host): // through a container's published port, or a tunnel
		return url.URL{Scheme: api.Scheme, Host: localHost(t, api.Host)}, nil
	}
	return url.URL{}, abi.Errorf(abi.CodeUnsupported, "this server has no address for ports that a client of %.200s could reach; set ports.public_url or ports.listen in sandbox.toml", api.Host)
}

func (p *Proxy) scheme() string {
	if p.TLS {
		return "https"
	}
	return "http"
}

func isLoopback(host string) bool {
	address, _ := netip.ParseAddr(httpapi.Hostname(host)) // a name gives the zero address
	return address.IsLoopback() || httpapi.Hostname(host) == localDomain
}

// localHost returns a target's own host name on loopback, with the port of host.
func localHost(t Target, host string) string {
	name := t.label() + "." + localDomain
	if port := (&url.URL{Host: host}).Port(); port != "" {
		return net.JoinHostPort(name, port)
	}
	return name
}
