package gitcmd

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

func (g *git) checkout() {
	revisions := g.dashes
	if revisions < 0 {
		revisions = min(len(g.Operands), 1)
		if first := g.operand(0, "-"); first != "-" && !g.Has("b", "B", "orphan") && g.resolve(first).IsZero() && g.remoteBranch(first) == "" {
			revisions = 0
		}
	}
	switch paths := g.Operands[revisions:]; {
	case revisions > 1:
		fatalf("only one reference expected, %d given.", revisions)
	case len(paths) == 0:
		g.switchTo(g.Last("b", "B", "orphan"), g.Has("detach"), true)
	case g.Has("b", "B", "orphan", "detach"):
		fatalf("Cannot update paths and switch to a branch at the same time.")
	default:
		index, spec := g.lockIndex(), g.pathspec(paths)
		source := index
		if revisions == 1 {
			source = g.filesOf(g.mustResolve(g.Operands[0]))
		}
		files := spec.filter(source)
		spec.mustAllBeKnown()
		g.overwrite(nil, files)
		index.put(files)
		g.writeIndex(index)
	}
}

func (g *git) switchBranch() {
	if len(g.Operands) == 0 && !g.Has("c", "C", "d") {
		fatalf("missing branch or commit argument")
	}
	g.needOperands(0, 1, "switch [-c NEW] BRANCH")
	g.switchTo(g.Last("c", "C"), g.Has("d"), false)
}

// remoteBranch returns the one branch of a name that a remote has, or "".
func (g *git) remoteBranch(name string) string {
	found := slices.DeleteFunc(g.refs(remotes), func(ref string) bool {
		_, branch, _ := strings.Cut(shortRef(ref), "/")
		return branch != name
	})
	if len(found) != 1 {
		return ""
	}
	return found[0]
}

// switchTo moves HEAD to the first operand. The option create, if given, names a branch to make there.
func (g *git) switchTo(create string, detach, mayDetach bool) {
	target, current := g.operand(0, "HEAD"), g.currentBranch()
	if target == "-" {
		if target, _, _ = g.lastCheckout(); target == "" {
			g.failf("error: there is no previous branch\n")
		}
	}
	branch, creates := g.Value(create)
	switch {
	case creates || detach:
	case g.Has("t"):
		_, branch, creates = strings.Cut(target, "/")
	case g.hasRef(heads + target):
		branch = target
	case target == "HEAD" && mayDetach:
		branch = current
	case g.resolve(target).IsZero() && g.remoteBranch(target) != "":
		branch, target, creates = target, g.remoteBranch(target), true
	case g.resolve(target).IsZero():
		fatalf("invalid reference: %s", target)
	case !mayDetach:
		fatalf("a branch is expected, got '%s'; use --detach", target)
	}
	index, from, existed := g.lockIndex(), g.ref("HEAD"), g.hasRef(heads+branch)
	to := g.ref(heads + branch)
	if creates {
		g.checkNewBranch(branch, create == "B" || create == "C")
		to = from
	}
	if branch == "" || creates && target != "HEAD" {
		to = g.resolveCommit(target)
	}
	g.writeIndex(g.carryOver(index, g.filesOf(from), g.filesOf(to)))
	notice := ""
	if creates && create != "orphan" && !to.IsZero() {
		notice = g.createBranch(branch, target, to)
	}
	if branch == "" {
		g.writeRef("HEAD", to.String())
	} else {
		g.writeRef("HEAD", "ref: "+heads+branch)
	}
	if g.hasRef("HEAD") && (target != "HEAD" || creates || detach) {
		g.logHead(from, to, "checkout: moving from "+cmp.Or(current, from.String())+" to "+cmp.Or(branch, target))
	}
	if !g.Has("q", "f") && (!creates || len(g.Operands) > 0) {
		for _, c := range compare(g.filesOf(to), g.workingFiles(g.readIndex())) {
			g.printf("%s\t%s\n", c.letter(), g.quote(c.name))
		}
	}
	g.sayf("%s", notice)
	switch {
	case branch == "":
		g.progressf("HEAD is now at %s %s\n", g.short(to), subject(g.commitAt(to).Message))
	case !existed:
		g.progressf("Switched to a new branch '%s'\n", branch)
	case branch == current:
		g.progressf("Already on '%s'\n", branch)
	default:
		g.progressf("Switched to branch '%s'\n", branch)
	}
	if existed {
		g.sayf("%s", g.tracking(branch))
	}
	g.runHook("post-checkout", from.String(), to.String(), "1")
}

