package config

import (
	"path/filepath"
	"slices"
	"time"

	"github.com/sandhost/sandhost/host/internal/egress"
)

// Images is the [images] table.
type Images struct {
	// Pull lets the server ask registries for images.
	Pull bool `toml:"pull"`
	// Private lists the hosts that a pull may reach although their address is not public.
	Private []string `toml:"private"`
	// PlainHTTP lists the hosts, beyond loopback, that a pull may reach without TLS.
	PlainHTTP []string `toml:"plain_http"`
	// Max bounds the names of images.
	Max int `toml:"max"`
	// MaxSize bounds one unpacked image, and MaxTotalSize all that is stored.
	MaxSize      Size `toml:"max_size"`
	MaxTotalSize Size `toml:"max_total_size"`
	// MaxCacheSize bounds the layers that only the cache of builds holds.
	MaxCacheSize Size `toml:"max_cache_size"`
	// StallTime is how long a registry or a credential helper may send nothing.
	StallTime Duration `toml:"stall_time"`
}

func defaultImages() Images {
	return Images{Pull: true, Max: 10_000, MaxSize: 32 << 30, MaxTotalSize: 256 << 30, MaxCacheSize: 10 << 30, StallTime: Duration(time.Minute)}
}

func (c *Config) checkImages() error {
	i := c.Images
	return c.firstBroken([]string{"images"},
		rule{"private", egress.Policy{Mode: egress.Public, Private: i.Private}.Check()},
		rule{"plain_http", egress.Policy{Mode: egress.Allow, Allow: i.PlainHTTP}.Check()},
		rule{"max", between(i.Max, 1, 1<<20)},
		rule{"max_size", between(i.MaxSize, 1<<20, 1<<50)},
		rule{"max_total_size", between(i.MaxTotalSize, 1<<20, 1<<50)},
		rule{"max_cache_size", between(i.MaxCacheSize, 0, 1<<50)},
		rule{"stall_time", between(i.StallTime, Duration(100*time.Millisecond), Duration(10*time.Minute))},
	)
}

// RegistryLogins returns the files in which Docker and Podman keep the logins of the server's user, in the order in which they count.
func (c *Config) RegistryLogins() []string {
	under := func(dir, fallback, name string) string {
		if dir == "" && fallback != "" && c.Home() != "" {
			dir = filepath.Join(c.Home(), fallback)
		}
		if dir == "" {
			return ""
		}
		path, _ := filepath.Abs(filepath.Join(dir, name)) // "" without a working folder
		return path
	}
	return slices.DeleteFunc([]string{
		under(c.Getenv("REGISTRY_AUTH_FILE"), "", ""),
		under(c.Getenv("DOCKER_CONFIG"), ".docker", "config.json"),
		under(c.Getenv("XDG_RUNTIME_DIR"), "", "containers/auth.json"),
		under(c.Getenv("XDG_CONFIG_HOME"), ".config", "containers/auth.json"),
	}, func(path string) bool { return path == "" })
}
