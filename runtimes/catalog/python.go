package catalog

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// inspectScript reports on the interpreter that runs it. It only locates
// ipykernel and pip, as importing them would take half a second.
const inspectScript = `
import sys
sys.path[:] = [p for p in sys.path if p]
import json, site
from importlib.util import find_spec
site.execsitecustomize = lambda: None
site.main()
def has(name):
    spec = find_spec(name)
    return bool(spec and spec.origin)
own = [p for p in getattr(site, "getsitepackages", list)() if p.startswith(sys.prefix)]
print("\n" + json.dumps({
    "executable": sys.executable, "prefix": sys.prefix, "base_prefix": sys.base_prefix, "site": own, "path": sys.path,
    "version": "%d.%d.%d" % sys.version_info[:3], "minor": "%d.%d" % sys.version_info[:2],
    "has_kernel": has("ipykernel"), "has_pip": has("pip"), "has_venv": has("venv") and has("ensurepip"),
}))
`

// interpreter is what inspectScript says of one Python.
type interpreter struct {
	Executable string   `json:"executable"`
	Prefix     string   `json:"prefix"`
	BasePrefix string   `json:"base_prefix"`
	Site       []string `json:"site"`
	Path       []string `json:"path"`
	Version    string   `json:"version"`
	Minor      string   `json:"minor"`
	HasKernel  bool     `json:"has_kernel"`
	HasPip     bool     `json:"has_pip"`
	HasVenv    bool     `json:"has_venv"`
}

// inspect probes a Python. It leaves out the user's site-packages (-s), which
// a sandbox with a home of its own would not see. The script sets up the rest itself
// (-S), without sitecustomize: an editable install lets a workspace supply that module.
func inspect(ctx context.Context, env environ, path string) (interpreter, error) {
	var in interpreter
	stdout, _, err := probe(ctx, env, path, "-s", "-S", "-c", inspectScript)
	if err != nil {
		return in, err
	}
	if err := json.Unmarshal([]byte(lastLine(stdout)), &in); err != nil {
		return in, fmt.Errorf("%s does not answer like Python 3: %w", path, err)
	}
	in.Executable = cmp.Or(in.Executable, path)
	return in, nil
}

// python is the interpreter behind a name, such as "python3.12".
type python struct {
	interpreter
	name      string
	isDefault bool
	problem   string
}

// findPythons returns the default Python, named "python3", then each python3.X.
func (c *Catalog) findPythons(ctx context.Context, l *layout) []python {
	installed := c.installedPythons(l.dirs)
	names := []string{c.defaultPython()}
	for _, minor := range sortedMinors(installed) {
		names = append(names, "python"+minor)
	}

	// python3 and python3.X are mostly one file, which one probe can answer for.
	var probes sync.Map
	found := parallel(names, func(name string) python {
		minor, _ := parseMinor(name)
		p := python{name: name, interpreter: interpreter{Minor: minor}}
		path := c.locate(l.dirs, name)
		_, private := l.bases[minor]
		if private {
			path = filepath.Join(c.venvBin(minor), name)
		}
		if path == "" {
			p.problem = c.unreachable(minor, installed)
			return p
		}
		once, _ := probes.LoadOrStore([2]string{filepath.Dir(path), realPath(path)},
			sync.OnceValues(func() (interpreter, error) { return c.inspect(ctx, l.env, path) }))
		in, err := once.(func() (interpreter, error))()
		if err != nil {
			p.problem = fmt.Sprintf("%v; repair it, or %s", err, setupHint(minor))
			return p
		}
		p.interpreter = in
		return p
	})
	found[0].name, found[0].isDefault = "python3", true
	if c.wantErr != nil {
		found[0] = python{name: "python3", isDefault: true, problem: c.wantErr.Error()}
	}
	return found
}

// unreachable explains a Python that is not on PATH. An empty minor means any.
func (c *Catalog) unreachable(minor string, installed map[string][]string) string {
	name := "python" + cmp.Or(minor, "3")
	fix := setupHint(minor)
	if minor == c.wantMinor {
		fix = setupHint("")
	}
	if len(installed[minor]) > 0 || minor == "" && len(installed) > 0 {
		return name + " is not on the sandbox's PATH; " + fix
	}
	return name + " is not installed; " + installPythonHint(minor) + ", then " + fix
}

// freshPythons returns a recent probe, which the Python and Kernel families share.
func (c *Catalog) freshPythons(ctx context.Context, l *layout) []python {
	found, _ := c.pythons.refresh(context.WithoutCancel(ctx), l) // fails only if its context ends
	return found
}

func (c *Catalog) pythonRuntimes(ctx context.Context, l *layout) []Runtime {
	found := c.freshPythons(ctx, l)
	runtimes := make([]Runtime, len(found))
	for i, p := range found {
		runtimes[i] = Runtime{
			Name: p.name, Family: Python, Aliases: p.aliases(), Version: p.Version, Default: p.isDefault,
			Command: []string{cmp.Or(p.Executable, p.name)}, Problem: p.problem,
		}
	}
	// List the default once, under its versioned name, if that is the same Python.
	for i, p := range found {
		if i > 0 && p.problem == "" && p.Prefix == found[0].Prefix && p.Version == found[0].Version {
			runtimes[i].Default = true
			runtimes[i].Aliases = slices.Concat(runtimes[i].Aliases, []string{"python3"}, runtimes[0].Aliases)
			return runtimes[1:]
		}
	}
	return runtimes
}

func (p python) aliases() []string {
	if p.isDefault {
		return []string{"python", "3"}
	}
	aliases := []string{strings.TrimPrefix(p.name, "python")}
	if p.Version != "" {
		aliases = append(aliases, p.Version)
	}
	return aliases
}

// configuredPython probes a resolved entry of sandbox.toml. If Setup made an
// environment from it, the environment stands in for it.
func (c *Catalog) configuredPython(ctx context.Context, l *layout, r Runtime) python {
	in, err := c.inspect(ctx, l.env, r.Command[0])
	if err == nil && l.bases[in.Minor] == in.Executable {
		in, err = c.inspect(ctx, l.env, c.venvPython(in.Minor))
	}
	if err != nil {
		return python{name: r.Name, interpreter: interpreter{Executable: r.Command[0]}, problem: err.Error()}
	}
	return python{name: r.Name, interpreter: in}
}
