package catalog

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const (
	// fallbackPath serves a server that was started with no PATH.
	fallbackPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	// maxFound bounds the interpreters or kernelspecs taken from one search.
	maxFound = 64
)

// environ is a list of NAME=value, in which the last of a name wins.
type environ []string

func (e environ) get(name string) string {
	for _, entry := range slices.Backward(e) {
		if value, ok := strings.CutPrefix(entry, name+"="); ok {
			return value
		}
	}
	return ""
}

func (e environ) with(entries ...string) environ { return slices.Concat(e, entries) }

// dir returns the folder that a variable names, or else a place under HOME.
func (e environ) dir(name, underHome string) string {
	return cmp.Or(e.get(name), join(e.get("HOME"), underHome))
}

// join is filepath.Join, except that nothing lies under an unknown folder.
func join(dir, rel string) string {
	if dir == "" {
		return ""
	}
	return filepath.Join(dir, rel)
}

// searchPath splits a PATH. It drops repeats, folders under exclude, and
// relative folders, which would mean something else inside a sandbox.
func searchPath(path, exclude string) []string {
	var dirs []string
	for _, dir := range filepath.SplitList(cmp.Or(path, fallbackPath)) {
		dir = filepath.Clean(dir)
		excluded := exclude != "" && strings.HasPrefix(dir, exclude+"/")
		if filepath.IsAbs(dir) && !excluded && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}

func isExecutable(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.Mode().IsRegular() && info.Mode()&0o111 != 0
}

// locate returns the program that name runs, given these PATH folders, or "".
func (c *Catalog) locate(dirs []string, name string) string {
	if strings.Contains(name, "/") {
		if filepath.IsAbs(name) && isExecutable(name) {
			return name
		}
		return ""
	}
	for i, dir := range dirs {
		path := filepath.Join(dir, name)
		if !isExecutable(path) {
			continue
		}
		if dir != join(c.pyenvRoot(), "shims") {
			return path
		}
		switch target, certain := c.pyenvTarget(name); {
		case target != "":
			return target
		case !certain:
			return path
		}
		// No active version has it, so pyenv goes on down the PATH.
		return c.locate(dirs[i+1:], name)
	}
	return ""
}

// realPath follows symbolic links as far as it can.
func realPath(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return path
}

// glob matches pattern under dir, whose own name is taken literally. Higher
// version numbers come first.
func glob(dir, pattern string) []string {
	if dir == "" {
		return nil
	}
	literal := strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(dir)
	matches, _ := filepath.Glob(filepath.Join(literal, pattern)) // fails only for a malformed pattern
	slices.SortStableFunc(matches, func(a, b string) int { return compareVersions(b, a) })
	return matches
}

func limit[T any](items []T) []T { return items[:min(len(items), maxFound)] }

// readFile reads a regular file of at most maxOutput bytes.
func readFile(path string) ([]byte, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxOutput {
		return nil, fmt.Errorf("%s is not a regular file of at most %d KiB", path, maxOutput>>10)
	}
	return os.ReadFile(path)
}
