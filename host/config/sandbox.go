package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/runtimes"
)

// HostNetwork is the network mode that shares the host's, beside those of the proxy.
const HostNetwork = "host"

// DefaultTemplate is what a named sandbox is made from unless it names another.
const DefaultTemplate = "default"

// Sandbox is the [sandbox] table: the default sandbox, and what the others start from.
type Sandbox struct {
	Workspace     string            `toml:"workspace"`
	Isolation     string            `toml:"isolation"`
	PythonVersion string            `toml:"python_version"`
	UseCgroup     bool              `toml:"use_cgroup"`
	HostID        int               `toml:"host_id"`
	FirstID       int               `toml:"first_id"`
	Runsc         string            `toml:"runsc"`
	Image         string            `toml:"image"`
	RootFS        string            `toml:"rootfs"`
	Mounts        []string          `toml:"mounts"`
	Env           map[string]string `toml:"env"`
	PassEnv       []string          `toml:"pass_env"`
	Limits        Resources         `toml:"limits"`
	Network       Network           `toml:"network"`
	// Plugins, Filters and Runtimes are its [Choice].
	Plugins  []string `toml:"plugins"`
	Filters  []string `toml:"filters"`
	Runtimes []string `toml:"runtimes"`
}

// Resources bounds all that runs in one sandbox. What is nil is inherited, and zero is no limit.
type Resources struct {
	Memory    *Size    `toml:"memory" json:"memory,omitempty"`
	CPU       *float64 `toml:"cpu" json:"cpu,omitempty"`
	Processes *int     `toml:"processes" json:"processes,omitempty"`
	Disk      *Size    `toml:"disk" json:"disk,omitempty"`
}

// Or fills in what is nil.
func (r Resources) Or(other Resources) Resources {
	return Resources{cmp.Or(r.Memory, other.Memory), cmp.Or(r.CPU, other.CPU), cmp.Or(r.Processes, other.Processes), cmp.Or(r.Disk, other.Disk)}
}

// Network says what a sandbox may reach.
type Network struct {
	Mode    string   `toml:"mode" json:"mode"`
	Allow   []string `toml:"allow" json:"allow,omitempty"`
	Deny    []string `toml:"deny" json:"deny,omitempty"`
	Private []string `toml:"private" json:"private,omitempty"`
	Secrets []Secret `toml:"secrets" json:"secrets,omitempty"`
}

// Secret is a header that the proxy adds to requests for a host.
type Secret struct {
	Host   string `toml:"host" json:"host"`
	Header string `toml:"header" json:"header"`
	Value  string `toml:"value" json:"value,omitempty"`
	// ValueEnv names a variable of the server's, whose value goes after Value.
	ValueEnv string `toml:"value_env" json:"-"`
}

// WithMode fills in the mode: "allow" if any host is listed to allow, or else fallback.
func (n Network) WithMode(fallback string) Network {
	if n.Mode == "" && (len(n.Allow) > 0 || fallback == egress.None && len(n.Private)+len(n.Secrets) > 0) {
		n.Mode = egress.Allow
	}
	n.Mode = cmp.Or(n.Mode, fallback)
	return n
}

// Policy returns the rules for the proxy.
func (n Network) Policy() egress.Policy {
	p := egress.Policy{Mode: n.Mode, Allow: n.Allow, Deny: n.Deny, Private: n.Private}
	for _, s := range n.Secrets {
		p.Secrets = append(p.Secrets, egress.Secret{Host: s.Host, Header: s.Header, Value: s.Value})
	}
	return p
}

// Sandboxes is the [sandboxes] table, which bounds the named ones.
type Sandboxes struct {
	Max          int      `toml:"max"`
	MaxRunning   int      `toml:"max_running"`
	MaxSnapshots int      `toml:"max_snapshots"`
	MaxLifetime  Duration `toml:"max_lifetime"`
	// MaxSuspension is how long a suspended sandbox keeps its memory; 0 is no limit.
	MaxSuspension Duration `toml:"max_suspension"`
	// MaxLimits and MaxNetwork are how far a caller may go beyond a template.
	MaxLimits  Resources `toml:"max_limits"`
	MaxNetwork Network   `toml:"max_network"`
}

