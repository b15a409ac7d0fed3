package gitcmd

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

// expandRef returns the full name of the ref that a short name stands for, or "".
func (g *git) expandRef(name string) string {
	if branch, selector, found := strings.Cut(name, "@{"); found && (selector == "u}" || selector == "upstream}") {
		if branch == "" || branch == "HEAD" {
			branch = g.currentBranch()
		}
		if g.upstream(branch) == "" {
			fatalf("no upstream configured for branch '%s'", branch)
		}
		return g.upstream(branch)
	} else if name == "@" {
		name = "HEAD"
	}
	for _, ref := range []string{name, "refs/" + name, tags + name, heads + name, remotes + name, remotes + name + "/HEAD"} {
		if g.hasRef(ref) {
			return ref
		}
	}
	return ""
}

// resolveName resolves a revision that has no ~, ^ or colon.
func (g *git) resolveName(name string) hash {
	if plumbing.IsHash(name) {
		return plumbing.NewHash(name)
	} else if ref := g.expandRef(name); ref != "" {
		return g.ref(ref)
	}
	if ref, selector, found := strings.Cut(name, "@{"); found {
		n, err := strconv.ParseUint(strings.TrimSuffix(selector, "}"), 10, 31)
		if ref != "HEAD" || err != nil {
			refuse("the revision " + name)
		}
		if moves := g.headMoves(); int(n) < len(moves) {
			return moves[n].to
		}
	}
	if digits := strings.ToLower(name); len(digits) >= 4 && gnu.Span(digits, "0123456789abcdef") == len(digits) {
		if found := g.withPrefix(digits); len(found) > 1 {
			fatalf("short object ID %s is ambiguous", name)
		} else if len(found) == 1 {
			return found[0]
		}
	}
	return hash{}
}

// resolve returns the object that a revision names, or the zero hash.
func (g *git) resolve(revision string) hash {
	if before, name, found := strings.Cut(revision, ":"); found {
		return g.resolvePath(before, name)
	}
	end := strings.IndexAny(revision+"^", "^~")
	id, rest := g.resolveName(revision[:end]), revision[end:]
	for rest != "" && !id.IsZero() {
		id = g.peel(id)
		if after, found := strings.CutPrefix(rest, "^{"); found {
			var kind string
			if kind, rest, _ = strings.Cut(after, "}"); kind == "tree" {
				id = g.treeOf(id)
			}
			if kind != "" && kind != g.kindOf(id).String() {
				return hash{}
			}
			continue
		}
		step, digits := rest[0], gnu.Span(rest[1:], "0123456789")
		n, err := strconv.Atoi(cmp.Or(rest[1:1+digits], "1"))
		if rest = rest[1+digits:]; err != nil || step != '^' && step != '~' {
			return hash{}
		}
		if step == '^' && n > 0 {
			id = parent(g.commitAt(id), n-1)
		}
		for ; step == '~' && n > 0 && !id.IsZero(); n-- {
			id = parent(g.commitAt(id), 0)
		}
	}
	return id
}

// parent returns the zero hash for a parent that a commit lacks.
func parent(c *object.Commit, i int) hash {
	if i < len(c.ParentHashes) {
		return c.ParentHashes[i]
	}
	return hash{}
}

// resolvePath resolves REVISION:PATH. Without a revision, it looks in the index.
func (g *git) resolvePath(revision, name string) hash {
	if strings.HasPrefix(name, "./") || strings.HasPrefix(name, "../") {
		name = g.inTree(name)
	}
	if revision == "" {
		return g.readIndex()[strings.TrimPrefix(name, "0:")].id
	}
	at := object.TreeEntry{Mode: filemode.Dir, Hash: g.treeOf(g.resolve(revision))}
	if at.Hash.IsZero() {
		return hash{}
	}
	for part := range strings.FieldsFuncSeq(name, func(r rune) bool { return r == '/' }) {
		var entries []object.TreeEntry
		if at.Mode == filemode.Dir {
			entries = g.treeAt(at.Hash)
		}
		i := slices.IndexFunc(entries, func(e object.TreeEntry) bool { return e.Name == part })
		if i < 0 {
			return hash{}
		}
		at = entries[i]
	}
	return at.Hash
}

func (g *git) mustResolve(revision string) hash {
	id := g.resolve(revision)
	if before, name, found := strings.Cut(revision, ":"); found && id.IsZero() {
		fatalf("path '%s' does not exist in '%s'", name, cmp.Or(before, "the index"))
	} else if id.IsZero() {
		fatalf("ambiguous argument '%s': unknown revision or path not in the working tree.\nUse '--' to separate paths from revisions, like this:\n'git <command> [<revision>...] -- [<file>...]'", revision)
	}
	return id
}

func (g *git) resolveCommit(revision string) hash {
	return g.commitAt(g.peel(g.mustResolve(revision))).Hash
}

