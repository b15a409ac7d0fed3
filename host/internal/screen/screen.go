// Package screen is a terminal emulator that only displays. It can give its text, or the
// escape codes that put another emulator in the same state. Where terminals differ it does
// as xterm.js does. It keeps no hyperlinks, titles, images or changed palettes.
//
// Go's emulator libraries do not record which rows are wrapped, which a resize needs.
package screen

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"
)

// Screen is an emulated terminal.
type Screen struct {
	cols, rows int
	main, alt  buffer
	*buffer    // the one that is shown
	history    history
	pen        pen
	modes      modes
	tabs       []bool
	// last is the character that was just printed, or 0 if anything else has followed it.
	last   rune
	parser parser
}

// buffer is the main or the alternate screen.
type buffer struct {
	lines []row
	// x is cols once the last column is written: the next character wraps.
	x, y int
	// top and bottom are the first and last row of the scrolling region.
	top, bottom int
	saved       savedCursor
}

// pen is how the next character is drawn.
type pen struct {
	style
	// graphics says which of the character sets G0 and G1 are DEC's line drawing, and shift which one is in use.
	graphics [2]bool
	shift    int
}

type savedCursor struct {
	x, y int
	pen  pen
}

// New returns a blank screen.
func New(cols, rows int) *Screen {
	s := &Screen{cols: cols, rows: rows}
	s.reset()
	return s
}

func (s *Screen) reset() {
	*s = Screen{cols: s.cols, rows: s.rows, main: newBuffer(s.rows), alt: newBuffer(s.rows), tabs: defaultTabs(s.cols)}
	s.buffer = &s.main
}

func newBuffer(rows int) buffer { return buffer{lines: make([]row, rows), bottom: rows - 1} }

func defaultTabs(cols int) []bool {
	tabs := make([]bool, cols)
	for x := 0; x < cols; x += 8 {
		tabs[x] = true
	}
	return tabs
}

// Draw applies output, which must not end within a character. After an error the screen is blank.
func (s *Screen) Draw(output []byte) (err error) {
	defer s.recoverAs(&err, s.cols, s.rows)
	s.parse(output)
	return nil
}

// recoverAs turns a panic into an error and a blank screen of that size. Programs can
// print anything, and a bug here must not stop the server. It must be deferred.
func (s *Screen) recoverAs(err *error, cols, rows int) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("the terminal emulator failed on this output: %v", cause)
		s.cols, s.rows = cols, rows
		s.reset()
	}
}

// Release undoes what a program that has ended may have left set, and moves to the start of an empty row.
func (s *Screen) Release() {
	s.parser = parser{}
	if s.buffer == &s.alt {
		s.setPrivateMode(modeAltScreenAndCursor, false)
	}
	s.pen, s.modes, s.top, s.bottom = pen{}, modes{}, 0, s.rows-1
	if s.x > 0 {
		s.x = 0
		s.index()
	}
}

// Text returns the rows that are shown, without trailing blanks.
func (s *Screen) Text() string {
	var text []string
	for _, line := range s.lines {
		var plain []byte
		for _, c := range line.cells {
			plain = c.appendText(plain)
		}
		text = append(text, strings.TrimRight(string(plain), " "))
	}
	return strings.TrimRight(strings.Join(text, "\n"), "\n")
}

// lineDrawing has DEC's special characters for the codes from '`' to '~'.
var lineDrawing = []rune("◆▒␉␌␍␊°±␤␋┘┐┌└┼⎺⎻─⎼⎽├┤┴┬│≤≥π≠£·")

