package gitcmd

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/diffcmd"
)

// lineDiff is how the two sides of a change differ. A binary one has no lines.
type lineDiff struct {
	lines  [2][][]byte
	sizes  [2]int
	edits  []diffcmd.Edit
	binary bool
}

func (g *git) lineDiff(c change) (d lineDiff) {
	texts := [2][]byte{g.content(c.old), g.content(c.now)}
	d.sizes, d.binary = [2]int{len(texts[0]), len(texts[1])}, isBinary(texts[0]) || isBinary(texts[1])
	if g.gitDir != "" && !g.Has("no-index") && g.attributes(c.name)["diff"] == "false" {
		d.binary = true
	}
	if d.binary = d.binary && !g.Has("text", "a"); d.binary {
		return d
	}
	for side, data := range texts {
		const sliceBytes = 24
		count := bytes.Count(data, []byte("\n")) + 1
		g.reserveInScope(sliceBytes * count)
		d.lines[side] = slices.AppendSeq(make([][]byte, 0, count), bytes.Lines(data))
	}
	d.edits = must(diffcmd.Edits(g.Call, d.lines, diffcmd.Spaces{All: g.Has("w"), Amount: g.Has("b"), Trailing: g.Has("ignore-space-at-eol")}))
	for i := range d.edits {
		d.slide(i)
	}
	return d
}

func (g *git) printPatch(c change) {
	defer g.scope()()
	prefixes := [2]string{"a/", "b/"}
	if g.Has("no-prefix") {
		prefixes = [2]string{}
	}
	if !c.old.exists() {
		c.oldName = c.name
	} else if !c.now.exists() {
		c.name = c.oldName
	}
	labels := [2]string{g.quote(prefixes[0] + strings.TrimPrefix(c.oldName, "/")), g.quote(prefixes[1] + strings.TrimPrefix(c.name, "/"))}
	g.printf("diff --git %s %s\n", labels[0], labels[1])
	mode := ""
	switch {
	case !c.old.exists():
		labels[0] = "/dev/null"
		g.printf("new file mode %o\n", uint32(c.now.mode))
	case !c.now.exists():
		labels[1] = "/dev/null"
		g.printf("deleted file mode %o\n", uint32(c.old.mode))
	case c.old.mode != c.now.mode:
		g.printf("old mode %o\nnew mode %o\n", uint32(c.old.mode), uint32(c.now.mode))
	default:
		mode = fmt.Sprintf(" %o", uint32(c.now.mode))
	}
	if c.score > 0 {
		g.printf("similarity index %d%%\nrename from %s\nrename to %s\n", c.score, g.quote(c.oldName), g.quote(c.name))
	}
	if c.old.id == c.now.id {
		return
	}
	digits := shortLength
	if g.Has("full-index") {
		digits = 2 * len(hash{})
	}
	g.printf("index %s..%s%s\n", g.abbreviate(c.old.id, digits), g.abbreviate(c.now.id, digits), mode)
	d := g.lineDiff(c)
	if d.binary {
		g.printf("Binary files %s and %s differ\n", labels[0], labels[1])
	} else if len(d.edits) > 0 {
		for side, label := range labels {
			if strings.Contains(label, " ") {
				label += "\t"
			}
			g.printf("%s %s\n", [...]string{"---", "+++"}[side], label)
		}
		g.printHunks(d)
	}
}

func (g *git) printHunks(d lineDiff) {
	context, function, searched := max(g.number("U", 3), 0), "", 0
	for edits := d.edits; len(edits) > 0; {
		count := 1
		for count < len(edits) && edits[count].From[0]-edits[count-1].To[0] <= 2*context {
			count++
		}
		first, last := edits[0], edits[count-1]
		before, after := min(context, first.From[0], first.From[1]), min(context, len(d.lines[0])-last.To[0], len(d.lines[1])-last.To[1])
		for _, line := range slices.Backward(d.lines[0][searched : first.From[0]-before]) {
			if b := line[0]; b|0x20-'a' < 26 || b == '_' || b == '$' {
				const longest = 80
				function = " " + strings.ToValidUTF8(string(bytes.TrimRight(line[:min(len(line), longest)], " \t\r\n")), "")
				break
			}
		}
		searched = first.From[0] - before
		g.printf("@@ -%s +%s @@%s\n", lineRange(searched, last.To[0]+after), lineRange(first.From[1]-before, last.To[1]+after), function)
		at := first.From[1] - before
		for _, e := range edits[:count] {
			g.printLines(' ', d.lines[1][at:e.From[1]])
			g.printLines('-', d.lines[0][e.From[0]:e.To[0]])
			g.printLines('+', d.lines[1][e.From[1]:e.To[1]])
			at = e.To[1]
		}
		g.printLines(' ', d.lines[1][at:at+after])
		edits = edits[count:]
	}
}

