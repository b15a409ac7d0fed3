package gitcmd

import (
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/sandhost/sandhost/workspace"
)

func treeLine(e object.TreeEntry) string {
	kind := map[filemode.FileMode]string{filemode.Dir: "tree", filemode.Submodule: "commit"}[e.Mode]
	if kind == "" {
		kind = "blob"
	}
	return e.Mode.String()[1:] + " " + kind + " " + e.Hash.String() + "\t"
}

func (g *git) catFile() {
	if len(g.List) != 1 || len(g.Operands) != 1 {
		g.notef("usage: git cat-file (-p | -t | -s | -e) OBJECT\n")
		exit(exitUsage)
	}
	id := g.mustResolve(g.Operands[0])
	if g.Has("e") && !g.hasObject(id) {
		exit(1)
	}
	switch kind, data := g.read(id); {
	case g.Has("e"):
	case g.Has("t"):
		g.printf("%s\n", kind)
	case g.Has("s"):
		g.printf("%d\n", len(data))
	case kind == plumbing.TreeObject:
		for _, e := range g.treeAt(id) {
			g.printf("%s%s\n", treeLine(e), g.quote(e.Name))
		}
	default:
		must(g.out.Write(data))
	}
}

func (g *git) listTree() {
	g.needOperands(1, len(g.Operands), "ls-tree [-r] [--name-only] TREE [PATH]...")
	// A path that ends in a slash stands for what is in the folder.
	wanted := []string{g.prefix}
	if len(g.Operands) > 1 {
		wanted = nil
	}
	for _, given := range g.Operands[1:] {
		name := g.inTree(given)
		if name != "" && (strings.HasSuffix(given, "/") || path.Base(given) == ".") {
			name += "/"
		}
		wanted = append(wanted, name)
	}
	var list func(tree hash, prefix string)
	list = func(tree hash, prefix string) {
		defer g.scope()()
		if strings.Count(prefix, "/") > maxNesting {
			fatalf("trees are nested more than %d deep", maxNesting)
		}
		for _, e := range g.treeAt(tree) {
			name := prefix + e.Name
			inside := slices.ContainsFunc(wanted, func(w string) bool { return w == "" || workspace.Contains(strings.TrimSuffix(w, "/"), name) })
			switch above := slices.ContainsFunc(wanted, func(w string) bool { return strings.HasPrefix(w, name+"/") }); {
			case e.Mode == filemode.Dir && (above || inside && g.Has("r")):
				list(e.Hash, name+"/")
			case inside && g.Has("name-only"):
				g.printf("%s\n", g.quote(g.relative(name)))
			case inside:
				g.printf("%s%s\n", treeLine(e), g.quote(g.relative(name)))
			}
		}
	}
	list(g.treeOf(g.mustResolve(g.Operands[0])), "")
}
