package gitcmd

import (
	"bytes"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/filemode"

	"github.com/sandhost/sandhost/workspace"
)

// diffFlags are shared by diff, log and show.
const diffFlags = "p|u|patch s|no-patch U|unified=? stat=? numstat shortstat summary name-only name-status diff-filter= z M|find-renames no-renames " +
	"w|ignore-all-space b|ignore-space-change ignore-space-at-eol a|text no-prefix full-index color=? no-color no-ext-diff"

// output is the parts of a diff that are asked for.
type output struct{ names, stat, numstat, shortstat, summary, patch bool }

// output reads the options. If they ask for no part, byDefault decides about the patch.
func (g *git) output(byDefault bool) output {
	if when, given := g.Value("color"); given && when != "never" && when != "auto" && g.Last("color", "no-color") == "color" {
		refuse("colour")
	}
	switch {
	case g.Has("s", "quiet"):
		return output{}
	case g.Has("name-only", "name-status"):
		return output{names: true}
	}
	o := output{stat: g.Has("stat"), numstat: g.Has("numstat"), shortstat: g.Has("shortstat"), summary: g.Has("summary")}
	o.patch = g.Has("p", "U") || byDefault && o == output{}
	return o
}

func (g *git) diff() {
	var changes []change
	outside := func(name string) bool { return !workspace.Contains(g.root, path.Clean(g.Path(name))) }
	noIndex := g.Has("no-index") || g.gitDir == "" || len(g.Operands) == 2 && slices.ContainsFunc(g.Operands, outside)
	if noIndex {
		g.needOperands(2, 2, "diff --no-index [OPTION]... PATH PATH")
		changes = g.comparePaths(g.Operands[0], g.Operands[1])
	} else {
		old, now := g.diffSides()
		if g.Has("R") {
			old, now = now, old
		}
		changes = g.changes(old, now)
	}
	if changes = g.selected(changes); g.Has("check") {
		g.checkWhitespace(changes)
		return
	}
	g.printChanges(changes, g.output(true))
	if len(changes) > 0 && (noIndex || g.Has("exit-code", "quiet")) {
		exit(1)
	}
}

func (g *git) diffSides() (old, now snapshot) {
	revisions, spec := g.revisionsAndPaths()
	var trees []hash
	for _, revision := range revisions {
		switch from, to, dots := cutRange(revision); dots {
		case 0:
			trees = append(trees, g.mustResolve(revision))
		case 2:
			trees = append(trees, g.mustResolve(from), g.mustResolve(to))
		default:
			base := g.commonBase(g.resolveCommit(from), g.resolveCommit(to))
			if trees = append(trees, base, g.resolveCommit(to)); base.IsZero() {
				fatalf("%s: no merge base", revision)
			}
		}
	}
	switch {
	case len(trees) > 2 || len(trees) == 2 && g.Has("cached"):
		refuse("a diff of more than two sides")
	case len(trees) == 2:
		old, now = g.differingFiles(g.treeOf(trees[0]), g.treeOf(trees[1]))
	case g.Has("cached"):
		old, now = g.filesOf(append(trees, g.ref("HEAD"))[0]), g.readIndex().staged()
	default:
		index := spec.filter(g.readIndex())
		if old, now = index.staged(), g.workingFiles(index); len(trees) == 1 {
			old = g.filesOf(trees[0])
		}
	}
	return spec.filter(old), spec.filter(now)
}

// comparePaths compares two files or folders that need not be in a repository.
func (g *git) comparePaths(from, to string) []change {
	if g.Has("R") {
		from, to = to, from
	}
	isDir := func(name string) bool { info := g.lstat(g.Path(name)); return info != nil && info.IsDir() }
	if isDir(from) && !isDir(to) {
		from = path.Join(from, path.Base(to))
	} else if isDir(to) && !isDir(from) {
		to = path.Join(to, path.Base(from))
	}
	changes := g.changes(g.filesAt(from, ""), g.filesAt(to, ""))
	for i := range changes {
		c := &changes[i]
		if c.oldName != "" || c.name != "" {
			c.oldName, c.name = path.Join(from, c.oldName), path.Join(to, c.name)
		} else {
			c.oldName, c.name = from, to
		}
		if !c.old.exists() {
			c.oldName = "/dev/null"
		} else if !c.now.exists() {
			c.name = "/dev/null"
		}
	}
	return changes
}

