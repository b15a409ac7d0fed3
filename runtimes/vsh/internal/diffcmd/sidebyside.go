package diffcmd

import (
	"bytes"
	"strings"
	"unicode/utf8"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/cellwidth"
)

func (d *differ) sideBySide(files [2]*operand, changes []change) error {
	const gutter = 3
	tab := 8
	if d.expandTabs {
		tab = 1
	}
	second := (d.width + tab + gutter) / (2 * tab) * tab
	half := max(min(second-gutter, d.width-second), 0)
	if half == 0 {
		second = d.width
	}
	row := func(left []byte, mark string, right []byte) {
		column := d.halfLine(left, half)
		if mark == "|" && terminated(left) != terminated(right) {
			mark = map[bool]string{true: "/", false: `\`}[terminated(left)]
		}
		if mark != "" {
			column = d.advance(column, (half+second-1)/2) + 1
			d.out.text(mark)
		}
		if len(right) > 0 && right[0] != '\n' {
			d.advance(column, second)
			d.halfLine(right, half)
		}
		if terminated(left) || terminated(right) {
			d.out.text("\n")
		}
	}
	hideSame, leftOnly := d.flags.Has("suppress-common-lines"), d.flags.Has("left-column")
	eachStretch(files, changes, func(c change, same bool) {
		left, right := files[0].lines[c.from[0]:c.to[0]], files[1].lines[c.from[1]:c.to[1]]
		marks := [...]string{"|", "<", ">"}
		if same {
			marks = [...]string{"", "(", ")"}
		}
		if same && hideSame {
			return
		} else if same && leftOnly {
			right = nil
		}
		for i := 0; i < max(len(left), len(right)) && d.Err() == nil; i++ {
			switch {
			case i >= len(right):
				row(left[i], marks[1], nil)
			case i >= len(left):
				row(nil, marks[2], right[i])
			default:
				row(left[i], marks[0], right[i])
			}
		}
	})
	return d.Err()
}

func (d *differ) advance(from, to int) int {
	for ; !d.expandTabs && from&^7+8 <= to; from = from&^7 + 8 {
		d.out.text("\t")
	}
	d.out.text(strings.Repeat(" ", max(to-from, 0)))
	return to
}

// halfLine prints as much of a line as fits, and returns its width.
func (d *differ) halfLine(line []byte, room int) (column int) {
	for line = bytes.TrimSuffix(line, []byte("\n")); len(line) > 0; {
		r, size := utf8.DecodeRune(line)
		next := column + cellwidth.Rune(r)
		if r == '\t' {
			next = column&^7 + 8
		}
		switch {
		case r == '\t' && d.expandTabs:
			next = d.advance(column, min(next, room))
		case next > room || r == '\t' && next == room:
			return column
		default:
			d.out.put(line[:size])
		}
		line, column = line[size:], next
	}
	return column
}