// cutRange takes A..B or A...B apart. Dots is 0 for anything else.
func cutRange(revision string) (from, to string, dots int) {
	for dots := 3; dots >= 2 && !strings.Contains(revision, ":"); dots-- {
		if from, to, found := strings.Cut(revision, "..."[:dots]); found && revision != ".." {
			return cmp.Or(from, "HEAD"), cmp.Or(to, "HEAD"), dots
		}
	}
	return revision, revision, 0
}

// revisionsAndPaths splits the operands at "--", or else at the first that is no revision.
func (g *git) revisionsAndPaths() (revisions []string, paths *pathspec) {
	count := g.dashes
	if count < 0 {
		for count = 0; count < len(g.Operands); count++ {
			if from, to, _ := cutRange(strings.TrimPrefix(g.Operands[count], "^")); g.resolve(from).IsZero() || g.resolve(to).IsZero() {
				break
			} else if g.lstat(g.Path(g.Operands[count])) != nil {
				fatalf("ambiguous argument '%s': both revision and filename\nUse '--' to separate paths from revisions", g.Operands[count])
			}
		}
		for _, name := range g.Operands[count:] {
			if g.lstat(g.Path(name)) == nil && !strings.ContainsAny(name, "*?[") && !hasMagic(name) {
				g.mustResolve(name)
				fatalf("%s: no such path in the working tree", name)
			}
		}
	}
	return g.Operands[:count], g.pathspec(g.Operands[count:])
}

// ancestors returns the commits that can be reached from some, which are among them.
func (g *git) ancestors(from ...hash) map[hash]bool {
	seen := map[hash]bool{}
	for todo := slices.Clone(from); len(todo) > 0; todo = todo[1:] {
		if id := todo[0]; !id.IsZero() && !seen[id] {
			g.reserveInScope(entryBytes)
			seen[id], todo = true, append(todo, g.commitAt(id).ParentHashes...)
		}
	}
	return seen
}

func (g *git) isAncestor(older, newer hash) bool {
	defer g.scope()()
	return g.ancestors(newer)[older]
}

// commonBase returns the latest of the best common ancestors, or the zero hash.
func (g *git) commonBase(a, b hash) (best hash) {
	common, theirs, older := g.ancestors(a), g.ancestors(b), map[hash]bool{}
	for id := range common {
		if !theirs[id] {
			delete(common, id)
			continue
		}
		for _, p := range g.commitAt(id).ParentHashes {
			older[p] = true
		}
	}
	for id := range common {
		if !older[id] && (best.IsZero() || cmp.Or(g.commitAt(id).Committer.When.Compare(g.commitAt(best).Committer.When), slices.Compare(id[:], best[:])) > 0) {
			best = id
		}
	}
	return best
}

func (g *git) mergeBase() {
	g.needOperands(2, 2, "merge-base [--is-ancestor] COMMIT COMMIT")
	a, b := g.resolveCommit(g.Operands[0]), g.resolveCommit(g.Operands[1])
	if base := g.commonBase(a, b); base.IsZero() || g.Has("is-ancestor") && base != a {
		exit(1)
	} else if !g.Has("is-ancestor") {
		g.printf("%s\n", base)
	}
}

func (g *git) revParse() {
	gitDir := g.gitDir
	if gitDir == strings.TrimSuffix(g.Dir, "/")+"/.git" {
		gitDir = ".git"
	}
	answers := map[string]any{
		"show-toplevel": g.root, "show-prefix": g.prefix, "git-dir": gitDir, "absolute-git-dir": g.gitDir,
		"is-inside-work-tree": !strings.HasPrefix(g.prefix, ".git/"), "is-bare-repository": false, "is-shallow-repository": len(g.shallow) > 0,
	}
	for _, flag := range g.List {
		if answer, found := answers[flag.Name]; found {
			g.printf("%v\n", answer)
		}
	}
	if g.Has("verify", "short") && (len(g.Operands) != 1 || g.resolve(g.Operands[0]).IsZero()) {
		if g.Has("q") {
			exit(1)
		}
		fatalf("Needed a single revision")
	}
	for _, revision := range g.Operands {
		switch id := g.resolve(revision); {
		case strings.Contains(revision, "..") && id.IsZero():
			refuse("a range in 'git rev-parse'")
		case id.IsZero():
			g.printf("%s\n", revision)
			g.mustResolve(revision)
		case g.Has("abbrev-ref", "symbolic-full-name"):
			ref, _ := g.follow(g.expandRef(revision))
			if g.Has("abbrev-ref") {
				ref = shortRef(ref)
			}
			if ref != "" {
				g.printf("%s\n", ref)
			}
		case g.Has("short"):
			g.printf("%s\n", g.abbreviate(id, g.number("short", shortLength)))
		default:
			g.printf("%s\n", id)
		}
	}
}