// Template is a [templates.NAME] table.
type Template struct {
	Isolation string            `toml:"isolation"`
	Image     string            `toml:"image"`
	RootFS    string            `toml:"rootfs"`
	Mounts    []string          `toml:"mounts"`
	Env       map[string]string `toml:"env"`
	Snapshot  string            `toml:"snapshot"`
	Lifetime  Duration          `toml:"lifetime"`
	IdleStop  *Duration         `toml:"idle_stop"`
	Limits    Resources         `toml:"limits"`
	Network   Network           `toml:"network"`
	// Warm is a shell command that runs once, within WarmTime. Sandboxes start from the files and memory that it leaves.
	Warm     string   `toml:"warm"`
	WarmTime Duration `toml:"warm_time"`
	// Plugins, Filters and Runtimes are its [Choice].
	Plugins  []string `toml:"plugins"`
	Filters  []string `toml:"filters"`
	Runtimes []string `toml:"runtimes"`
}

// MachineLimits returns the limits of a template that has all that it inherits.
func (t Template) MachineLimits() runtimes.Limits {
	return runtimes.Limits{Memory: int64(*t.Limits.Memory), CPU: *t.Limits.CPU, Processes: *t.Limits.Processes, Disk: int64(*t.Limits.Disk)}
}

// DefaultSandbox returns the default sandbox's settings, with nothing left unset.
func (c *Config) DefaultSandbox() Template {
	s := c.Sandbox
	return Template{
		Isolation: s.Isolation, Image: s.Image, RootFS: s.RootFS, Mounts: s.Mounts, Env: s.Env, IdleStop: new(Duration),
		Limits:  s.Limits.Or(Resources{Memory: new(Size(4 << 30)), CPU: new(0.0), Processes: new(4096), Disk: new(Size(32 << 30))}),
		Network: s.Network.WithMode(egress.Public),
	}
}

// Template returns a template with all that it inherits.
func (c *Config) Template(name string) (Template, bool) {
	t, ok := c.Templates[name]
	base := c.DefaultSandbox()
	env := map[string]string{}
	maps.Copy(env, base.Env)
	maps.Copy(env, t.Env)
	if level, found := c.levels.Find(t.Isolation); (!found || level.Images) && t.Image == "" && t.RootFS == "" {
		t.Image, t.RootFS = base.Image, base.RootFS
	}
	t.Isolation, t.Mounts, t.Env = cmp.Or(t.Isolation, base.Isolation), slices.Concat(base.Mounts, t.Mounts), env
	t.IdleStop, t.Limits, t.Network = cmp.Or(t.IdleStop, new(Duration(30*time.Minute))), t.Limits.Or(base.Limits), t.Network.WithMode(egress.None)
	t.WarmTime = cmp.Or(t.WarmTime, Duration(10*time.Minute))
	t.Network.Deny = slices.Concat(t.Network.Deny, c.Sandboxes.MaxNetwork.Deny)
	return t, ok || name == DefaultTemplate
}

// UsesHostNetwork reports whether any sandbox can be on the host's network.
func (c *Config) UsesHostNetwork() bool {
	uses := c.Sandbox.Network.Mode == HostNetwork
	for _, t := range c.Templates {
		uses = uses || t.Network.Mode == HostNetwork
	}
	return uses
}

// CheckIdleStop refuses a time so short that watching for it would keep the server busy.
func CheckIdleStop(d *Duration) error {
	const least = Duration(100 * time.Millisecond)
	if d != nil && *d != 0 && *d < least {
		return fmt.Errorf("must be 0 for never, or at least %v", least)
	}
	return nil
}

// Check returns the key of a limit that makes no sense, and why.
func (r Resources) Check() (key string, err error) {
	for _, r := range []rule{
		{"memory", unsetOrBetween(r.Memory, 16<<20, 1<<50)}, {"cpu", unsetOrBetween(r.CPU, 0.01, 4096)},
		{"processes", unsetOrBetween(r.Processes, 8, 1<<22)}, {"disk", unsetOrBetween(r.Disk, 1<<20, 1<<50)},
	} {
		if r.err != nil {
			return r.key, r.err
		}
	}
	return "", nil
}

func (r Resources) rule(table string) rule {
	key, err := r.Check()
	return rule{table + " " + key, err}
}

func (n Network) rule(table, fallback string) rule {
	n = n.WithMode(fallback)
	if err := oneOf(n.Mode, egress.None, egress.Allow, egress.Public, HostNetwork); err != nil {
		return rule{table + " mode", err}
	} else if n.Mode != HostNetwork {
		return rule{table, n.Policy().Check()}
	} else if len(n.Allow)+len(n.Deny)+len(n.Private)+len(n.Secrets) > 0 {
		return rule{table + " mode", errors.New(`with "host" there is no proxy, so allow, deny, private and secrets cannot be set`)}
	}
	return rule{}
}

