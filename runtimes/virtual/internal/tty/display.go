package tty

import (
	"bytes"
	"fmt"
	"slices"
	"strings"

	"github.com/charmbracelet/x/ansi"
)

// display keeps a prompt and a line on the screen. It moves the cursor only
// from where it is, so that output before the prompt stays.
type display struct {
	out    bytes.Buffer
	cols   int
	prompt string
	// indent is the width of the prompt's last line.
	indent int
	text   []rune
	cursor int
}

// spot is a cell, counted from the start of the prompt's last line.
type spot struct{ row, col int }

// glyph returns how a character is shown.
func glyph(r rune) string {
	switch {
	case r == '\t':
		return " "
	case r >= 0 && r < ' ' && r != '\n':
		return "^" + string(r+'@')
	}
	return string(r)
}

func cells(r rune) int {
	if r >= ' ' && r < rubout {
		return 1
	}
	return ansi.StringWidth(glyph(r))
}

// spotOf returns where the cursor is when it stands before an index.
func (d *display) spotOf(index int) spot {
	cols := max(d.cols, 2)
	s := spot{d.indent / cols, d.indent % cols}
	for _, r := range d.text[:index] {
		switch width := cells(r); {
		case r == '\n' || s.col+width == cols:
			s = spot{s.row + 1, 0}
		case s.col+width > cols:
			s = spot{s.row + 1, width}
		default:
			s.col += width
		}
	}
	return s
}

// wrapsAt reports whether what is before an index fills its last row exactly.
func (d *display) wrapsAt(index int) bool {
	s := d.spotOf(index)
	return s.col == 0 && s.row > 0 && (index == 0 || d.text[index-1] != '\n')
}

func (d *display) move(index int) {
	from, to := d.spotOf(d.cursor), d.spotOf(index)
	step := func(by int, forward, back byte) {
		if by > 0 {
			fmt.Fprintf(&d.out, "\x1b[%d%c", by, forward)
		} else if by < 0 {
			fmt.Fprintf(&d.out, "\x1b[%d%c", -by, back)
		}
	}
	step(to.row-from.row, 'B', 'A')
	step(to.col-from.col, 'C', 'D')
	d.cursor = index
}

// drawRest shows the text from the cursor on, and leaves the cursor at its end.
func (d *display) drawRest() {
	for i, r := range d.text[d.cursor:] {
		if r == '\n' && i > 0 && d.wrapsAt(d.cursor+i) {
			d.out.WriteString(" \r")
		}
		d.out.WriteString(glyph(r))
	}
	// A terminal wraps only once there is something to put on the next row.
	if d.cursor = len(d.text); d.wrapsAt(d.cursor) {
		d.out.WriteString(" \r")
	}
}

// draw shows the prompt and the text afresh.
func (d *display) draw() {
	d.out.WriteString(strings.NewReplacer("\x01", "", "\x02", "").Replace(d.prompt))
	d.indent = 0
	for part := range strings.SplitSeq(d.prompt[strings.LastIndexByte(d.prompt, '\n')+1:], "\x02") {
		seen, _, _ := strings.Cut(part, "\x01")
		d.indent += ansi.StringWidth(seen)
	}
	cursor := d.cursor
	d.cursor = 0
	d.drawRest()
	d.move(cursor)
}

// hide makes room for [display.draw].
func (d *display) hide() {
	if rows := d.spotOf(d.cursor).row + strings.Count(d.prompt, "\n"); rows > 0 {
		fmt.Fprintf(&d.out, "\x1b[%dA", rows)
	}
	d.out.WriteString("\r\x1b[J")
}

// replace leaves the cursor after what it puts in, or rings the bell if the line is full.
func (d *display) replace(from, to int, with []rune) {
	if len(d.text)-(to-from)+len(with) > capacity {
		d.out.WriteByte('\a')
		return
	}
	if d.move(from); from < len(d.text) {
		d.out.WriteString("\x1b[J")
	}
	d.text = slices.Replace(d.text, from, to, with...)
	d.drawRest()
	d.move(from + len(with))
}

// finish puts the cursor below the line.
func (d *display) finish() {
	if d.move(len(d.text)); !d.wrapsAt(d.cursor) {
		d.out.WriteByte('\n')
	}
}
