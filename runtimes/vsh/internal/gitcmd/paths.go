package gitcmd

import (
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

// pathspec is the paths and globs of a command line. An empty one matches everything.
type pathspec struct {
	g                *git
	include, exclude []*pathPattern
}

type pathPattern struct {
	// given is as the user wrote it, and name is from the top of the working tree.
	given, name string
	used        bool
}

func hasMagic(operand string) bool {
	return len(operand) > 1 && operand[0] == ':' && strings.ContainsAny(operand[1:2], "!^/(")
}

// inTree turns a name on the command line into a path from the top, which is "" for the top itself.
func (g *git) inTree(name string) string {
	full := path.Clean(g.Path(name))
	if !workspace.Contains(g.root, full) {
		full = path.Join(must(workspace.Resolve(g.FS, path.Dir(full))), path.Base(full))
	}
	if !workspace.Contains(g.root, full) {
		fatalf("%s: '%s' is outside repository at '%s'", name, name, g.root)
	}
	return strings.TrimPrefix(full[len(g.root):], "/")
}

func (g *git) pathspec(operands []string) *pathspec {
	spec := &pathspec{g: g}
	for _, given := range operands {
		name, list := given, &spec.include
		for _, mark := range []string{":!", ":^", ":(exclude)"} {
			if rest, found := strings.CutPrefix(given, mark); found {
				name, list = rest, &spec.exclude
			}
		}
		switch {
		case name == "":
			fatalf("empty string is not a valid pathspec. please use . instead if you meant to match all paths")
		case strings.HasPrefix(name, ":/"):
			name = g.root + name[1:]
		case hasMagic(name):
			refuse("the pathspec " + given)
		}
		*list = append(*list, &pathPattern{given: given, name: g.inTree(name)})
	}
	return spec
}

// pathspecOrHere is the operands, or else the working directory.
func (g *git) pathspecOrHere() *pathspec {
	spec := g.pathspec(g.Operands)
	if len(spec.include) == 0 {
		spec.include = g.pathspec([]string{"."}).include
	}
	return spec
}

func (p *pathPattern) matches(name string) bool {
	found := p.name == "" || workspace.Contains(p.name, name) || strings.ContainsAny(p.name, "*?[") && gnu.Match(p.name, name)
	p.used = p.used || found
	return found
}

func (s *pathspec) isEmpty() bool { return len(s.include)+len(s.exclude) == 0 }

func (s *pathspec) matches(name string) bool {
	check(s.g.Err())
	found := len(s.include) == 0
	for _, p := range s.include {
		found = p.matches(name) || found
	}
	return found && !slices.ContainsFunc(s.exclude, func(p *pathPattern) bool { return p.matches(name) })
}

// leadsInto reports whether a file below a folder might match.
func (s *pathspec) leadsInto(dir string) bool {
	return len(s.include) == 0 || slices.ContainsFunc(s.include, func(p *pathPattern) bool {
		literal := p.name[:strings.IndexAny(p.name+"*", "*?[")]
		return strings.HasPrefix(dir, literal) || strings.HasPrefix(p.name, dir+"/") || workspace.Contains(p.name, dir)
	})
}

// filter returns the files that match.
func (s *pathspec) filter(files snapshot) snapshot {
	files = maps.Clone(files)
	maps.DeleteFunc(files, func(name string, _ version) bool { return !s.matches(name) })
	return files
}

// unused returns the patterns that have matched nothing so far.
func (s *pathspec) unused() []*pathPattern {
	return slices.DeleteFunc(slices.Clone(s.include), func(p *pathPattern) bool { return p.used })
}

func (s *pathspec) mustAllBeKnown() {
	for _, p := range s.unused() {
		s.g.failf("error: pathspec '%s' did not match any file(s) known to git\n", p.given)
	}
}

// relative returns a path as it is seen from the working directory. A final slash stays.
func (g *git) relative(name string) string {
	seen := must(filepath.Rel("/"+g.prefix, "/"+name))
	if strings.HasSuffix(name, "/") {
		seen += "/"
	}
	return seen
}

// quote puts a path with unusual bytes in C's quotes, unless -z is given.
func (g *git) quote(name string) string {
	if g.Has("z") {
		return name
	}
	var escaped strings.Builder
	for _, b := range []byte(name) {
		switch i := strings.IndexByte("\a\b\t\n\v\f\r\"\\", b); {
		case i >= 0:
			escaped.WriteString(`\` + `abtnvfr"\`[i:i+1])
		case b < ' ' || b == 0x7f || b > 0x7f && g.enabled("core.quotepath", true):
			fmt.Fprintf(&escaped, `\%03o`, b)
		default:
			escaped.WriteByte(b)
		}
	}
	if escaped.Len() == len(name) {
		return name
	}
	return `"` + escaped.String() + `"`
}

// orNUL returns a separator, or the NUL that takes its place under -z.
func (g *git) orNUL(separator string) string {
	if g.Has("z") {
		return "\x00"
	}
	return separator
}
