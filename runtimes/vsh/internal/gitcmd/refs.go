package gitcmd

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
)

// The folders of refs.
const heads, tags, remotes = "refs/heads/", "refs/tags/", "refs/remotes/"

func validRef(name string) bool {
	return name == "HEAD" || name == "ORIG_HEAD" || strings.HasPrefix(name, "refs/") && plumbing.ReferenceName(name).Validate() == nil
}

func checkRefName(ref, kind, name string) {
	if !validRef(ref) || name == "HEAD" {
		fatalf("'%s' is not a valid %s name", name, kind)
	}
}

func shortRef(ref string) string {
	for _, prefix := range []string{heads, tags, remotes} {
		if name, found := strings.CutPrefix(ref, prefix); found {
			return name
		}
	}
	return ref
}

func (g *git) packed() map[string]hash {
	if g.packedRefs == nil {
		defer g.scope()()
		g.packedRefs = map[string]hash{}
		for line := range strings.Lines(string(g.readFile(g.gitDir + "/packed-refs"))) {
			if id, name, _ := strings.Cut(strings.TrimSpace(line), " "); plumbing.IsHash(id) && validRef(name) {
				g.reserve(entryBytes + len(line))
				g.packedRefs[name] = plumbing.NewHash(id)
			}
		}
	}
	return g.packedRefs
}

// follow returns the ref that a symbolic one leads to, and its hash, which is zero if it does not exist.
func (g *git) follow(ref string) (string, hash) {
	defer g.scope()()
	const mostLinks = 5
	for i := 0; i < mostLinks && validRef(ref); i++ {
		content := strings.TrimSpace(string(g.readFile(g.gitDir + "/" + ref)))
		target, symbolic := strings.CutPrefix(content, "ref: ")
		switch {
		case symbolic:
			ref = target
		case content == "":
			return ref, g.packed()[ref]
		case plumbing.IsHash(content):
			return ref, plumbing.NewHash(content)
		default:
			fatalf("the ref %s is broken", ref)
		}
	}
	return ref, hash{}
}

func (g *git) ref(name string) hash {
	_, id := g.follow(name)
	return id
}

func (g *git) hasRef(name string) bool { return !g.ref(name).IsZero() }

// currentBranch is empty if HEAD is detached.
func (g *git) currentBranch() string {
	if ref, _ := g.follow("HEAD"); ref != "HEAD" {
		return strings.TrimPrefix(ref, heads)
	}
	return ""
}

func (g *git) symbolicRef() {
	if len(g.Operands) != 1 {
		refuse("anything but reading one ref with 'git symbolic-ref'")
	}
	switch target, _ := g.follow(g.Operands[0]); {
	case target == g.Operands[0] && g.Has("q"):
		exit(1)
	case target == g.Operands[0]:
		fatalf("ref %s is not a symbolic ref", target)
	case g.Has("short"):
		g.printf("%s\n", shortRef(target))
	default:
		g.printf("%s\n", target)
	}
}

// refs lists the refs in a folder such as [heads], in order.
func (g *git) refs(prefix string) []string {
	found := map[string]bool{}
	for name := range g.packed() {
		if strings.HasPrefix(name, prefix) {
			found[name] = true
		}
	}
	for todo := []string{prefix}; len(todo) > 0; todo = todo[1:] {
		for _, entry := range g.readDir(g.gitDir + "/" + todo[0]) {
			if name := todo[0] + entry.Name(); entry.IsDir() {
				todo = append(todo, name+"/")
			} else if g.hasRef(name) {
				found[name] = true
			}
		}
	}
	return slices.Sorted(maps.Keys(found))
}

// checkRoomFor ends the command if a new ref would be the folder of another, or inside one.
func (g *git) checkRoomFor(ref string) {
	for _, other := range g.refs("refs/") {
		if strings.HasPrefix(other, ref+"/") || strings.HasPrefix(ref, other+"/") {
			fatalf("cannot lock ref '%s': '%s' exists; cannot create '%s'", ref, other, ref)
		}
	}
}

func (g *git) writeRef(ref, content string) {
	if !validRef(ref) {
		fatalf("'%s' is not a valid ref", ref)
	}
	name := g.gitDir + "/" + ref
	g.makeDir(path.Dir(name))
	defer g.lock(name)()
	g.writeFile(name, content+"\n")
}

func (g *git) deleteRef(ref string) {
	if _, found := g.packed()[ref]; found {
		name := g.gitDir + "/packed-refs"
		defer g.lock(name)()
		var kept strings.Builder
		dropped := false
		for line := range strings.Lines(string(g.readFile(name))) {
			// A line that starts with ^ belongs to the tag above it.
			if dropped = strings.HasSuffix(line, " "+ref+"\n") || dropped && line[0] == '^'; !dropped {
				kept.WriteString(line)
			}
		}
		g.writeFile(name, kept.String())
		delete(g.packedRefs, ref)
	}
	g.removeAndPrune(g.gitDir+"/refs", strings.TrimPrefix(ref, "refs/"))
	g.removeAndPrune(g.gitDir+"/logs", ref)
}

