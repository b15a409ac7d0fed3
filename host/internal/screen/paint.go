package screen

import (
	"fmt"
	"slices"
)

// Picture is the whole state of a [Screen]. It is stored: keep the names of its fields.
type Picture struct {
	Cols, Rows int
	// Paint has the codes that reset an emulator of that size, and bring it to this state.
	Paint string
}

// Picture returns the screen's state.
func (s *Screen) Picture() *Picture {
	out := s.paintMain([]byte("\x18\x1bc"), s.rows)
	if !slices.Equal(s.tabs, defaultTabs(s.cols)) {
		out = append(out, "\x1b[3g"...)
		for x, stop := range s.tabs {
			if stop {
				out = fmt.Appendf(out, "\x1b[%dG\x1bH", x+1)
			}
		}
	}
	out = s.main.paintSettings(out)
	if s.buffer == &s.alt {
		out = fmt.Appendf(out, "\x1b[%d;%dH\x1b[?47h\x1b[H", s.main.y+1, s.main.x+1)
		out = s.alt.paintSettings(paintRows(out, s.alt.lines, s.cols))
	}
	out = s.pen.paint(s.modes.paint(s.paintCursor(out)))
	return &Picture{Cols: s.cols, Rows: s.rows, Paint: string(append(out, s.parser.unfinished()...))}
}

// paintMain appends the history and the first n rows of the main screen.
func (s *Screen) paintMain(out []byte, n int) []byte {
	if out = s.history.paint(out); n > 0 {
		out = append(out, s.history.joint(&s.main.lines[0])...)
	}
	return paintRows(out, s.main.lines[:n], s.cols)
}

func paintRows(out []byte, rows []row, cols int) []byte {
	for y := range rows {
		if y > 0 && !rows[y].wrapped {
			out = append(out, "\r\n"...)
		}
		out = rows[y].paint(out, endingOf(rows, y, cols), cols)
	}
	return out
}

func endingOf(rows []row, y, cols int) ending {
	if y+1 == len(rows) {
		return lineEnd
	}
	return rows[y].endingBefore(&rows[y+1], cols)
}

// paintSettings appends the codes that set the saved cursor and the scrolling region.
func (b *buffer) paintSettings(out []byte) []byte {
	out = b.saved.pen.paint(fmt.Appendf(out, "\x1b[%d;%dH", b.saved.y+1, b.saved.x+1))
	out = pen{}.paint(append(out, "\x1b7"...))
	return fmt.Appendf(out, "\x1b[%d;%dr", b.top+1, b.bottom+1)
}

func (s *Screen) paintCursor(out []byte) []byte {
	if s.modes.private.has(modeOrigin) {
		out = append(out, "\x1b[?6h"...)
	}
	x, cells := min(s.x, s.cols-1), s.lines[s.y].cells
	// Only writing the last column leaves the cursor waiting to wrap.
	waits := s.x == s.cols && len(cells) == s.cols
	if waits && cells[x].char == secondHalf {
		x--
	}
	if out = fmt.Appendf(out, "\x1b[%d;%dH", s.y-s.origin()+1, x+1); waits {
		out = cells[x].appendText(cells[x].style.appendCode(out))
	}
	return out
}

func (p pen) paint(out []byte) []byte {
	set := map[bool]byte{true: '0', false: 'B'}
	return fmt.Appendf(p.appendCode(out), "\x1b(%c\x1b)%c%c", set[p.graphics[0]], set[p.graphics[1]], "\x0f\x0e"[p.shift])
}
