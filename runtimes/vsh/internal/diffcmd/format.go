package diffcmd

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/datetime"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
)

// The colours of --color. That of a side is at its index.
const (
	sideColors             = "3132"
	bold, cyan, colorReset = "1", "36", "\x1b[0m"
	noNewline              = "\\ No newline at end of file\n"
)

func colorOf(side int) string { return sideColors[2*side : 2*side+2] }

func (d *differ) print(files [2]*operand, changes []change) error {
	switch d.style {
	case 'y':
		return d.sideBySide(files, changes)
	case 'f':
		return d.byLineFormats(files, changes)
	case 'n':
		d.normal(files, changes)
		return nil
	}
	marks := map[byte][2]string{'u': {"---", "+++"}, 'c': {"***", "---"}}[d.style]
	for side, f := range files {
		d.out.text(d.paint(bold, marks[side]+" "+f.heading(datetime.Zone(d.Getenv("TZ")))) + "\n")
	}
	function, searched := "", 0
	for len(changes) > 0 {
		hunk := d.firstHunk(changes)
		if changes = changes[len(hunk):]; !slices.ContainsFunc(hunk, func(c change) bool { return !c.trivial }) {
			continue
		}
		var extent change
		for side, f := range files {
			extent.from[side], extent.to[side] = max(hunk[0].from[side]-d.context, 0), min(hunk[len(hunk)-1].to[side]+d.context, len(f.lines))
		}
		for i := extent.from[0] - 1; d.functions != nil && i >= searched; i-- {
			line := bytes.TrimSuffix(files[0].lines[i], []byte("\n"))
			if matches, err := d.functions.Match(regex.View(line)); err != nil {
				return err
			} else if line = bytes.TrimLeft(line, whitespace); matches {
				function = " " + string(bytes.TrimRight(line[:min(len(line), 40)], whitespace))
				break
			}
		}
		if searched = extent.from[0]; d.style == 'u' {
			d.unified(files, hunk, extent, function)
		} else {
			d.contextual(files, hunk, extent, function)
		}
	}
	return nil
}

// firstHunk returns the first changes, as far as their contexts touch.
func (d *differ) firstHunk(changes []change) []change {
	for i := 1; i < len(changes); i++ {
		if gap := changes[i].from[0] - changes[i-1].to[0]; gap > 2*d.context || changes[i].trivial && gap >= d.context {
			return changes[:i]
		}
	}
	return changes
}

func (d *differ) paint(color, text string) string {
	if !d.color {
		return text
	}
	return "\x1b[" + color + "m" + text + colorReset
}

// lines prints each line after a mark.
func (d *differ) lines(mark, color string, lines [][]byte) {
	if d.tabIndent {
		mark = strings.TrimSuffix(mark, " ") + "\t"
	}
	for _, line := range lines {
		text := bytes.TrimSuffix(line, []byte("\n"))
		if d.expandTabs {
			text = leniency{tabs: true}.appendKey(nil, text)
		}
		if d.color && color != "" {
			d.out.text(d.paint(color, mark+string(text)))
		} else {
			d.out.text(mark)
			d.out.put(text)
		}
		if d.out.text("\n"); !terminated(line) {
			d.out.text(noNewline)
		}
	}
}

// firstAndLast words a range for the normal and context styles.
func firstAndLast(c change, side int) string {
	if c.to[side]-c.from[side] < 2 {
		return strconv.Itoa(c.to[side])
	}
	return fmt.Sprintf("%d,%d", c.from[side]+1, c.to[side])
}

// firstAndCount words a range for the unified style.
func firstAndCount(from, count int) string {
	if count == 1 {
		return strconv.Itoa(from + 1)
	}
	return fmt.Sprintf("%d,%d", from+min(count, 1), count)
}