func lineRange(from, to int) string {
	if to-from == 1 {
		return strconv.Itoa(to)
	}
	return fmt.Sprintf("%d,%d", min(from+1, to), to-from)
}

func (g *git) printLines(mark byte, lines [][]byte) {
	for _, line := range lines {
		check(g.out.WriteByte(mark))
		must(g.out.Write(line))
		if !bytes.HasSuffix(line, []byte("\n")) {
			g.printf("\n\\ No newline at end of file\n")
		}
	}
}

// slide moves an insertion or a deletion, which is as far down as equal lines
// allow, up to where its edges best fit the indentation. It follows git's indent heuristic.
func (d *lineDiff) slide(i int) {
	e, side, floor := &d.edits[i], 0, 0
	if e.From[0] == e.To[0] {
		side = 1
	} else if e.From[1] != e.To[1] {
		return
	}
	if i > 0 {
		floor = d.edits[i-1].To[side] + 1
	}
	const furthest, indentWeight = 100, 60
	lines, from, to := d.lines[side], e.From[side], e.To[side]
	most := 0
	for most < min(furthest, to-from+1, from-floor) && bytes.Equal(lines[from-most-1], lines[to-most-1]) {
		most++
	}
	best, bestIndent, bestPenalty := most, 0, 0
	for up := most; up >= 0 && most > 0; up-- {
		topIndent, topPenalty := splitCost(lines, from-up)
		indent, penalty := splitCost(lines, to-up)
		indent, penalty = indent+topIndent, penalty+topPenalty
		if up == most || indentWeight*min(max(indent-bestIndent, -1), 1)+penalty-bestPenalty <= 0 {
			best, bestIndent, bestPenalty = up, indent, penalty
		}
	}
	for side := range 2 {
		e.From[side], e.To[side] = e.From[side]-best, e.To[side]-best
	}
}

// splitCost says how badly an edit's edge fits just above a line. The weights are git's.
func splitCost(lines [][]byte, at int) (indent, penalty int) {
	blanksAbove, above := nextIndent(lines, at-1, -1)
	blanksBelow, indent := nextIndent(lines, at, 1)
	_, following := nextIndent(lines, at+1, 1)
	if at == 0 {
		penalty++
	}
	if at == len(lines) {
		penalty, blanksBelow = penalty+21, 1
	}
	penalty += 6*blanksBelow - 30*(blanksAbove+blanksBelow)
	weights := [2]int{23, 17} // without blank lines, and with them
	switch {
	case indent < 0 || above < 0 || indent == above:
		return indent, penalty
	case indent > above:
		weights = [2]int{-4, 10}
	case following > indent:
		weights[0] = 24
	}
	return indent, penalty + weights[min(blanksAbove+blanksBelow, 1)]
}

// nextIndent steps over blank lines, and returns their number and the indentation that follows, or -1 at the end.
func nextIndent(lines [][]byte, at, step int) (blanks, indent int) {
	const mostBlanks, deepest = 20, 200
	for ; at >= 0 && at < len(lines); at, blanks = at+step, blanks+1 {
		if blanks == mostBlanks {
			return blanks, 0
		}
		indent = 0
		for _, b := range lines[at] {
			switch {
			case b == ' ':
				indent++
			case b == '\t':
				indent += 8 - indent%8
			case b > '\r' || b < '\t':
				return blanks, min(indent, deepest)
			}
		}
	}
	return blanks, -1
}
