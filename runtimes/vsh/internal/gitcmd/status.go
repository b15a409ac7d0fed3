package gitcmd

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// state is how HEAD, the index and the working tree differ.
type state struct {
	staged, unstaged   []change
	untracked, ignored []string
	// hidden is set if untracked files were not looked for.
	hidden bool
}

func (g *git) state(index snapshot, spec *pathspec) (s state) {
	chosen := spec.filter(index)
	s.staged = g.changes(spec.filter(g.filesOf(g.ref("HEAD"))), chosen.staged())
	s.unstaged = compare(chosen.staged(), g.workingFiles(chosen))
	mode, given := g.Value("u")
	if !slices.Contains([]string{"", "no", "normal", "all"}, mode) {
		fatalf("Invalid untracked files mode '%s'", mode)
	}
	if s.hidden = mode == "no"; !s.hidden {
		found := search{g: g, spec: spec, collapse: !given || mode == "normal", listIgnored: g.Has("ignored")}.run(index)
		s.untracked, s.ignored = found.untracked, found.ignored
	}
	return s
}

func (g *git) status() {
	if format, _ := g.Value("porcelain"); format != "" && format != "v1" && format != "1" {
		refuse("--porcelain=" + format)
	}
	s := g.state(g.readIndex(), g.pathspec(g.Operands))
	if format := g.Last("s", "porcelain", "long"); format == "s" || format == "porcelain" || g.Has("z") {
		if format == "porcelain" || g.Has("z") {
			g.prefix = "" // these formats name files from the top
		}
		g.printShortStatus(s)
	} else {
		g.printLongStatus(s, "No commits yet")
	}
}

func (g *git) printShortStatus(s state) {
	end := g.orNUL("\n")
	if g.Has("b") {
		g.printf("## %s%s", g.shortBranchStatus(), end)
	}
	show := func(name string) string {
		if name = g.quote(g.relative(name)); strings.Contains(name, " ") && name[0] != '"' && !g.Has("z") {
			return `"` + name + `"`
		}
		return name
	}
	type row struct{ staged, unstaged, from string }
	rows := map[string]row{}
	for _, c := range s.staged {
		rows[c.name] = row{staged: c.letter(), from: c.oldName}
	}
	for _, c := range s.unstaged {
		rows[c.name] = row{rows[c.name].staged, c.letter(), rows[c.name].from}
	}
	for _, name := range slices.Sorted(maps.Keys(rows)) {
		r, shown := rows[name], show(name)
		if r.staged == "R" && g.Has("z") {
			shown += end + show(r.from)
		} else if r.staged == "R" {
			shown = show(r.from) + " -> " + shown
		}
		g.printf("%1s%1s %s%s", r.staged, r.unstaged, shown, end)
	}
	for _, name := range s.untracked {
		g.printf("?? %s%s", show(name), end)
	}
	for _, name := range s.ignored {
		g.printf("!! %s%s", show(name), end)
	}
}

func (g *git) shortBranchStatus() string {
	branch := g.currentBranch()
	switch {
	case branch == "":
		return "HEAD (no branch)"
	case !g.hasRef("HEAD"):
		return "No commits yet on " + branch
	case g.upstream(branch) == "":
		return branch
	}
	return strings.TrimSuffix(branch+"..."+shortRef(g.upstream(branch))+" ["+g.briefDivergence(branch)+"]", " []")
}

// detachment describes a detached HEAD by the checkout that detached it, or is empty.
func (g *git) detachment() string {
	_, name, id := g.lastCheckout()
	if id.IsZero() {
		return ""
	}
	if ref := g.expandRef(name); ref == "" || ref == "HEAD" || g.peel(g.ref(ref)) != id {
		name = g.short(id)
	} else if strings.HasPrefix(ref, heads) {
		name = ref
	}
	if id == g.ref("HEAD") {
		return "HEAD detached at " + name
	}
	return "HEAD detached from " + name
}