func (c *Config) checkSandboxes() error {
	var beyondCeiling rule
	if n := c.Sandboxes.MaxNetwork; n.Mode == HostNetwork {
		beyondCeiling = rule{"sandboxes max_network mode", errors.New("only a template can give the host's network")}
	} else if len(n.Private)+len(n.Secrets) > 0 {
		beyondCeiling = rule{"sandboxes max_network", errors.New("only a template can give private addresses or secrets")}
	}
	err := c.firstBroken(nil,
		rule{"sandbox isolation", c.checkIsolation(c.Sandbox.Isolation)},
		rule{"sandbox image", c.checkImage(c.DefaultSandbox())},
		rule{"sandbox env", CheckEnv(c.Sandbox.Env)},
		rule{"sandbox host_id", between(c.Sandbox.HostID, 1, 1<<31-1)},
		rule{"sandbox first_id", c.Sandbox.checkFirstID()},
		c.Sandbox.Limits.rule("sandbox limits"), c.Sandbox.Network.rule("sandbox network", egress.Public),
		rule{"sandboxes max", between(c.Sandboxes.Max, 0, 1<<20)},
		rule{"sandboxes max_running", between(c.Sandboxes.MaxRunning, 1, 1<<20)},
		rule{"sandboxes max_snapshots", between(c.Sandboxes.MaxSnapshots, 0, 1<<20)},
		beyondCeiling,
		c.Sandboxes.MaxLimits.rule("sandboxes max_limits"), c.Sandboxes.MaxNetwork.rule("sandboxes max_network", egress.Public),
	)
	err = errors.Join(err, c.checkVirtual())
	for _, name := range slices.Sorted(maps.Keys(c.Templates)) {
		t := c.Templates[name]
		var badLevel error
		if t.Isolation != "" {
			badLevel = oneOf(t.Isolation, c.levels.Where(func(l runtimes.Level) bool { return !l.Unconfined }).Names()...)
		}
		err = errors.Join(err, c.firstBroken([]string{"templates", name},
			rule{"", CheckName(name)}, rule{"isolation", badLevel}, rule{"image", c.checkImage(t)}, rule{"env", CheckEnv(t.Env)}, rule{"idle_stop", CheckIdleStop(t.IdleStop)},
			t.Limits.rule("limits"), t.Network.rule("network", egress.None), rule{"warm", c.CheckWarm(t)},
		))
	}
	return err
}

// CheckWarm refuses a template's warm command at a level that cannot save memory. It passes a template
// that names no level, as only the server knows its own, which a flag may have chosen.
func (c *Config) CheckWarm(t Template) error {
	if level, found := c.levels.Find(t.Isolation); t.Warm != "" && t.Isolation != "" && found && !level.Memory {
		return fmt.Errorf("needs isolation %s, and the template has %q", c.levels.Where(func(l runtimes.Level) bool { return l.Memory }).AnyOf(), t.Isolation)
	}
	return nil
}

// resolveSandboxes makes paths absolute, and reads the secrets that come from the environment.
func (c *Config) resolveSandboxes(dir string) error {
	resolve := func(table []string, rootFS *string, mounts []string, network Network) error {
		*rootFS = c.absolute(*rootFS, dir)
		for i := range mounts {
			if mounts[i] = c.absolute(mounts[i], dir); mounts[i] == "" || mounts[i] == "/" {
				return c.Errorf(append(table, "mounts"), "needs files or folders other than /")
			}
		}
		for i, s := range network.Secrets {
			value := strings.TrimSpace(c.Getenv(s.ValueEnv))
			if s.ValueEnv != "" && value == "" {
				return c.Errorf(append(table, "network"), "the secret for %s needs the variable %s, which is not set", s.Host, s.ValueEnv)
			} else if s.ValueEnv != "" {
				network.Secrets[i].Value += value
			}
		}
		return nil
	}
	c.Sandbox.Runsc = c.absolute(c.Sandbox.Runsc, dir)
	err := resolve([]string{"sandbox"}, &c.Sandbox.RootFS, c.Sandbox.Mounts, c.Sandbox.Network)
	for name, t := range c.Templates {
		err = errors.Join(err, resolve([]string{"templates", name}, &t.RootFS, t.Mounts, t.Network))
		c.Templates[name] = t
	}
	return err
}