// advance moves the current branch, or a detached HEAD.
func (g *git) advance(to hash, why string) {
	ref, from := g.follow("HEAD")
	g.writeRef(ref, to.String())
	g.logHead(from, to, why)
}

// logHead adds to the reflog. Only HEAD has one.
func (g *git) logHead(from, to hash, why string) {
	who := g.now("COMMITTER")
	name, email := g.nameAndEmail("COMMITTER")
	g.appendFile(g.gitDir+"/logs/HEAD", fmt.Sprintf("%s %s %s <%s> %d %s\t%s\n", from, to, cmp.Or(name, "user"), cmp.Or(email, "user@localhost"), who.Unix(), who.Format("-0700"), why))
}

// headMove is an entry of the reflog.
type headMove struct {
	to  hash
	why string
}

// headMoves returns the reflog, the latest entry first.
func (g *git) headMoves() (moves []headMove) {
	for line := range strings.Lines(string(g.readFile(g.gitDir + "/logs/HEAD"))) {
		details, why, _ := strings.Cut(strings.TrimSuffix(line, "\n"), "\t")
		if fields := strings.Fields(details); len(fields) > 1 && plumbing.IsHash(fields[1]) {
			moves = append(moves, headMove{plumbing.NewHash(fields[1]), why})
		}
	}
	slices.Reverse(moves)
	return moves
}

// lastCheckout returns the names that the last checkout went from and to, and where it arrived.
func (g *git) lastCheckout() (from, to string, id hash) {
	for _, move := range g.headMoves() {
		if names, found := strings.CutPrefix(move.why, "checkout: moving from "); found {
			from, to, _ = strings.Cut(names, " to ")
			return from, to, move.to
		}
	}
	return "", "", id
}

func (g *git) reflog() {
	for _, operand := range g.Operands {
		if operand != "show" && operand != "HEAD" {
			refuse("'git reflog " + operand + "'")
		}
	}
	most := g.number("n", -1)
	for i, move := range g.headMoves() {
		if i == most {
			return
		}
		g.printf("%s HEAD@{%d}: %s\n", g.short(move.to), i, move.why)
	}
}

// upstream returns the ref that a branch tracks, or "".
func (g *git) upstream(branch string) string {
	remote, merge := g.setting("branch."+branch+".remote"), g.setting("branch."+branch+".merge")
	switch {
	case remote == "" || merge == "":
		return ""
	case remote == ".":
		return merge
	}
	return remotes + remote + "/" + strings.TrimPrefix(merge, heads)
}

// track makes a ref the upstream of a branch.
func (g *git) track(branch, ref string) {
	remote, merge := ".", ref
	if name, found := strings.CutPrefix(ref, remotes); found {
		remote, name, _ = strings.Cut(name, "/")
		merge = heads + name
	}
	g.set("branch."+branch+".remote", remote)
	g.set("branch."+branch+".merge", merge)
}

// divergence counts the commits that only a branch has, and that only its upstream has.
func (g *git) divergence(branch string) (ahead, behind int) {
	defer g.scope()()
	ours, theirs := g.ancestors(g.ref(heads+branch)), g.ancestors(g.ref(g.upstream(branch)))
	shared := 0
	for id := range ours {
		if theirs[id] {
			shared++
		}
	}
	return len(ours) - shared, len(theirs) - shared
}

// briefDivergence is like "ahead 1, behind 2", or empty.
func (g *git) briefDivergence(branch string) string {
	if g.upstream(branch) == "" {
		return ""
	} else if !g.hasRef(g.upstream(branch)) {
		return "gone"
	}
	var parts []string
	ahead, behind := g.divergence(branch)
	if ahead > 0 {
		parts = append(parts, fmt.Sprint("ahead ", ahead))
	}
	if behind > 0 {
		parts = append(parts, fmt.Sprint("behind ", behind))
	}
	return strings.Join(parts, ", ")
}

// tracking is what status and checkout say of a branch's upstream, or "".
func (g *git) tracking(branch string) string {
	upstream := shortRef(g.upstream(branch))
	if upstream == "" || !g.hasRef(heads+branch) {
		return ""
	}
	switch ahead, behind := g.divergence(branch); {
	case !g.hasRef(g.upstream(branch)):
		return fmt.Sprintf("Your branch is based on '%s', but the upstream is gone.\n  (use \"git branch --unset-upstream\" to fixup)\n", upstream)
	case ahead == 0 && behind == 0:
		return fmt.Sprintf("Your branch is up to date with '%s'.\n", upstream)
	case behind == 0:
		return fmt.Sprintf("Your branch is ahead of '%s' by %s.\n  (use \"git push\" to publish your local commits)\n", upstream, plural(ahead, "commit"))
	case ahead == 0:
		return fmt.Sprintf("Your branch is behind '%s' by %s, and can be fast-forwarded.\n  (use \"git pull\" to update your local branch)\n", upstream, plural(behind, "commit"))
	default:
		return fmt.Sprintf("Your branch and '%s' have diverged,\nand have %d and %d different commits each, respectively.\n  (use \"git pull\" to merge the remote branch into yours)\n", upstream, ahead, behind)
	}
}
