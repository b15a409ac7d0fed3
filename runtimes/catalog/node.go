package catalog

import (
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

var nodeCommand = regexp.MustCompile(`^node(js|-?\d+)$`)

// nodeRuntimes returns the node on PATH, then the newest of each other major version.
func (c *Catalog) nodeRuntimes(ctx context.Context, l *layout) []Runtime {
	onPath := c.locate(l.dirs, "node")
	found := parallel(c.nodeCandidates(l, onPath), func(path string) Runtime {
		r := Runtime{Name: "node", Family: Node, Default: path == onPath, Command: []string{path}}
		var err error
		if r.Version, err = c.probeVersion(ctx, l.env, path); err != nil {
			r.Problem = err.Error() + "; reinstall Node.js"
		}
		if major, _, ok := strings.Cut(r.Version, "."); ok {
			r.Name = "node" + major
			r.Aliases = []string{major, "v" + major, r.Version, "v" + r.Version}
		}
		if !r.Default {
			r.Env = map[string]string{"PATH": nodePath(path, l)}
		}
		return r
	})
	found = slices.DeleteFunc(found, func(r Runtime) bool { return !r.Default && r.Version == "" })
	slices.SortStableFunc(found, func(a, b Runtime) int {
		switch {
		case a.Default:
			return -1
		case b.Default:
			return 1
		}
		return compareVersions(b.Version, a.Version)
	})
	found = uniqueBy(found, func(r Runtime) string { return r.Name })
	if onPath == "" && len(found) > 0 {
		// A service's PATH seldom includes a version manager's folder.
		found[0].Default = true
	}
	return found
}

// nodePath is a PATH on which child processes find the same Node, and its npm.
func nodePath(node string, l *layout) string {
	return filepath.Dir(realPath(node)) + string(filepath.ListSeparator) + l.path
}

func (c *Catalog) nodeCandidates(l *layout, onPath string) []string {
	paths := []string{onPath}
	for _, dir := range l.dirs {
		for _, path := range glob(dir, "node?*") {
			if nodeCommand.MatchString(filepath.Base(path)) {
				paths = append(paths, path)
			}
		}
	}
	const fnm = "node-versions/*/installation/bin/node"
	paths = slices.Concat(paths,
		glob(c.env.dir("NVM_DIR", ".nvm"), "versions/node/*/bin/node"),
		glob(c.env.dir("FNM_DIR", ".fnm"), fnm),
		glob(c.env.dir("XDG_DATA_HOME", ".local/share"), "fnm/"+fnm),
		glob(c.env.get("HOME"), "Library/Application Support/fnm/"+fnm),
		glob(c.env.dir("VOLTA_HOME", ".volta"), "tools/image/node/*/bin/node"),
		glob(c.systemDir, "opt/node*/bin/node"),
		glob(c.systemDir, "opt/node*/*/bin/node"),
		glob(c.systemDir, "opt/homebrew/opt/node@*/bin/node"),
		glob(c.systemDir, "usr/local/opt/node@*/bin/node"),
	)
	paths = slices.DeleteFunc(paths, func(path string) bool { return !isExecutable(path) || c.untrusted(path) })
	return limit(uniqueBy(paths, realPath))
}

// uniqueBy keeps the first item with each key.
func uniqueBy[T any](items []T, key func(T) string) []T {
	seen := make(map[string]bool)
	var kept []T
	for _, item := range items {
		if k := key(item); !seen[k] {
			seen[k] = true
			kept = append(kept, item)
		}
	}
	return kept
}
