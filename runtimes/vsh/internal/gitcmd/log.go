package gitcmd

import (
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"
	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// walkFlags choose commits, for log and rev-list.
const walkFlags = " n|max-count= skip= all reverse first-parent no-merges merges author= grep= i|regexp-ignore-case E|extended-regexp since|after= until|before= S="

// matcher reports whether a text matches any of some regular expressions, or there are none.
func (g *git) matcher(patterns []string, extended bool) func(string) bool {
	if len(patterns) == 0 {
		return func(string) bool { return true }
	}
	options := regex.Options{IgnoreCase: g.Has("i"), Multiline: true, Reserve: g.Reserve}
	if extended {
		options.Syntax = regex.Extended
	}
	re := must(regex.CompileAny(g.Context, patterns, options))
	return func(s string) bool { return must(re.Match(s)) }
}

// tips returns the commits that a walk starts from, and those that it leaves out.
func (g *git) tips(revisions []string) (starts []hash, hidden map[hash]bool) {
	if g.Has("all") {
		for _, ref := range append(g.refs("refs/"), "HEAD") {
			if id := g.ref(ref); !id.IsZero() && g.kindOf(g.peel(id)) == plumbing.CommitObject {
				starts = append(starts, g.peel(id))
			}
		}
	} else if len(revisions) == 0 {
		if revisions = []string{"HEAD"}; !g.hasRef("HEAD") {
			fatalf("your current branch '%s' does not have any commits yet", g.currentBranch())
		}
	}
	var stops []hash
	for _, revision := range revisions {
		switch from, to, dots := cutRange(revision); {
		case strings.HasPrefix(revision, "^"):
			stops = append(stops, g.resolveCommit(revision[1:]))
		case dots == 0:
			starts = append(starts, g.resolveCommit(revision))
		case dots == 2:
			starts, stops = append(starts, g.resolveCommit(to)), append(stops, g.resolveCommit(from))
		default:
			a, b := g.resolveCommit(from), g.resolveCommit(to)
			starts, stops = append(starts, a, b), append(stops, g.commonBase(a, b))
		}
	}
	return starts, g.ancestors(stops...)
}

// history yields the commits that touch some paths, the latest first, each with the paths as they were named then.
func (g *git) history(revisions []string, spec *pathspec) iter.Seq2[*object.Commit, *pathspec] {
	return func(yield func(*object.Commit, *pathspec) bool) {
		starts, seen := g.tips(revisions)
		var queue []*object.Commit
		push := func(ids []hash) {
			for _, id := range ids {
				if !seen[id] {
					c := g.commitAt(id)
					i, _ := slices.BinarySearchFunc(queue, c.Committer.When.Add(-time.Nanosecond), func(q *object.Commit, t time.Time) int { return t.Compare(q.Committer.When) })
					seen[id], queue = true, slices.Insert(queue, i, c)
				}
			}
		}
		for push(starts); len(queue) > 0; {
			c := queue[0]
			queue = queue[1:]
			parents, touched := c.ParentHashes, true
			if g.Has("first-parent") {
				parents = parents[:min(len(parents), 1)]
			}
			// Where the paths are as in one parent, only that parent is followed.
			for i := 0; !spec.isEmpty() && touched && i < max(len(parents), 1); i++ {
				if touched = g.touches(parent(c, i), c.Hash, spec); !touched && len(parents) > 0 {
					parents = parents[i : i+1]
				}
			}
			push(parents)
			shown := spec
			if touched && g.Has("follow") {
				shown, spec = g.followRename(c, spec)
			}
			if touched && !yield(c, shown) {
				return
			}
		}
	}
}

func (g *git) touches(parent, commit hash, spec *pathspec) bool {
	defer g.scope()()
	old, now := g.differingFiles(g.treeOf(parent), g.treeOf(commit))
	return slices.ContainsFunc(names(old, now), spec.matches)
}

// followRename returns a file's names in a commit's diff, and its name before the commit.
func (g *git) followRename(c *object.Commit, spec *pathspec) (during, before *pathspec) {
	defer g.scope()()
	for _, change := range g.commitChanges(parent(c, 0), c.Hash, g.pathspec(nil)) {
		if change.score > 0 && spec.matches(change.name) {
			both := []*pathPattern{{name: change.oldName}, {name: change.name}}
			return &pathspec{g: g, include: both}, &pathspec{g: g, include: both[:1]}
		}
	}
	return spec, spec
}

// picked keeps the changes that alter how often the text of -S occurs.
func (g *git) picked(changes []change) []change {
	needle, given := g.Value("S")
	return slices.DeleteFunc(changes, func(c change) bool {
		defer g.scope()()
		return given && strings.Count(regex.View(g.content(c.old)), needle) == strings.Count(regex.View(g.content(c.now)), needle)
	})
}

// shownChanges returns the changes that log prints for a commit.
func (g *git) shownChanges(c *object.Commit, spec *pathspec) []change {
	if len(c.ParentHashes) > 1 && !g.Has("first-parent") {
		return nil
	}
	return g.selected(g.picked(g.commitChanges(parent(c, 0), c.Hash, spec)))
}

type logEntry struct {
	*object.Commit
	spec *pathspec
}

// chosenCommits applies the options of [walkFlags].
func (g *git) chosenCommits() (chosen []logEntry) {
	revisions, spec := g.revisionsAndPaths()
	if g.Has("follow") && len(spec.include) != 1 {
		fatalf("--follow requires exactly one pathspec")
	}
	byAuthor, byMessage := g.matcher(g.Values("author"), g.Has("E")), g.matcher(g.Values("grep"), g.Has("E"))
	bounds := map[string]time.Time{}
	for _, name := range []string{"since", "until"} {
		if date, given := g.Value(name); given {
			bounds[name] = g.parseDate(date)
		}
	}
	most, skip := g.number("n", -1), g.number("skip", 0)
	for c, spec := range g.history(revisions, spec) {
		end := g.scope()
		switch isMerge, when := len(c.ParentHashes) > 1, c.Committer.When; {
		case isMerge && g.Has("no-merges") || !isMerge && g.Has("merges") || !byAuthor(c.Author.String()) || !byMessage(c.Message):
		case when.Before(bounds["since"]) || g.Has("until") && when.After(bounds["until"]):
		case g.Has("S", "diff-filter") && len(g.shownChanges(c, spec)) == 0:
		case skip > 0:
			skip--
		case most != 0:
			chosen = append(chosen, logEntry{c, spec})
		}
		end()
		if len(chosen) == most {
			break
		}
	}
	if g.Has("reverse") {
		slices.Reverse(chosen)
	}
	return chosen
}

func (g *git) revList() {
	if !g.Has("all") {
		g.needOperands(1, len(g.Operands), "rev-list [OPTION]... COMMIT...")
	}
	chosen := g.chosenCommits()
	if g.Has("count") {
		g.printf("%d\n", len(chosen))
		return
	}
	for _, c := range chosen {
		g.printf("%s\n", c.Hash)
	}
}

func (g *git) log() {
	p, o, chosen := g.printer(), g.output(false), g.chosenCommits()
	if g.Has("graph") {
		if o != (output{}) || !p.isOneLine() || g.Has("reverse", "skip", "since", "until", "diff-filter", "grep", "author", "no-merges", "merges", "S") || len(chosen) > 0 && !chosen[0].spec.isEmpty() {
			refuse("--graph with a diff, a filter or a format of several lines")
		}
		g.printGraph(p, chosen)
		return
	}
	for _, c := range chosen {
		end := g.scope()
		p.print(c.Commit)
		if o != (output{}) {
			p.printChanges(g.shownChanges(c.Commit, c.spec), o)
		}
		end()
	}
}

func (g *git) show() {
	p, o := g.printer(), g.output(true)
	revisions, spec := g.revisionsAndPaths()
	if len(revisions) == 0 {
		revisions = []string{"HEAD"}
	}
	for _, revision := range revisions {
		if _, _, dots := cutRange(revision); dots > 0 {
			refuse("a range in 'git show'")
		}
		end := g.scope()
		id := g.mustResolve(revision)
		if g.kindOf(id) == plumbing.TagObject {
			p.printTag(g.tagAt(id))
		}
		switch id = g.peel(id); g.kindOf(id) {
		case plumbing.CommitObject:
			g.showCommit(p, g.commitAt(id), spec, o)
		case plumbing.TreeObject:
			g.printf("tree %s\n\n", revision)
			for _, e := range g.treeAt(id) {
				if e.Mode == filemode.Dir {
					e.Name += "/"
				}
				g.printf("%s\n", e.Name)
			}
		default:
			_, data := g.read(id)
			must(g.out.Write(data))
		}
		end()
	}
}

func (g *git) showCommit(p *printer, c *object.Commit, spec *pathspec, o output) {
	changes := g.selected(g.commitChanges(parent(c, 0), c.Hash, spec))
	if len(changes) == 0 && !spec.isEmpty() {
		return
	}
	if len(c.ParentHashes) < 2 || o == (output{}) {
		p.print(c)
		p.printChanges(changes, o)
		return
	}
	// A merge shows its statistics against the first parent, and otherwise what differs from every parent.
	_, theirs := g.differingFiles(g.treeOf(parent(c, 1)), c.TreeHash)
	if (o.patch || o.names) && slices.ContainsFunc(changes, func(c change) bool { return theirs[c.name].exists() }) {
		refuse("the combined diff of a merge, which 'git diff COMMIT^ COMMIT' can replace,")
	}
	o.patch, o.names = false, false
	p.print(c)
	if p.format != "" {
		g.printf("\n")
	}
	g.printChanges(changes, o)
}
