package catalog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

func (c *Catalog) configuredIn(family Family) []Runtime {
	return slices.DeleteFunc(cloneAll(c.configured), func(r Runtime) bool { return r.Family != family })
}

// configuredRuntimes completes a family's entries from sandbox.toml.
func (c *Catalog) configuredRuntimes(ctx context.Context, l *layout, family Family) []Runtime {
	return parallel(c.configuredIn(family), func(r Runtime) Runtime {
		if r.Problem = c.resolve(l, &r); r.Problem != "" {
			return r
		}
		switch family {
		case Kernel:
			// Its program's version is seldom the language's, and a launcher
			// script may start a kernel whatever its arguments.
			r.InterruptMode = cmp.Or(r.InterruptMode, "signal")
			r.Language = strings.ToLower(r.Language)
			return r
		case Custom:
			r.Language = strings.ToLower(cmp.Or(r.Language, r.Name))
		case Node:
			if r.Env["PATH"] == "" {
				env := map[string]string{"PATH": nodePath(r.Command[0], l)}
				maps.Copy(env, r.Env)
				r.Env = env
			}
		case Python:
			r.Command[0] = c.configuredPython(ctx, l, r).Executable
		}
		if program := slices.Concat(r.Compile, r.Command)[0]; r.Version == "" && filepath.IsAbs(program) && !c.untrusted(program) {
			r.Version, _ = c.probeVersion(ctx, l.env, program) // many programs have no such flag
		}
		return r
	})
}

// resolve makes the programs of r absolute, or returns what is wrong.
func (c *Catalog) resolve(l *layout, r *Runtime) (problem string) {
	if len(r.Command) == 0 || r.Command[0] == "" {
		return fmt.Sprintf("it has no command; set command under [runtimes.%s] in sandbox.toml", r.Name)
	}
	dirs := l.dirs
	if path := r.Env["PATH"]; path != "" {
		dirs = searchPath(path, "")
	}
	for _, argv := range [][]string{r.Compile, r.Command} {
		if len(argv) == 0 || r.Family == Custom && madeAtRunTime(argv[0]) {
			continue
		}
		path := c.locate(dirs, argv[0])
		if path == "" {
			return fmt.Sprintf("%q was not found; install it on the server's PATH, or give its absolute path under [runtimes.%s] in sandbox.toml",
				argv[0], r.Name)
		}
		if argv[0] = path; r.Family == Python && c.untrusted(path) {
			return fmt.Sprintf("%s is in the workspace, where the sandbox could change what the host then runs; move it out", path)
		}
	}
	return ""
}

// madeAtRunTime reports whether a program is one like "{exe}" or "./main",
// which exists only inside the sandbox.
func madeAtRunTime(program string) bool {
	return strings.Contains(program, "{") || strings.Contains(program, "/") && !filepath.IsAbs(program)
}

// merge adds configured runtimes to found ones. One that replaces another takes
// over its place as the default, and those of its aliases that still hold.
func merge(found, configured []Runtime) []Runtime {
	for _, r := range configured {
		i := slices.IndexFunc(found, func(old Runtime) bool { return strings.EqualFold(old.Name, r.Name) })
		if i < 0 {
			i, found = len(found), append(found, Runtime{})
		}
		old := found[i]
		for _, alias := range old.Aliases {
			if old.Version == "" || !strings.HasSuffix(alias, old.Version) {
				r.Aliases = append(r.Aliases, alias)
			}
		}
		if r.Default || old.Default || r.Family != Custom && r.Name == string(r.Family) {
			for j := range found {
				found[j].Default = false
			}
			r.Default = true
		}
		found[i] = r
	}
	return found
}