// carryOver takes the working tree from one commit's files to another's, and returns the
// new index. It keeps local changes, and changes nothing if one would be lost.
func (g *git) carryOver(index, from, to snapshot) snapshot {
	if g.Has("f") {
		g.overwrite(index, to)
		return to
	}
	var lost []string
	old, now := snapshot{}, snapshot{}
	for _, c := range compare(from, to) {
		known := index[c.name]
		switch working := g.workingVersion(c.name, known); {
		case known.same(c.now):
		case !known.same(c.old) || known.exists() && working.exists() && !working.same(known):
			lost = append(lost, c.name)
		case c.now.exists():
			now[c.name] = c.now
		default:
			old[c.name] = known
		}
	}
	next := maps.Clone(index)
	next.put(now)
	for name := range index {
		if old[name].exists() {
			delete(next, name)
		} else if !next[name].exists() { // a staged file is in the way
			lost = append(lost, name)
		}
	}
	if len(lost) > 0 {
		g.failf("error: Your local changes to the following files would be overwritten by checkout:\n\t%s\nPlease commit your changes before you switch branches.\nAborting\n", strings.Join(lost, "\n\t"))
	}
	if len(now) > 0 {
		folders := now.folders()
		lost = slices.DeleteFunc(search{g: g, spec: g.pathspec(nil)}.run(index).untracked, func(name string) bool {
			return !folders[strings.TrimSuffix(name, "/")] && !slices.ContainsFunc(parents(name+"/"), func(at string) bool { return now[at].exists() })
		})
	}
	if len(lost) > 0 {
		g.failf("error: The following untracked working tree files would be overwritten by checkout:\n\t%s\nPlease move or remove them before you switch branches.\nAborting\n", strings.Join(lost, "\n\t"))
	}
	g.overwrite(old, now)
	return next
}

func (g *git) restore() {
	if len(g.Operands) == 0 {
		fatalf("you must specify path(s) to restore")
	}
	index, spec := g.lockIndex(), g.pathspec(g.Operands)
	source := index
	if revision, given := g.Value("s"); given || g.Has("S") {
		source = g.filesOf(g.mustResolve(cmp.Or(revision, "HEAD")))
	}
	old, now := spec.filter(index), spec.filter(source)
	spec.mustAllBeKnown()
	if g.Has("W") || !g.Has("S") {
		g.overwrite(old, now)
	}
	if g.Has("S") {
		g.resetIndex(index, spec, source)
	}
}

// resetIndex gives some paths of the index the versions that source has.
func (g *git) resetIndex(index snapshot, spec *pathspec, source snapshot) {
	maps.DeleteFunc(index, func(name string, _ version) bool { return spec.matches(name) })
	index.put(spec.filter(source))
	g.writeIndex(index)
}

func (g *git) reset() {
	index, mode := g.lockIndex(), cmp.Or(g.Last("soft", "mixed", "hard"), "mixed")
	revisions, spec := g.revisionsAndPaths()
	revision, from := "HEAD", g.ref("HEAD")
	to := from
	switch {
	case len(revisions) > 1:
		fatalf("only one revision is expected; put -- before paths")
	case len(revisions) == 1:
		revision, to = revisions[0], g.resolveCommit(revisions[0])
	}
	switch files := g.filesOf(to); {
	case mode != "mixed" && !spec.isEmpty():
		fatalf("Cannot do %s reset with paths.", mode)
	case mode == "hard":
		g.overwrite(index, files)
		g.writeIndex(files)
	case mode == "mixed":
		g.resetIndex(index, spec, files)
	}
	if !to.IsZero() && spec.isEmpty() {
		if !from.IsZero() {
			g.writeRef("ORIG_HEAD", from.String())
		}
		g.advance(to, "reset: moving to "+revision)
	}
	if mode == "mixed" && !g.Has("q") {
		for i, c := range compare(index.staged(), g.workingFiles(index)) {
			if i == 0 {
				g.printf("Unstaged changes after reset:\n")
			}
			g.printf("%s\t%s\n", c.letter(), c.name)
		}
	} else if mode == "hard" && !to.IsZero() {
		g.sayf("HEAD is now at %s %s\n", g.short(to), subject(g.commitAt(to).Message))
	}
}
