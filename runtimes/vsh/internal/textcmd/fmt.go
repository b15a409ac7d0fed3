package textcmd

import (
	"bytes"
	"fmt"
	"math"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

func fmtTool() tool {
	return tool{name: "fmt", flags: "w|width= g|goal= s|split-only u|uniform-spacing", run: fill, modernise: digitsMean("-w"), help: `[OPTION]... [FILE]...
Fill paragraphs. A paragraph is lines that have the same indent.
  -w, --width=N          the widest line, in place of 75
  -g, --goal=N           the best width, in place of 93% of the widest
  -s, --split-only       break long lines, and join none
  -u, --uniform-spacing  one space between words, and two after a sentence
`}
}

// word is one word of a paragraph, with the best way to set the text from it on.
type word struct {
	text  string
	space int // the columns after it
	// endsSentence is for a period that has two spaces or the line's end after it.
	period, endsSentence bool

	cost      int64
	lineEnd   int // the first word of the next line
	lineWidth int
}

// filler holds a paragraph until it ends.
type filler struct {
	*job
	width, goal, indent int
	words               []word
	held                int64
	// tabs says that the input has had one, so that the output may too.
	tabs bool
}

func fill(j *job) (err error) {
	const widest = 2500
	f := &filler{job: j}
	if f.goal, err = j.intOr("g", 0, 0, "goal"); err != nil {
		return err
	}
	usual := 75
	if j.Has("g") {
		usual = f.goal + 10
	}
	if f.width, err = j.intOr("w", usual, 0, "width"); err != nil {
		return err
	} else if f.width > widest || f.goal > f.width {
		return fmt.Errorf("the width is at most %d, and the goal at most the width", widest)
	}
	if !j.Has("g") {
		f.goal = f.width * 187 / 200
	}
	return j.eachInput(func(in *input) error {
		defer f.flush()
		f.tabs = false
		return in.eachLine(func(line []byte, _ bool) error { return f.add(string(line)) })
	})
}

// blanks returns the column after the blanks at the start of text, and the rest.
func (f *filler) blanks(text string, column int) (int, string) {
	n := gnu.Span(text, " \t")
	for _, b := range []byte(text[:n]) {
		if column++; b == '\t' {
			column, f.tabs = (column+7)/8*8, true
		}
	}
	return column, text[n:]
}

func (f *filler) add(line string) error {
	column, line := f.blanks(line, 0)
	if line == "" || column != f.indent || f.Has("s") {
		f.flush()
	}
	if f.indent = column; line == "" {
		f.out.char('\n')
	}
	for line != "" {
		w := word{text: line[:1+strings.IndexAny(line[1:]+" ", " \t")]}
		start := column + len(w.text)
		column, line = f.blanks(line[len(w.text):], start)
		bare := strings.TrimRight(w.text, `)]'"`)
		w.space, w.period = column-start, bare != "" && strings.ContainsAny(bare[len(bare)-1:], ".?!")
		if w.endsSentence = w.period && (line == "" || w.space > 1); line == "" || f.Has("u") {
			w.space = map[bool]int{false: 1, true: 2}[w.endsSentence]
		}
		const wordBytes = 128
		if err := f.Reserve(int64(wordBytes + len(w.text))); err != nil {
			return err
		}
		f.words, f.held = append(f.words, w), f.held+int64(wordBytes+len(w.text))
	}
	return nil
}

// flush breaks the paragraph into the lines that cost least, and prints it.
func (f *filler) flush() {
	count := len(f.words)
	if count == 0 {
		return
	}
	f.words[count-1].period, f.words[count-1].endsSentence = true, true
	f.words = append(f.words, word{})
	for first := count - 1; first >= 0 && f.Err() == nil; first-- {
		best := &f.words[first]
		best.cost = math.MaxInt64
		for end, width := first+1, f.indent+len(best.text); ; end++ {
			if cost := f.lineCost(end, width) + f.words[end].cost; cost < best.cost {
				best.cost, best.lineEnd, best.lineWidth = cost, end, width
			}
			if width += f.words[end-1].space + len(f.words[end].text); end == count || width >= f.width {
				break
			}
		}
		best.cost += f.breakCost(first)
	}
	for first := 0; first < count && f.Err() == nil; first = f.words[first].lineEnd {
		f.printLine(f.words[first:f.words[first].lineEnd])
	}
	f.Release(f.held)
	f.words, f.held = nil, 0
}

// lineCost grows as a line is further from the goal, and from the width of the next line. The last line is free.
// The weights here and in breakCost are those that give GNU's breaks.
func (f *filler) lineCost(end, width int) int64 {
	last := len(f.words) - 1
	if end == last {
		return 0
	}
	square := func(n int) int64 { return int64(n) * int64(n) }
	cost := 100 * square(f.goal-width)
	if next := f.words[end]; next.lineEnd != last {
		cost += 50 * square(width-next.lineWidth)
	}
	return cost
}

// breakCost is the cost of starting a line at a word. It is low between sentences and clauses, and high where it strands a word of a sentence.
func (f *filler) breakCost(at int) int64 {
	w, cost := f.words[at], int64(4900)
	if at > 0 {
		switch before := f.words[at-1]; {
		case before.endsSentence:
			cost -= 2500
		case before.period:
			cost += 360000 // an abbreviation
		case bytes.ContainsAny([]byte{before.text[len(before.text)-1]}, "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~"):
			cost -= 1600
		case at > 1 && f.words[at-2].endsSentence:
			cost += int64(40000 / (len(before.text) + 2))
		}
	}
	if strings.ContainsAny(w.text[:1], "(['`\"") {
		cost -= 1600
	} else if w.endsSentence {
		cost += int64(22500 / (len(w.text) + 2))
	}
	return cost
}

func (f *filler) printLine(words []word) {
	column, space := 0, f.indent
	for _, w := range words {
		target := column + space
		if stop := target / 8 * 8; f.tabs && column+1 < stop {
			f.out.repeat('\t', stop/8-column/8)
			column = stop
		}
		f.out.repeat(' ', target-column)
		f.out.text(w.text)
		column, space = target+len(w.text), w.space
	}
	f.out.char('\n')
}
