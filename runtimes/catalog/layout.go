package catalog

import (
	"cmp"
	"maps"
	"path/filepath"
	"slices"
	"strings"
)

// layout is what DataDir/python held at one moment, and the PATH that follows
// from it. It never changes; a new generation makes every cache probe again.
type layout struct {
	generation int
	dirs       []string
	path       string
	env        environ           // the server's, with this PATH
	bases      map[string]string // each finished environment's base interpreter, by minor version
}

func (c *Catalog) currentLayout() *layout {
	if at := c.layoutAt.Load(); at != nil && c.now().Sub(*at) < recheckInterval {
		return c.layout.Load()
	}
	return c.reloadLayout()
}

func (c *Catalog) reloadLayout() *layout {
	c.layoutMu.Lock()
	defer c.layoutMu.Unlock()
	l := c.readLayout()
	if old := c.layout.Load(); old != nil {
		l.generation = old.generation + 1
		if old.path == l.path && maps.Equal(old.bases, l.bases) {
			l = old
		}
	}
	c.layout.Store(l)
	c.layoutAt.Store(new(c.now()))
	return l
}

func (c *Catalog) readLayout() *layout {
	l := &layout{dirs: c.serverPath, bases: make(map[string]string)}
	if c.root != "" && c.checkFormat() == nil {
		recorded, _ := readFile(filepath.Join(c.root, defaultFile)) // absent before the first Setup
		defaultMinor := cmp.Or(c.wantMinor, strings.TrimSpace(string(recorded)))

		var before, after []string
		for _, dir := range limit(glob(c.root, "3.*")) {
			minor := filepath.Base(dir)
			r, finished := c.readReceipt(minor)
			if !finished {
				continue
			}
			l.bases[minor] = r.Base
			if minor == defaultMinor {
				before = append(before, c.venvBin(minor))
			} else {
				after = append(after, c.venvBin(minor))
			}
		}
		if len(before) == 0 && (c.wantMinor != "" || len(after) > 0) {
			before = c.aliasDefault()
		}
		// The wrappers' folder is there before it exists, for shells that outlive a Setup.
		l.dirs = slices.Concat([]string{filepath.Join(c.root, wrapperDir)}, before, c.serverPath, after)
	}
	l.path = strings.Join(l.dirs, string(filepath.ListSeparator))
	l.env = c.env.with("PATH=" + l.path)
	return l
}

// defaultPython is the command that names the default Python.
func (c *Catalog) defaultPython() string { return "python" + cmp.Or(c.wantMinor, "3") }

// aliasDefault makes python, python3, pip and pip3 mean the default Python when
// that has no environment of its own. They would otherwise mean the system's
// choice instead of PYTHON_VERSION, or fall through to another environment.
// It returns the folders to put on PATH: none if they cannot be written.
func (c *Catalog) aliasDefault() []string {
	target := c.defaultPython()
	if c.locate(c.serverPath, target) == "" {
		return nil
	}
	dir := filepath.Join(c.root, aliasDir, target)
	for _, name := range []string{"python", "python3", "pip", "pip3"} {
		if name != target && writeWrapper(filepath.Join(dir, name), target) != nil {
			return nil
		}
	}
	return []string{dir}
}
