package gitcmd

import (
	"bytes"
	"cmp"
	"hash/maphash"
	"path"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing/filemode"
)

const (
	// renameScore is the least similarity of a renamed file, in percent.
	renameScore = 50
	// maxRenamePairs is git's own limit on the pairs of files that it compares.
	maxRenamePairs = 1000 * 1000
)

// change is what has happened to one file.
type change struct {
	oldName, name string
	old, now      version
	// score is the similarity of a renamed file, in percent.
	score int
}

func (c change) letter() string {
	switch {
	case !c.old.exists():
		return "A"
	case !c.now.exists():
		return "D"
	case c.score > 0:
		return "R"
	case c.old.mode&^0o777 != c.now.mode&^0o777:
		return "T"
	}
	return "M"
}

// compare returns the changes between two snapshots in the order of their paths, without renames.
func compare(old, now snapshot) (changes []change) {
	for _, name := range names(old, now) {
		if !old[name].same(now[name]) {
			changes = append(changes, change{oldName: name, name: name, old: old[name], now: now[name]})
		}
	}
	return changes
}

// changes is [compare] with renames.
func (g *git) changes(old, now snapshot) []change {
	changes := compare(old, now)
	if g.Last("M", "no-renames") == "no-renames" || !g.Has("M") && !g.enabled("diff.renames", true) {
		return changes
	}
	defer g.scope()()
	var deleted, added []*change
	byContent := map[hash][]*change{}
	for i := range changes {
		if c := &changes[i]; !c.now.exists() {
			deleted, byContent[c.old.id] = append(deleted, c), append(byContent[c.old.id], c)
		} else if !c.old.exists() {
			added = append(added, c)
		}
	}
	taken := func(c *change) bool { return c.old.exists() == c.now.exists() }
	rename := func(from, to *change, score int) {
		if !taken(from) && !taken(to) && from.old.mode&^0o777 == to.now.mode&^0o777 {
			to.oldName, to.old, to.score, from.old = from.name, from.old, score, version{}
		}
	}
	for _, sameBase := range []bool{true, false} {
		for _, to := range added {
			check(g.Err())
			for _, from := range byContent[to.now.id] {
				if !sameBase || path.Base(from.name) == path.Base(to.name) {
					rename(from, to, 100)
				}
			}
		}
	}
	for _, p := range g.similarPairs(slices.DeleteFunc(deleted, taken), slices.DeleteFunc(added, taken)) {
		rename(p.from, p.to, p.score)
	}
	return slices.DeleteFunc(changes, func(c change) bool { return !c.old.exists() && !c.now.exists() })
}

type similarPair struct {
	from, to *change
	score    int
}

// similarPairs returns what may be renames, the likeliest first.
func (g *git) similarPairs(deleted, added []*change) (pairs []similarPair) {
	if count := len(deleted) * len(added); count == 0 || count > maxRenamePairs {
		return nil
	}
	seed := maphash.MakeSeed()
	sources := make([]fingerprint, len(deleted))
	for i, from := range deleted {
		sources[i] = g.fingerprint(from.old, seed)
	}
	for _, to := range added {
		target := g.fingerprint(to.now, seed)
		for i, source := range sources {
			check(g.Err())
			shared := 0
			for piece, size := range source.pieces {
				shared += min(size, target.pieces[piece])
			}
			if score := 100 * shared / max(source.size, target.size, 1); score >= renameScore {
				g.reserveInScope(entryBytes)
				pairs = append(pairs, similarPair{deleted[i], to, score})
			}
		}
	}
	slices.SortStableFunc(pairs, func(a, b similarPair) int { return cmp.Compare(b.score, a.score) })
	return pairs
}

// fingerprint has the bytes that each distinct line takes up in a file. Long lines count in pieces.
type fingerprint struct {
	pieces map[uint64]int
	size   int
}

func (g *git) fingerprint(v version, seed maphash.Seed) fingerprint {
	if v.mode == filemode.Symlink || v.mode == filemode.Submodule {
		return fingerprint{}
	}
	const longestPiece, pieceBytes = 64, 40
	end := g.scope()
	data := g.content(v)
	g.reserveInScope(pieceBytes * (bytes.Count(data, []byte("\n")) + len(data)/longestPiece))
	f := fingerprint{map[uint64]int{}, len(data)}
	for line := range bytes.Lines(data) {
		for piece := range slices.Chunk(line, longestPiece) {
			f.pieces[maphash.Bytes(seed, piece)] += len(piece)
		}
	}
	end()
	g.reserveInScope(pieceBytes * len(f.pieces))
	return f
}

// commitChanges returns what a commit changes of some paths, against one of its parents.
func (g *git) commitChanges(parent, commit hash, spec *pathspec) []change {
	old, now := g.differingFiles(g.treeOf(parent), g.treeOf(commit))
	return g.changes(spec.filter(old), spec.filter(now))
}

// label is a change's path, or both paths of a rename, as in "dir/{old => new}.txt".
func (g *git) label(c change) string {
	old, now := g.quote(c.oldName), g.quote(c.name)
	if old == now {
		return now
	} else if old != c.oldName || now != c.name {
		return old + " => " + now
	}
	head, tail := 0, 0
	for i := 0; i < min(len(old), len(now)) && old[i] == now[i]; i++ {
		if old[i] == '/' {
			head = i + 1
		}
	}
	// The common end may share its slash with the common start.
	for i := 1; i <= min(len(old), len(now))-max(head-1, 0) && old[len(old)-i] == now[len(now)-i]; i++ {
		if old[len(old)-i] == '/' {
			tail = i
		}
	}
	if head+tail == 0 {
		return old + " => " + now
	}
	middle := func(name string) string { return name[head:max(head, len(name)-tail)] }
	return strings.Join([]string{old[:head], "{", middle(old), " => ", middle(now), "}", old[len(old)-tail:]}, "")
}
