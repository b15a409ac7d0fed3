// Package catalog finds the interpreters that sandboxes run, and sets up
// private Python environments for those that lack a Jupyter kernel.
//
// It owns the PATH of sandbox processes, because that is what keeps a shell and
// a kernel in step: the kernel "python3.12" is whatever that name means on
// [Catalog.Path], so it imports what pip3.12 installs there.
//
// Probes run on the host, as the server's user, in the root directory.
package catalog

import (
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// recheckInterval is the least time between two looks at the same thing.
const recheckInterval = 2 * time.Second

// Options configures a Catalog.
type Options struct {
	// DataDir holds the private environments, in python/<major.minor>. Without
	// it there are none, and Setup fails.
	DataDir string
	// BrowserTools is the folder of the npm packages that drive Chromium. Without it, Setup installs none.
	BrowserTools string
	// Env is the server's environment. The process's own is never read.
	Env []string
	// PythonVersion picks the default Python: "3.12", "python3.12" or "3.12.1"
	// (the patch level is ignored). Empty means the python3 on PATH.
	PythonVersion string
	// Configured adds runtimes, or replaces found ones of the same family and name.
	Configured []Runtime
	// Commands are other programs that sandboxes run, for [Catalog.Mounts].
	Commands [][]string
	// Shared is a folder that a confined sandbox can write to. Nothing in it is
	// probed, since that would run the sandbox's code on the host.
	Shared string
	// Writable reports whether the same holds for an absolute path outside Shared. It may be nil.
	Writable func(path string) bool
	// OfTeam, unless it is nil, answers [Catalog.OfTeam].
	OfTeam func(team string) *Catalog
}

// Catalog knows the runtimes of one machine. It is safe for concurrent use.
type Catalog struct {
	root       string // DataDir/python, or empty
	browser    string
	env        environ
	serverPath []string // the server's PATH, without our own folders
	configured []Runtime
	commands   [][]string
	shared     string
	writable   func(string) bool
	ofTeam     func(string) *Catalog
	wantMinor  string // from PythonVersion
	wantErr    error  // why PythonVersion is unusable

	now       func() time.Time
	systemDir string // "/", but for tests that must not see this machine's installs

	layout   atomic.Pointer[layout]
	mounts   atomic.Pointer[mountList]
	layoutMu sync.Mutex
	layoutAt atomic.Pointer[time.Time]

	pythons  cache[[]python]
	families map[Family]*cache[*index]
}

// New returns a catalog. It probes nothing.
func New(opts Options) *Catalog {
	c := &Catalog{
		env:        slices.Clone(opts.Env),
		configured: cloneAll(opts.Configured),
		commands:   opts.Commands,
		browser:    opts.BrowserTools,
		shared:     opts.Shared,
		writable:   opts.Writable,
		ofTeam:     opts.OfTeam,
		now:        time.Now,
		systemDir:  "/",
	}
	if opts.DataDir != "" {
		c.root = filepath.Join(opts.DataDir, "python")
		if abs, err := filepath.Abs(c.root); err == nil {
			c.root = abs
		}
	}
	c.serverPath = slices.DeleteFunc(searchPath(c.env.get("PATH"), c.root), c.untrusted)
	if c.wantMinor, c.wantErr = parseMinor(opts.PythonVersion); c.wantErr != nil {
		c.wantErr = fmt.Errorf("PYTHON_VERSION: %w", c.wantErr)
	}

	now := func() time.Time { return c.now() }
	c.pythons = cache[[]python]{now: now, load: c.findPythons}
	c.families = make(map[Family]*cache[*index])
	for family, find := range map[Family]func(context.Context, *layout) []Runtime{
		Bash:   c.bashRuntimes,
		Python: c.pythonRuntimes,
		Node:   c.nodeRuntimes,
		Kernel: c.kernelRuntimes,
		Custom: func(context.Context, *layout) []Runtime { return nil },
	} {
		c.families[family] = &cache[*index]{now: now, load: func(ctx context.Context, l *layout) *index {
			return newIndex(family, merge(find(ctx, l), c.configuredRuntimes(ctx, l, family)))
		}}
	}
	return c
}

// OfTeam returns the catalog for a team's sandboxes, which lacks the runtimes and commands that the team was not given.
func (c *Catalog) OfTeam(team string) *Catalog {
	if team == "" || c.ofTeam == nil {
		return c
	}
	return c.ofTeam(team)
}

// Path returns the PATH for sandbox processes. It starts no process, and
// follows a Setup in another process within two seconds.
func (c *Catalog) Path() string { return c.currentLayout().path }

// List returns a family's runtimes, the default first, including those with a
// Problem. It returns nil if ctx ends before the family has been probed.
func (c *Catalog) List(ctx context.Context, family Family) []Runtime {
	cached, ok := c.families[family]
	if !ok {
		return nil
	}
	idx, err := cached.get(ctx, c.currentLayout())
	if err != nil {
		return nil
	}
	return cloneAll(idx.runtimes)
}

// Find returns the usable runtime with the given name or alias, in any letter
// case. An empty name means the family's default. A miss probes the family
// again, at most every two seconds, so that new installs need no restart.
func (c *Catalog) Find(ctx context.Context, family Family, name string) (Runtime, error) {
	cached, ok := c.families[family]
	if !ok {
		return Runtime{}, fmt.Errorf("unknown runtime family %q; use bash, python, node, kernel or custom", family)
	}
	l := c.currentLayout()
	idx, err := cached.get(ctx, l)
	if err == nil && !usable(idx.lookup(name)) {
		idx, err = cached.refresh(ctx, l)
	}
	if err != nil {
		return Runtime{}, fmt.Errorf("looking for %s runtimes: %w", family, err)
	}
	if r := idx.lookup(name); usable(r) {
		return r.clone(), nil
	}
	return Runtime{}, idx.explain(name)
}

// LookPath returns the absolute path of a command on Path, or "" if there is none.
func (c *Catalog) LookPath(name string) string {
	return c.locate(c.currentLayout().dirs, name)
}

func usable(r *Runtime) bool { return r != nil && r.Problem == "" }

// index is one family's runtimes, by name.
type index struct {
	family   Family
	runtimes []Runtime
	byName   map[string]*Runtime
}

func newIndex(family Family, runtimes []Runtime) *index {
	if i := slices.IndexFunc(runtimes, func(r Runtime) bool { return r.Default }); i > 0 {
		runtimes = slices.Concat(runtimes[i:i+1], runtimes[:i], runtimes[i+1:])
	}
	idx := &index{family: family, runtimes: runtimes, byName: make(map[string]*Runtime)}
	add := func(r *Runtime, names ...string) {
		for _, name := range names {
			if name = strings.ToLower(name); idx.byName[name] == nil {
				idx.byName[name] = r
			}
		}
	}
	// Names go in first, so that an alias never hides one.
	for i := range runtimes {
		add(&runtimes[i], runtimes[i].Name)
	}
	for i := range runtimes {
		if runtimes[i].Default {
			add(&runtimes[i], "", string(family))
		}
		add(&runtimes[i], runtimes[i].Aliases...)
	}
	return idx
}

func (idx *index) lookup(name string) *Runtime { return idx.byName[strings.ToLower(name)] }

// explain says why name cannot run, what to do, and what could run instead.
func (idx *index) explain(name string) error {
	var names []string
	for _, r := range idx.runtimes {
		if r.Problem == "" {
			names = append(names, r.Name)
		}
	}
	available := "none"
	if len(names) > 0 {
		available = strings.Join(names, ", ")
	}
	kind := string(idx.family) + " runtime"
	if idx.family == Kernel {
		kind = "kernel"
	}
	switch r := idx.lookup(name); {
	case r != nil && len(names) == 0:
		return fmt.Errorf("%s %q: %s", kind, r.Name, r.Problem)
	case r != nil:
		return fmt.Errorf("%s %q: %s (available: %s)", kind, r.Name, r.Problem, available)
	case name == "":
		return fmt.Errorf("no default %s; %s (available: %s)", kind, installHint(idx.family, name), available)
	default:
		return fmt.Errorf("no %s named %.100q; %s (available: %s)", kind, name, installHint(idx.family, name), available)
	}
}

func installHint(family Family, name string) string {
	switch family {
	case Bash:
		return "install bash (apt-get install bash) and put it on the server's PATH"
	case Node:
		return "install Node.js on the server (apt-get install nodejs npm, or nvm install VERSION)"
	case Python, Kernel:
		minor, err := parseMinor(name)
		if err == nil || family == Python {
			return installPythonHint(minor) + ", then " + setupHint(minor)
		}
		return "install its kernelspec where `jupyter kernelspec list` finds it"
	default:
		return "add a [runtimes.NAME] entry to sandbox.toml"
	}
}
