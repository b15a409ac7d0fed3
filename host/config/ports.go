package config

import (
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"time"
)

// Ports is the [ports] table.
type Ports struct {
	Enabled bool `toml:"enabled"`
	// Listen is the second listener. Without it, a server on loopback takes any
	// free port there, and any other has none.
	Listen string `toml:"listen"`
	// PublicURL is how clients reach the ports. A "*" for the first label of its
	// host gives each port a subdomain.
	PublicURL      string   `toml:"public_url"`
	URLLifetime    Duration `toml:"url_lifetime"`
	MaxConnections int      `toml:"max_connections"`
}

func defaultPorts() Ports {
	return Ports{Enabled: true, URLLifetime: Duration(24 * time.Hour), MaxConnections: 256}
}

var domainPattern = regexp.MustCompile(`^([a-z0-9-]+\.)*[a-z][a-z0-9-]*$`)

// Public returns the scheme and host of PublicURL, without any "*.", and
// whether it had that. The host is empty if it is not set.
func (p Ports) Public() (base url.URL, subdomains bool, err error) {
	if p.PublicURL == "" {
		return base, false, nil
	}
	u, err := url.Parse(strings.ToLower(strings.TrimSuffix(p.PublicURL, "/")))
	if err == nil {
		base.Scheme = u.Scheme
		base.Host, subdomains = strings.CutPrefix(u.Host, "*.")
	}
	if err != nil || u.Scheme != "http" && u.Scheme != "https" || base.Hostname() == "" || strings.Contains(base.Host, "*") ||
		*u != (url.URL{Scheme: u.Scheme, Host: u.Host}) || subdomains && !domainPattern.MatchString(base.Hostname()) {
		return base, false, fmt.Errorf(`%q is not a URL without a path, such as "https://*.ports.example.com" or "http://localhost:8081"`, p.PublicURL)
	}
	return base, subdomains, nil
}

func (c *Config) checkPorts() error {
	p := c.Ports
	var badListen error
	base, subdomains, badURL := p.Public()
	if p.Listen != "" {
		badListen = checkListen(p.Listen)
	} else if base.Host != "" && !subdomains && strings.TrimSpace(c.Getenv("SANDHOST_PORTS_LISTEN")) == "" {
		badURL = fmt.Errorf(`needs ports.listen, or else a subdomain for each port, as in "%s://*.ports.example.com"`, base.Scheme)
	}
	return c.firstBroken([]string{"ports"},
		rule{"listen", badListen},
		rule{"public_url", badURL},
		rule{"url_lifetime", between(p.URLLifetime, Duration(time.Second), Duration(366*24*time.Hour))},
		rule{"max_connections", between(p.MaxConnections, 1, 1<<16)},
	)
}
