package gitcmd

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

// fileStat is a row of --stat. That of a binary file counts bytes.
type fileStat struct {
	label          string
	added, deleted int
	binary         bool
}

func (g *git) statOf(c change) fileStat {
	defer g.scope()()
	d := g.lineDiff(c)
	s := fileStat{label: g.label(c), binary: d.binary}
	if d.binary && c.old.id != c.now.id {
		s.deleted, s.added = d.sizes[0], d.sizes[1]
	}
	for _, e := range d.edits {
		s.deleted, s.added = s.deleted+e.To[0]-e.From[0], s.added+e.To[1]-e.From[1]
	}
	return s
}

func (g *git) printStats(changes []change, o output) {
	var stats []fileStat
	added, deleted := 0, 0
	for _, c := range changes {
		if !o.stat && !o.numstat && !o.shortstat {
			break
		}
		s, counts := g.statOf(c), "-\t-"
		if stats = append(stats, s); !s.binary {
			added, deleted, counts = added+s.added, deleted+s.deleted, fmt.Sprintf("%d\t%d", s.added, s.deleted)
		}
		if g.Has("z") && c.score > 0 {
			s.label = "\x00" + c.oldName + "\x00" + c.name
		}
		if o.numstat {
			g.printf("%s\t%s%s", counts, s.label, g.orNUL("\n"))
		}
	}
	if o.stat {
		g.printHistogram(stats)
	}
	if o.stat || o.shortstat {
		g.printf(" %s changed", plural(len(changes), "file"))
		if added > 0 || deleted == 0 {
			g.printf(", %s(+)", plural(added, "insertion"))
		}
		if deleted > 0 || added == 0 {
			g.printf(", %s(-)", plural(deleted, "deletion"))
		}
		g.printf("\n")
	}
	for _, c := range changes {
		if o.summary {
			g.printSummary(c)
		}
	}
}

func (g *git) printSummary(c change) {
	name := " " + g.quote(c.name)
	switch c.letter() {
	case "A":
		g.printf(" create mode %o%s\n", uint32(c.now.mode), name)
		return
	case "D":
		g.printf(" delete mode %o %s\n", uint32(c.old.mode), g.quote(c.oldName))
		return
	case "R":
		name = ""
		g.printf(" rename %s (%d%%)\n", g.label(c), c.score)
	}
	if c.old.mode != c.now.mode {
		g.printf(" mode change %o => %o%s\n", uint32(c.old.mode), uint32(c.now.mode), name)
	}
}

// printHistogram fits the rows of --stat into 80 columns or as many as it asks for, of which the bars get 3/8 if the names are long too.
func (g *git) printHistogram(stats []fileStat) {
	names, digits, most, bars := 0, 1, 0, 0
	for _, s := range stats {
		if names = max(names, utf8.RuneCountInString(s.label)); s.binary {
			digits, bars = max(digits, len("Bin")), max(bars, len(fmt.Sprintf("%d -> %d bytes", s.deleted, s.added)))
		} else {
			most = max(most, s.added+s.deleted)
		}
	}
	digits, bars = max(digits, len(strconv.Itoa(most))), max(bars, most)
	const frame, fewestBars, fewestColumns = 6, 6, 22
	width := max(cmp.Or(g.number("stat", 0), 80), fewestColumns+digits)
	if room := width - digits - frame; names+bars > room {
		bars = min(bars, max(width*3/8-digits-frame, fewestBars))
		names = min(names, room-bars)
		bars = room - names
	}
	scale := func(n int) int { return min(n, 1) + n*(bars-1)/max(most, 1) }
	for _, s := range stats {
		if label := []rune(s.label); len(label) > names {
			end := string(label[len(label)-names+3:])
			s.label = "..." + end[max(strings.IndexByte(end, '/'), 0):]
		}
		g.printf(" %-*s | ", names, s.label)
		plus, minus := s.added, s.deleted
		if total := max(scale(plus+minus), min(plus, 1)+min(minus, 1)); bars <= most && plus < minus {
			plus, minus = scale(plus), total-scale(plus)
		} else if bars <= most {
			plus, minus = total-scale(minus), scale(minus)
		}
		switch {
		case s.binary && s.added+s.deleted == 0:
			g.printf("%*s\n", digits, "Bin")
		case s.binary:
			g.printf("%*s %d -> %d bytes\n", digits, "Bin", s.deleted, s.added)
		default:
			g.printf("%*d%s\n", digits, s.added+s.deleted, strings.TrimRight(" "+strings.Repeat("+", plus)+strings.Repeat("-", minus), " "))
		}
	}
}