// printLongStatus prints unborn if there is no commit yet.
func (g *git) printLongStatus(s state, unborn string) {
	born, unstage := g.hasRef("HEAD"), "git restore --staged"
	if branch := g.currentBranch(); branch == "" {
		g.printf("%s\n", cmp.Or(g.detachment(), "Not currently on any branch."))
	} else if g.printf("On branch %s\n", branch); g.tracking(branch) != "" {
		g.printf("%s\n", g.tracking(branch))
	}
	if !born {
		unstage = "git rm --cached"
		g.printf("\n%s\n\n", unborn)
	}
	add := "add"
	if slices.ContainsFunc(s.unstaged, func(c change) bool { return !c.now.exists() }) {
		add = "add/rm"
	}
	g.printSection("Changes to be committed:\n  (use \""+unstage+" <file>...\" to unstage)", s.staged, nil)
	g.printSection("Changes not staged for commit:\n  (use \"git "+add+" <file>...\" to update what will be committed)\n"+
		"  (use \"git restore <file>...\" to discard changes in working directory)", s.unstaged, nil)
	g.printSection("Untracked files:\n  (use \"git add <file>...\" to include in what will be committed)", nil, s.untracked)
	g.printSection("Ignored files:\n  (use \"git add -f <file>...\" to include in what will be committed)", nil, s.ignored)
	switch {
	case len(s.staged) > 0 && s.hidden:
		g.printf("Untracked files not listed (use -u option to show untracked files)\n")
	case len(s.staged) > 0:
	case len(s.unstaged) > 0:
		g.printf("no changes added to commit (use \"git add\" and/or \"git commit -a\")\n")
	case len(s.untracked) > 0:
		g.printf("nothing added to commit but untracked files present (use \"git add\" to track)\n")
	case !born:
		g.printf("nothing to commit (create/copy files and use \"git add\" to track)\n")
	case s.hidden:
		g.printf("nothing to commit (use -u to show untracked files)\n")
	default:
		g.printf("nothing to commit, working tree clean\n")
	}
}

func (g *git) printSection(heading string, changes []change, files []string) {
	if len(changes)+len(files) == 0 {
		return
	}
	g.printf("%s\n", heading)
	words := map[string]string{"A": "new file:", "D": "deleted:", "M": "modified:", "R": "renamed:", "T": "typechange:"}
	for _, c := range changes {
		g.printf("\t%-12s", words[c.letter()])
		if c.score > 0 {
			g.printf("%s -> ", g.quote(g.relative(c.oldName)))
		}
		g.printf("%s\n", g.quote(g.relative(c.name)))
	}
	for _, name := range files {
		g.printf("\t%s\n", g.quote(g.relative(name)))
	}
	g.printf("\n")
}

func (g *git) listFiles() {
	index, spec := g.readIndex(), g.pathspecOrHere()
	if g.Has("i") && (!g.Has("exclude-standard") || !g.Has("o", "c")) {
		fatalf("ls-files -i needs --exclude-standard, and either -o or -c")
	}
	if g.Has("full-name") {
		g.prefix = ""
	}
	if g.Has("o") {
		found := search{g: g, spec: spec, all: !g.Has("exclude-standard"), listIgnored: g.Has("i")}.run(index)
		if g.Has("i") {
			found.untracked = found.ignored
		}
		for _, name := range found.untracked {
			g.printf("%s%s", g.quote(g.relative(name)), g.orNUL("\n"))
		}
	}
	for _, name := range names(spec.filter(index)) {
		if g.Has("i") {
			if _, rule := g.ignoredAt(name); !rule.ignores() {
				continue
			}
		}
		known := index[name]
		cached := g.Has("c", "s") || !g.Has("o", "m", "d")
		for _, listed := range []bool{cached, g.Has("d") && g.statInTree(name) == nil, g.Has("m") && !g.workingVersion(name, known).same(known)} {
			if listed && g.Has("s") {
				g.printf("%o %s 0\t", uint32(known.mode), known.id)
			}
			if listed {
				g.printf("%s%s", g.quote(g.relative(name)), g.orNUL("\n"))
			}
		}
	}
	if g.Has("error-unmatch") && len(g.Operands) > 0 {
		spec.mustAllBeKnown()
	}
}
