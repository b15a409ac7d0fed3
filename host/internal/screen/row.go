package screen

import (
	"slices"
	"unicode/utf8"
)

// secondHalf is the char of the cell to the right of a wide character.
const secondHalf = -1

// cell is one position of a row. Its char is 0 if it is empty.
type cell struct {
	char rune
	// marks has the characters that combine with char. Any more are dropped.
	marks [3]rune
	style style
}

func (c cell) appendText(text []byte) []byte {
	switch c.char {
	case secondHalf:
		return text
	case 0:
		return append(text, ' ')
	}
	text = utf8.AppendRune(text, c.char)
	for i := 0; i < len(c.marks) && c.marks[i] != 0; i++ {
		text = utf8.AppendRune(text, c.marks[i])
	}
	return text
}

func blank(background colour) cell { return cell{style: style{bg: background}} }

// row is one row of a screen.
type row struct {
	// cells may be fewer than the columns. The rest are empty, with the background fill.
	cells []cell
	fill  colour
	// wrapped says that the row continues the one above.
	wrapped bool
	// prompt is the column at which a line editor began, if that was after output without a line end.
	prompt int
}

// extend makes sure that the row has n cells.
func (r *row) extend(n int) {
	for len(r.cells) < n {
		r.cells = append(r.cells, blank(r.fill))
	}
}

// split erases a wide character that lies across the left edge of column x.
func (r *row) split(x int) {
	if x > 0 && x < len(r.cells) && r.cells[x].char == secondHalf {
		r.cells[x-1], r.cells[x] = blank(r.cells[x].style.bg), blank(r.cells[x].style.bg)
	}
}

// put writes a character that takes size cells.
func (r *row) put(x int, c cell, size int) {
	if x == len(r.cells) && size == 1 {
		r.cells = append(r.cells, c)
		return
	}
	r.extend(x + size)
	r.split(x)
	r.split(x + size)
	if r.cells[x] = c; size == 2 {
		r.cells[x+1] = cell{char: secondHalf, style: c.style}
	}
}

// combine adds a mark to the character at x, if there is one.
func (r *row) combine(x int, mark rune) {
	if x < 0 || x >= len(r.cells) {
		return
	}
	if x > 0 && r.cells[x].char == secondHalf {
		x--
	}
	if free := slices.Index(r.cells[x].marks[:], 0); free >= 0 {
		r.cells[x].marks[free] = mark
	}
}

// truncate drops the cells from x on.
func (r *row) truncate(x int) {
	r.split(x)
	r.cells = r.cells[:min(x, len(r.cells))]
}

// erase empties the cells in [from, to) of a row of cols columns.
func (r *row) erase(from, to, cols int, background colour) {
	switch {
	case from >= cols:
	case to >= cols:
		if background != r.fill {
			r.extend(from)
		}
		r.truncate(from)
		r.fill = background
		if from < r.prompt {
			r.prompt = 0
		}
	default:
		r.extend(to)
		r.split(from)
		r.split(to)
		for x := from; x < to; x++ {
			r.cells[x] = blank(background)
		}
	}
}

// insert moves the cells from x on to the right by n.
func (r *row) insert(x, n, cols int, background colour) {
	r.extend(x)
	r.split(x)
	r.cells = slices.Insert(r.cells, x, slices.Repeat([]cell{blank(background)}, min(n, cols))...)
	r.truncate(cols)
}

// remove moves the cells from x+n on to the left by n.
func (r *row) remove(x, n, cols int, background colour) {
	n = min(n, cols-x)
	r.extend(x + n)
	r.split(x)
	r.split(x + n)
	r.cells = slices.Delete(r.cells, x, x+n)
	r.erase(cols-n, cols, cols, background)
}

func (r *row) at(x int) cell {
	if x < len(r.cells) {
		return r.cells[x]
	}
	return blank(r.fill)
}

// ending says how a row leads to the next.
type ending uint8

const (
	lineEnd   ending = iota
	wrap             // the next row continues it
	earlyWrap        // likewise, with a wide character that did not fit in the last column
)

func (r *row) endingBefore(next *row, cols int) ending {
	switch {
	case !next.wrapped:
		return lineEnd
	case next.at(1).char == secondHalf && r.at(cols-1) == blank(next.at(0).style.bg):
		return earlyWrap
	}
	return wrap
}

// paint appends the codes that draw the row from its first column, which start and end in the default style.
// If the next row continues it, it is drawn so far that the next character wraps.
func (r *row) paint(out []byte, end ending, cols int) []byte {
	n := len(r.cells)
	for n > 0 && r.cells[n-1] == blank(r.fill) {
		n--
	}
	switch {
	case end == wrap:
		n = cols
	case end == earlyWrap:
		n = cols - 1
	case r.wrapped:
		n = max(n, 1)
	}
	var now style
	for x := range n {
		c := r.at(x)
		if c.style != now {
			now, out = c.style, c.style.appendCode(out)
		}
		out = c.appendText(out)
	}
	// A row that a wrap scrolls in is filled with the background of its first character.
	if end == lineEnd && n < cols && (r.fill != 0 || r.wrapped && r.at(0).style.bg != 0) {
		now = style{bg: r.fill}
		out = append(now.appendCode(out), "\x1b[K"...)
	}
	if now != (style{}) {
		out = append(out, "\x1b[m"...)
	}
	return out
}
