package gitcmd

import (
	"slices"
	"strings"
)

// printGraph draws the lines of history beside commits of one line each.
func (g *git) printGraph(p *printer, entries []logEntry) {
	// Each lane is a line that is on its way down to a commit.
	var lanes []hash
	entries = childrenFirst(entries)
	revisions, _ := g.revisionsAndPaths()
	_, hidden := g.tips(revisions)
	for _, c := range entries {
		at := slices.Index(lanes, c.Hash)
		if at < 0 {
			at, lanes = len(lanes), append(lanes, c.Hash)
		}
		parents := slices.DeleteFunc(slices.Clone(c.ParentHashes), func(id hash) bool { return hidden[id] })
		if g.Has("first-parent") {
			parents = parents[:min(len(parents), 1)]
		}
		if len(parents) > 2 {
			refuse("--graph of a merge of more than two parents")
		}
		left, right := strings.Repeat("| ", at), len(lanes)-at-1
		g.printf("%s* %s%s%s\n", left, strings.Repeat("| ", right), strings.Repeat("  ", max(len(parents)-1, 0)), p.line(c.Commit))
		if lanes = slices.Replace(lanes, at, at+1, parents...); len(parents) == 2 {
			g.printf("%s|\\ %s \n", left, strings.Repeat("\\ ", right))
		} else if len(parents) == 0 && right > 0 {
			g.printf("%s%s\n", left, strings.Repeat(" /", right))
		}
		for i := 1; i < len(lanes); i++ {
			if first := slices.Index(lanes, lanes[i]); first < i {
				g.printJoin(first, i, len(lanes))
				lanes, i = slices.Delete(lanes, i, i+1), i-1
			}
		}
	}
}

// printJoin draws the lane from into the lane to, which is on its left, across any between them.
func (g *git) printJoin(to, from, count int) {
	check(g.Err())
	row := []byte(strings.Repeat("| ", count))
	for i := from; i < count; i++ {
		row[2*i-1], row[2*i] = '/', ' '
	}
	for i := to + 2; i < from; i++ {
		row[2*i-1] = '_'
	}
	g.printf("%s\n", row)
	if from-to > 1 {
		row = []byte(strings.Repeat("| ", count-1) + "  ")
		row[2*to+1] = '/'
		g.printf("%s\n", row)
	}
}

// childrenFirst puts commits in git's topological order, which keeps those of one branch together.
func childrenFirst(entries []logEntry) (sorted []logEntry) {
	byID, children := map[hash]logEntry{}, map[hash]int{}
	for _, c := range entries {
		byID[c.Hash] = c
		for _, id := range c.ParentHashes {
			children[id]++
		}
	}
	ready := slices.DeleteFunc(slices.Clone(entries), func(c logEntry) bool { return children[c.Hash] > 0 })
	for slices.Reverse(ready); len(ready) > 0; {
		c := ready[len(ready)-1]
		ready, sorted = ready[:len(ready)-1], append(sorted, c)
		for _, id := range c.ParentHashes {
			if children[id]--; children[id] == 0 && byID[id].Commit != nil {
				ready = append(ready, byID[id])
			}
		}
	}
	return sorted
}
