package gitcmd

import (
	"bytes"
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

func (g *git) branch() {
	switch current := g.currentBranch(); {
	case g.Has("show-current"):
		if current != "" {
			g.printf("%s\n", current)
		}
	case g.Has("d", "D"):
		g.deleteBranches()
	case g.Has("m", "M"):
		g.needOperands(1, 2, "branch -m [OLD] NEW")
		names := append([]string{current}, g.Operands...)
		g.renameBranch(names[len(names)-2], names[len(names)-1])
	case len(g.Operands) == 0 || g.Has("l", "a", "r", "merged", "no-merged", "contains"):
		g.listBranches()
	default:
		g.needOperands(1, 2, "branch NAME [START]")
		name, start := g.Operands[0], g.operand(1, "HEAD")
		g.checkNewBranch(name, g.Has("f"))
		if name == current && g.hasRef("HEAD") {
			fatalf("cannot force update the branch '%s' checked out at '%s'", name, g.root)
		}
		g.sayf("%s", g.createBranch(name, start, g.resolveCommit(start)))
	}
}

func (g *git) checkNewBranch(name string, force bool) {
	checkRefName(heads+name, "branch", name)
	if g.hasRef(heads+name) && !force {
		fatalf("a branch named '%s' already exists", name)
	}
	g.checkRoomFor(heads + name)
}

// createBranch makes a branch at id, which tracks start if that is a remote's branch. It returns the notice about tracking, or "".
func (g *git) createBranch(name, start string, id hash) (notice string) {
	ref, _ := g.follow(g.expandRef(start))
	g.writeRef(heads+name, id.String())
	if strings.HasPrefix(ref, remotes) || g.Has("t") && strings.HasPrefix(ref, heads) {
		g.track(name, ref)
		return "branch '" + name + "' set up to track '" + shortRef(ref) + "'.\n"
	}
	return ""
}

func (g *git) deleteBranches() {
	if len(g.Operands) == 0 {
		fatalf("branch name required")
	} else if g.Has("r", "a") {
		refuse("deleting a remote's branch")
	}
	failed := false
	for _, name := range g.Operands {
		switch id := g.ref(heads + name); {
		case id.IsZero():
			g.notef("error: branch '%s' not found.\n", name)
		case name == g.currentBranch():
			g.notef("error: Cannot delete branch '%s' checked out at '%s'\n", name, g.root)
		case !g.Has("D", "f") && !g.isAncestor(id, cmp.Or(g.ref(g.upstream(name)), g.ref("HEAD"))):
			g.notef("error: The branch '%s' is not fully merged.\nIf you are sure you want to delete it, run 'git branch -D %s'.\n", name, name)
		default:
			g.deleteRef(heads + name)
			g.dropSection("branch." + name)
			g.sayf("Deleted branch %s (was %s).\n", name, g.short(id))
			continue
		}
		failed = true
	}
	if failed {
		exit(1)
	}
}

func (g *git) renameBranch(from, to string) {
	id, current := g.ref(heads+from), g.currentBranch()
	switch {
	case from == "" || id.IsZero() && from != current:
		fatalf("No branch named '%s'.", from)
	case from == to:
		return
	case to == current && g.hasRef("HEAD"):
		fatalf("cannot force update the branch '%s' checked out at '%s'", to, g.root)
	}
	g.checkNewBranch(to, g.Has("M", "f"))
	if !id.IsZero() {
		g.writeRef(heads+to, id.String())
	}
	if from == current {
		g.writeRef("HEAD", "ref: "+heads+to)
	}
	g.deleteRef(heads + from)
	for _, s := range g.readSettings(g.gitDir + "/config") {
		if name, found := strings.CutPrefix(s.key, "branch."+from+"."); found && !strings.Contains(name, ".") {
			g.set("branch."+to+"."+name, s.value)
		}
	}
	g.dropSection("branch." + from)
}

// isListed reports whether a name matches one of the operands, or there are none.
func (g *git) isListed(name string) bool {
	return len(g.Operands) == 0 || slices.ContainsFunc(g.Operands, func(glob string) bool { return gnu.Match(glob, name) })
}

func (g *git) listBranches() {
	var refs []string
	current, _ := g.follow("HEAD")
	if g.Has("a") || !g.Has("r") {
		if refs = g.refs(heads); current == "HEAD" {
			refs = slices.Insert(refs, 0, current)
		}
	}
	if g.Has("a", "r") {
		refs = append(refs, g.refs(remotes)...)
	}
	if g.Has("merged", "no-merged") {
		merged := g.ancestors(g.resolveCommit(g.operand(0, "HEAD")))
		refs, g.Operands = slices.DeleteFunc(refs, func(ref string) bool { return merged[g.ref(ref)] != g.Has("merged") }), g.Operands[min(len(g.Operands), 1):]
	}
	commit, contains := g.Value("contains")
	refs = slices.DeleteFunc(refs, func(ref string) bool {
		return !g.isListed(shortRef(ref)) || contains && !g.isAncestor(g.resolveCommit(commit), g.ref(ref))
	})
	if format, given := g.Value("format"); given {
		g.formatRefs(refs, format)
		return
	}
	labels, width := make([]string, len(refs)), 0
	for i, ref := range refs {
		if labels[i] = shortRef(ref); ref == "HEAD" {
			labels[i] = "(" + cmp.Or(g.detachment(), "no branch") + ")"
		} else if g.Has("a") && strings.HasPrefix(ref, remotes) {
			labels[i] = "remotes/" + labels[i]
		}
		if g.Has("v") {
			width = max(width, len([]rune(labels[i])))
		}
	}
	for i, ref := range refs {
		g.printf("%1s %-*s", map[bool]string{true: "*"}[ref == current], width, labels[i])
		if target, id := g.follow(ref); target != ref {
			g.printf(" -> %s", shortRef(target))
		} else if g.Has("v") {
			g.printf(" %s %s%s", g.short(id), g.upstreamNote(strings.TrimPrefix(ref, heads)), subject(g.commitAt(id).Message))
		}
		g.printf("\n")
	}
}

// formatRefs prints a line for each ref, in the format of --format.
func (g *git) formatRefs(refs []string, format string) {
	if !regexp.MustCompile(`^([^%]|%\((ref|object)name(:short)?\))*$`).MatchString(format) {
		refuse("a format with fields other than refname and objectname")
	}
	for _, ref := range refs {
		id := g.ref(ref)
		fields := []string{"%(refname)", ref, "%(refname:short)", shortRef(ref), "%(objectname)", id.String(), "%(objectname:short)", g.short(id)}
		g.printf("%s\n", strings.NewReplacer(fields...).Replace(format))
	}
}

// upstreamNote is what -v and -vv say of a branch's upstream.
func (g *git) upstreamNote(branch string) string {
	note := g.briefDivergence(branch)
	if len(g.Values("v")) > 1 {
		note = strings.TrimSuffix(shortRef(g.upstream(branch))+": "+note, ": ")
	}
	return strings.TrimPrefix("["+note+"] ", "[] ")
}

func (g *git) tag() {
	switch {
	case g.Has("d"):
		for _, name := range g.Operands {
			id := g.ref(tags + name)
			if id.IsZero() {
				g.failf("error: tag '%s' not found.\n", name)
			}
			g.deleteRef(tags + name)
			g.printf("Deleted tag '%s' (was %s)\n", name, g.short(id))
		}
	case len(g.Operands) == 0 || g.Has("l", "n", "points-at"):
		g.listTags()
	default:
		g.needOperands(1, 2, "tag [-a] [-m MESSAGE] NAME [COMMIT]")
		name, id := g.Operands[0], g.mustResolve(g.operand(1, "HEAD"))
		checkRefName(tags+name, "tag", name)
		old, kind := g.ref(tags+name), g.kindOf(id)
		g.checkRoomFor(tags + name)
		if !old.IsZero() && !g.Has("f") {
			fatalf("tag '%s' already exists", name)
		}
		if g.Has("a", "m", "F") {
			id = g.store(&object.Tag{Name: name, Tagger: g.signature("COMMITTER"), Message: g.message(), TargetType: kind, Target: id})
		}
		g.writeRef(tags+name, id.String())
		if !old.IsZero() && old != id {
			g.printf("Updated tag '%s' (was %s)\n", name, g.short(old))
		}
	}
}

func (g *git) listTags() {
	refs := g.refs(tags)
	order, _ := g.Value("sort")
	switch strings.TrimPrefix(order, "-") {
	case "", "refname":
	case "v:refname", "version:refname":
		slices.SortStableFunc(refs, func(a, b string) int {
			return bytes.Compare(gnu.AppendVersion(nil, []byte(a)), gnu.AppendVersion(nil, []byte(b)))
		})
	default:
		refuse("--sort=" + order)
	}
	if strings.HasPrefix(order, "-") {
		slices.Reverse(refs)
	}
	if g.number("n", 1) != 1 {
		refuse("more than one line of each tag")
	}
	for _, ref := range refs {
		name, id := shortRef(ref), g.ref(ref)
		if at, given := g.Value("points-at"); !g.isListed(name) || given && g.mustResolve(at) != id && g.mustResolve(at) != g.peel(id) {
			continue
		}
		if !g.Has("n") {
			g.printf("%s\n", name)
			continue
		}
		message := ""
		if kind := g.kindOf(id); kind == plumbing.TagObject {
			message = g.tagAt(id).Message
		} else if kind == plumbing.CommitObject {
			message = g.commitAt(id).Message
		}
		first, _, _ := strings.Cut(message, "\n")
		g.printf("%-15s %s\n", name, first)
	}
}