// filesAt returns the files at and below name in top, by their paths from top.
func (g *git) filesAt(top, name string) snapshot {
	full, files := path.Join(g.Path(top), name), snapshot{}
	switch info := g.lstat(full); {
	case full == "/dev/null":
	case info == nil:
		g.failf("error: Could not access '%s'\n", path.Join(top, name))
	case info.IsDir():
		for _, entry := range g.readDir(full) {
			maps.Copy(files, g.filesAt(top, path.Join(name, entry.Name())))
		}
	case !info.Mode().IsRegular() && modeOf(info) != filemode.Symlink:
		refuse("comparing a pipe or a device")
	default:
		defer g.scope()()
		v := version{mode: modeOf(info), file: full}
		v.id = plumbing.ComputeHash(plumbing.BlobObject, g.content(v))
		files[name] = v
	}
	return files
}

// selected applies --diff-filter, and drops the files that differ only in white space which is ignored.
func (g *git) selected(changes []change) []change {
	filter, _ := g.Value("diff-filter")
	return slices.DeleteFunc(changes, func(c change) bool {
		if strings.Contains(filter, strings.ToLower(c.letter())) || filter != strings.ToLower(filter) && !strings.Contains(filter, c.letter()) {
			return true
		}
		if !g.Has("w", "b", "ignore-space-at-eol") || g.Has("name-only", "name-status") || c.old.mode != c.now.mode || c.score > 0 {
			return false
		}
		defer g.scope()()
		d := g.lineDiff(c)
		return !d.binary && len(d.edits) == 0
	})
}

func (g *git) printChanges(changes []change, o output) {
	if len(changes) == 0 {
		return
	}
	for _, c := range changes {
		if !o.names {
			break
		}
		if tab := g.orNUL("\t"); g.Has("name-status") && c.score > 0 {
			g.printf("R%03d%s%s%s", c.score, tab, g.quote(c.oldName), tab)
		} else if g.Has("name-status") {
			g.printf("%s%s", c.letter(), tab)
		}
		g.printf("%s%s", g.quote(c.name), g.orNUL("\n"))
	}
	g.printStats(changes, o)
	if !o.patch {
		return
	} else if o != (output{patch: true}) {
		g.printf("\n")
	}
	for _, c := range changes {
		if c.letter() == "T" {
			g.printPatch(change{oldName: c.oldName, name: c.oldName, old: c.old})
			c.oldName, c.old = c.name, version{}
		}
		g.printPatch(c)
	}
}

// checkWhitespace is --check.
func (g *git) checkWhitespace(changes []change) {
	failed := false
	for _, c := range changes {
		end := g.scope()
		d := g.lineDiff(c)
		for _, e := range d.edits {
			for i := e.From[1]; i < e.To[1]; i++ {
				line := strings.TrimSuffix(string(d.lines[1][i]), "\n")
				var faults []string
				if strings.TrimRight(line, " \t\r") != line {
					faults = append(faults, "trailing whitespace")
				}
				if strings.Contains(line[:len(line)-len(strings.TrimLeft(line, " \t"))], " \t") {
					faults = append(faults, "space before tab in indent")
				}
				if marker, _, _ := strings.Cut(line, " "); marker == "<<<<<<<" || marker == "=======" || marker == ">>>>>>>" {
					failed = true
					g.printf("%s:%d: leftover conflict marker\n", c.name, i+1)
				}
				if faults != nil {
					failed = true
					g.printf("%s:%d: %s.\n+%s\n", c.name, i+1, strings.Join(faults, ", "), line)
				}
			}
		}
		if blank := blankTail(d.lines[1]); blank > blankTail(d.lines[0]) {
			failed = true
			g.printf("%s:%d: new blank line at EOF.\n", c.name, len(d.lines[1])-blank+1)
		}
		end()
	}
	if failed {
		exit(2)
	}
}

func blankTail(lines [][]byte) (count int) {
	for count < len(lines) && len(bytes.TrimSpace(lines[len(lines)-1-count])) == 0 {
		count++
	}
	return count
}