func (d *differ) normal(files [2]*operand, changes []change) {
	for _, c := range changes {
		if c.trivial {
			continue
		}
		verb := "c"
		if !c.has(0) {
			verb = "a"
		} else if !c.has(1) {
			verb = "d"
		}
		d.out.text(d.paint(cyan, firstAndLast(c, 0)+verb+firstAndLast(c, 1)) + "\n")
		if d.lines("< ", colorOf(0), files[0].lines[c.from[0]:c.to[0]]); verb == "c" {
			d.out.text("---\n")
		}
		d.lines("> ", colorOf(1), files[1].lines[c.from[1]:c.to[1]])
	}
}

func (d *differ) unified(files [2]*operand, hunk []change, extent change, function string) {
	ranges := "@@ -" + firstAndCount(extent.from[0], extent.to[0]-extent.from[0]) + " +" + firstAndCount(extent.from[1], extent.to[1]-extent.from[1]) + " @@"
	d.out.text(d.paint(cyan, ranges) + function + "\n")
	at := extent.from[0]
	for _, c := range hunk {
		d.lines(" ", "", files[0].lines[at:c.from[0]])
		d.lines("-", colorOf(0), files[0].lines[c.from[0]:c.to[0]])
		d.lines("+", colorOf(1), files[1].lines[c.from[1]:c.to[1]])
		at = c.to[0]
	}
	d.lines(" ", "", files[0].lines[at:extent.to[0]])
}

func (d *differ) contextual(files [2]*operand, hunk []change, extent change, function string) {
	d.out.text("***************" + function + "\n")
	for side, f := range files {
		rule := [...]string{"****", "----"}[side]
		d.out.text(d.paint(cyan, rule[1:]+" "+firstAndLast(extent, side)+" "+rule) + "\n")
		if !slices.ContainsFunc(hunk, func(c change) bool { return c.has(side) }) {
			continue
		}
		at := extent.from[side]
		for _, c := range hunk {
			mark := [...]string{"- ", "+ "}[side]
			if c.has(1 - side) {
				mark = "! "
			}
			d.lines("  ", colorOf(side), f.lines[at:c.from[side]])
			d.lines(mark, colorOf(side), f.lines[c.from[side]:c.to[side]])
			at = c.to[side]
		}
		d.lines("  ", colorOf(side), f.lines[at:extent.to[side]])
	}
}

// eachStretch visits all of both files, in stretches that are the same and that are changed, in turn.
func eachStretch(files [2]*operand, changes []change, visit func(c change, same bool)) {
	var at [2]int
	for _, c := range changes {
		if !c.trivial {
			visit(change{from: at, to: c.from}, true)
			visit(c, false)
			at = c.to
		}
	}
	visit(change{from: at, to: [2]int{len(files[0].lines), len(files[1].lines)}}, true)
}

func (d *differ) byLineFormats(files [2]*operand, changes []change) error {
	formats := map[string]string{}
	for _, kind := range []string{"old", "new", "unchanged"} {
		format, given := d.flags.Value(d.flags.Last(kind+"-line-format", "line-format"))
		if !given {
			format = "%l\n"
		}
		formats[kind] = format
	}
	show := func(kind string, c change, side int) {
		for i := c.from[side]; i < c.to[side] && d.Err() == nil; i++ {
			for rest := formats[kind]; rest != ""; {
				size := 2
				switch line := files[side].lines[i]; {
				case strings.HasPrefix(rest, "%L"):
					d.out.put(line)
				case strings.HasPrefix(rest, "%l"):
					d.out.put(bytes.TrimSuffix(line, []byte("\n")))
				case strings.HasPrefix(rest, "%%"):
					d.out.text("%")
				case strings.HasPrefix(rest, "%dn"):
					d.out.printf("%d", i+1)
					size = 3
				default:
					d.out.text(rest[:1])
					size = 1
				}
				rest = rest[size:]
			}
		}
	}
	eachStretch(files, changes, func(c change, same bool) {
		if same {
			show("unchanged", c, 0)
		} else {
			show("old", c, 0)
			show("new", c, 1)
		}
	})
	return d.Err()
}