// cellsOf returns how many cells a character takes.
func cellsOf(r rune) int {
	switch {
	case r < 0x300:
		return 1
	case unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf), r >= 0x1160 && r <= 0x11ff: // the last are Hangul's vowels and finals
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

func (s *Screen) print(r rune) {
	if s.pen.graphics[s.pen.shift] && r >= '`' && r <= '~' {
		r = lineDrawing[r-'`']
	}
	size := cellsOf(r)
	if size > s.cols {
		r, size = unicode.ReplacementChar, 1
	}
	if size == 0 {
		s.lines[s.y].combine(s.x-1, r)
		return
	}
	if s.x+size > s.cols {
		if s.modes.private.has(modeWrap) {
			s.lines[s.y].erase(s.x, s.cols, s.cols, s.pen.bg)
			s.x = 0
			s.advance(true)
		} else if s.x = s.cols - 1; size == 2 {
			return
		}
	}
	s.write(r, size, 1)
}

// write puts count copies of a character that takes size cells at the cursor. They must fit in the row.
func (s *Screen) write(r rune, size, count int) {
	line := &s.lines[s.y]
	if s.modes.insert {
		line.insert(s.x, count*size, s.cols, s.pen.bg)
	}
	for range count {
		line.put(s.x, cell{char: r, style: s.pen.style}, size)
		s.x += size
	}
	s.last = r
}

// repeat prints the last character n more times. It writes a row at a time, or insert mode would take quadratic time.
func (s *Screen) repeat(n int) {
	for s.last != 0 && n > 0 {
		s.print(s.last) // which wraps if it must
		size := cellsOf(s.last)
		count := min(n-1, (s.cols-s.x)/size)
		s.write(s.last, size, count)
		n -= 1 + count
	}
}

// index moves down a row, and scrolls at the bottom of the region.
func (s *Screen) index() {
	s.x = min(s.x, s.cols-1)
	s.advance(false)
}

// advance is [Screen.index] that leaves the column, and says whether the next row continues this one.
func (s *Screen) advance(wrapped bool) {
	if s.y != s.bottom {
		s.y = min(s.y+1, s.rows-1)
	} else {
		if s.top == 0 && s.buffer == &s.main {
			end := endingOf(s.lines, 0, s.cols)
			if s.rows == 1 && wrapped {
				end = wrap
			}
			s.history.push(&s.lines[0], end, s.cols)
		}
		s.scrollUp(s.top, 1)
	}
	s.lines[s.y].wrapped = wrapped
}

// scrollUp deletes n rows at from, and adds blank ones at the bottom of the region.
func (s *Screen) scrollUp(from, n int) {
	region := s.lines[from : s.bottom+1]
	n = min(n, len(region))
	rotate(region, n)
	s.clearRows(region[len(region)-n:])
}

// scrollDown inserts n blank rows at from, and deletes as many at the bottom of the region.
func (s *Screen) scrollDown(from, n int) {
	region := s.lines[from : s.bottom+1]
	n = min(n, len(region))
	rotate(region, len(region)-n)
	s.clearRows(region[:n])
}

// rotate moves the first n rows to the end, so that their memory is used again.
func rotate(rows []row, n int) {
	if n == 1 { // once for each line of a flood
		first := rows[0]
		copy(rows, rows[1:])
		rows[len(rows)-1] = first
		return
	}
	slices.Reverse(rows[:n])
	slices.Reverse(rows[n:])
	slices.Reverse(rows)
}

func (s *Screen) clearRows(rows []row) {
	for i := range rows {
		rows[i] = row{cells: rows[i].cells[:0], fill: s.pen.bg}
	}
}

// moveTo puts the cursor at a position on the screen, or the nearest that it may have.
func (s *Screen) moveTo(x, y int) {
	top, bottom := 0, s.rows-1
	if s.modes.private.has(modeOrigin) {
		top, bottom = s.top, s.bottom
	}
	s.x, s.y = max(0, min(x, s.cols-1)), max(top, min(y, bottom))
}

// origin returns the row that programs call the first.
func (s *Screen) origin() int {
	if s.modes.private.has(modeOrigin) {
		return s.top
	}
	return 0
}

// moveRows moves the cursor down, or up if by is negative. It stops at a margin that it meets.
func (s *Screen) moveRows(by int) {
	y := s.y + by
	if s.y >= s.top {
		y = max(y, s.top)
	}
	if s.y <= s.bottom {
		y = min(y, s.bottom)
	}
	s.moveTo(s.x, y)
}

// tab moves over n tab stops, to the right if step is 1 and to the left if it is -1.
func (s *Screen) tab(n, step int) {
	for s.x < s.cols && n > 0 && s.x+step >= 0 && s.x+step < s.cols {
		if s.x += step; s.tabs[s.x] {
			n--
		}
	}
}

func (s *Screen) saveCursor() { s.saved = savedCursor{s.x, s.y, s.pen} }

func (s *Screen) restoreCursor() {
	s.pen = s.saved.pen
	s.moveTo(s.saved.x, s.saved.y)
}
