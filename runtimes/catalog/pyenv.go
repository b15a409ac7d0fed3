package catalog

import (
	"path/filepath"
	"strings"
)

func (c *Catalog) pyenvRoot() string { return c.env.dir("PYENV_ROOT", ".pyenv") }

// pyenvTarget says what a pyenv shim would run, without running it: a shim
// takes a tenth of a second, and there is one for every inactive version too.
// The target is empty if no active version has the command. When certain is
// false, only the shim itself can tell.
func (c *Catalog) pyenvTarget(name string) (target string, certain bool) {
	root := c.pyenvRoot()
	active := strings.FieldsFunc(c.env.get("PYENV_VERSION"), func(r rune) bool { return r == ':' })
	if len(active) == 0 {
		global, _ := readFile(filepath.Join(root, "version")) // no file means "system"
		active = strings.Fields(string(global))
	}
	for _, version := range active {
		if version == "system" {
			return "", version == active[len(active)-1]
		}
		bin := filepath.Join(root, "versions", version, "bin")
		if path := filepath.Join(bin, name); isExecutable(path) {
			return path, true
		}
		if !isExecutable(filepath.Join(bin, "python")) {
			return "", false // a prefix such as "3.12", which pyenv completes
		}
	}
	return "", true
}
