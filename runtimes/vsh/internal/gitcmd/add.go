package gitcmd

import (
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandhost/sandhost/workspace"
)

func (g *git) add() {
	if len(g.Operands) == 0 && !g.Has("A", "u") {
		g.notef("Nothing specified, nothing added.\nhint: Maybe you wanted to say 'git add .'?\n")
		return
	}
	index, spec := g.lockIndex(), g.pathspec(g.Operands)
	tracked := spec.filter(index)
	var untracked, ignored []string
	if !g.Has("u") {
		untracked = search{g: g, spec: spec, all: g.Has("f")}.run(index).untracked
	}
	for _, p := range spec.unused() {
		if g.statInTree(p.name) == nil {
			fatalf("pathspec '%s' did not match any files", p.given)
		} else if name, rule := g.ignoredAt(p.name); rule.ignores() && p.name != "" && !g.Has("f") {
			ignored = append(ignored, name)
		}
	}
	added := snapshot{}
	for _, name := range append(names(tracked), untracked...) {
		name = strings.TrimSuffix(name, "/")
		known := index[name]
		switch v := g.workingVersion(name, known); {
		case !v.exists() && !known.exists():
			fatalf("'%s/' does not have a commit checked out", name)
		case !v.exists():
			delete(index, name)
			g.report("remove", name)
		case g.Has("N") && !known.exists():
			added[name] = version{mode: v.mode, id: g.write(plumbing.BlobObject, nil), intended: true}
		case !g.Has("N") && (!v.same(known) || known.intended):
			g.report("add", name)
			if v.mode == filemode.Submodule && !known.exists() {
				g.notef("warning: adding embedded git repository: %s\n", name)
			}
			if !g.Has("n") {
				added[name] = g.stage(name, known)
			}
		}
	}
	index.put(added)
	if !g.Has("n") {
		g.writeIndex(index)
	}
	if len(ignored) > 0 {
		g.failf("The following paths are ignored by one of your .gitignore files:\n%s\nhint: Use -f if you really want to add them.\n", strings.Join(slices.Compact(ignored), "\n"))
	}
}

func (g *git) report(verb, name string) {
	if g.Has("v", "n") {
		g.printf("%s '%s'\n", verb, name)
	}
}

func (g *git) remove() {
	if len(g.Operands) == 0 {
		fatalf("No pathspec was given. Which files should I remove?")
	}
	index, spec := g.lockIndex(), g.pathspec(g.Operands)
	chosen, folders := names(spec.filter(index)), index.folders()
	for _, p := range spec.include {
		if !p.used && !g.Has("ignore-unmatch") {
			fatalf("pathspec '%s' did not match any files", p.given)
		} else if (folders[p.name] || p.name == "") && !g.Has("r") {
			fatalf("not removing '%s' recursively without -r", p.given)
		}
	}
	head := g.filesOf(g.ref("HEAD"))
	for _, name := range chosen {
		working := g.workingVersion(name, index[name])
		staged, modified := !head[name].same(index[name]), !working.same(index[name])
		switch {
		case g.Has("f") || !working.exists() || g.Has("cached") && (index[name].intended || !staged || !modified):
		case staged && modified:
			g.failf("error: the following file has staged content different from both the\nfile and the HEAD:\n    %s\n(use -f to force removal)\n", name)
		case staged:
			g.failf("error: the following file has changes staged in the index:\n    %s\n(use --cached to keep the file, or -f to force removal)\n", name)
		case modified:
			g.failf("error: the following file has local modifications:\n    %s\n(use --cached to keep the file, or -f to force removal)\n", name)
		}
	}
	for _, name := range chosen {
		g.sayf("rm '%s'\n", name) // all first, since a closed pipe ends the command
	}
	for _, name := range chosen {
		delete(index, name)
		if !g.Has("cached", "n") {
			g.unlink(name)
		}
	}
	if !g.Has("n") {
		g.writeIndex(index)
	}
}

func (g *git) move() {
	g.needOperands(2, len(g.Operands), "mv [-f] SOURCE... DESTINATION")
	index, last := g.lockIndex(), len(g.Operands)-1
	destination, folders := g.inTree(g.Operands[last]), index.folders()
	info := g.statInTree(destination)
	into := info != nil && info.IsDir()
	if !into && last > 1 {
		fatalf("destination '%s' is not a directory", destination)
	}
	var moves [][2]string
	for _, source := range g.Operands[:last] {
		from, to, problem := g.inTree(source), destination, ""
		if into {
			to = path.Join(to, path.Base(from))
		}
		checkPath(to)
		switch there, folder := g.statInTree(to), g.statInTree(path.Dir(to)); {
		case g.statInTree(from) == nil:
			problem = "bad source"
		case workspace.Contains(from, to):
			problem = "can not move directory into itself"
		case !index[from].exists() && !folders[from]:
			problem = "not under version control"
		case there != nil && (!g.Has("f") || there.IsDir() || folders[from]):
			problem = "destination exists"
		case slices.ContainsFunc(moves, func(m [2]string) bool { return m[1] == to || workspace.Contains(m[0], from) }):
			problem = "multiple sources for the same target"
		case folder == nil || !folder.IsDir() || !into && !folders[from] && strings.HasSuffix(g.Operands[last], "/"):
			problem = "destination directory does not exist"
		}
		if moves = append(moves, [2]string{from, to}); problem != "" {
			fatalf("%s, source=%s, destination=%s", problem, from, to)
		}
	}
	for _, m := range moves {
		check(g.FS.Rename(path.Join(g.root, m[0]), path.Join(g.root, m[1])))
		if g.Has("v") {
			g.printf("Renaming %s to %s\n", m[0], m[1])
		}
		moved := snapshot{}
		for name, v := range index {
			if workspace.Contains(m[0], name) {
				moved[m[1]+name[len(m[0]):]] = v
				delete(index, name)
			}
		}
		index.put(moved)
		g.writeIndex(index)
	}
}

func (g *git) clean() {
	if !g.Has("f", "n") && g.enabled("clean.requireforce", true) {
		fatalf("clean.requireForce defaults to true and neither -i, -n, nor -f given; refusing to clean")
	}
	found := search{g: g, spec: g.pathspecOrHere(), collapse: true, all: g.Has("x"), listIgnored: true, emptyFolders: true}.run(g.readIndex())
	for _, name := range found.untracked {
		// Without -d or a path, only the files of tracked folders go.
		dir := path.Dir(strings.TrimSuffix(name, "/"))
		if !g.Has("d") && len(g.Operands) == 0 && (strings.HasSuffix(name, "/") || dir != "." && !found.folders[dir]) {
			continue
		}
		if g.Has("n") {
			g.sayf("Would remove %s\n", g.quote(g.relative(name)))
		} else {
			g.sayf("Removing %s\n", g.quote(g.relative(name)))
			check(g.FS.RemoveAll(path.Join(g.root, name)))
		}
	}
}
