package screen

import "slices"

// Resize changes the size. The lines above the cursor's on the main screen are wrapped anew. The other
// rows are cut or padded: a line editor or full-screen program redraws them, and counts on their places.
// After an error the screen is blank.
func (s *Screen) Resize(cols, rows int) (err error) {
	if cols == s.cols && rows == s.rows {
		return nil
	}
	defer s.recoverAs(&err, cols, rows)
	if s.buffer == &s.main && s.modes.private.has(modeBracketedPaste) {
		s.detachPrompt()
	}
	next := s.reflow(cols, rows)
	next.main.saved = s.main.saved
	next.main.saved.y = max(0, min(s.main.saved.y+next.y-s.main.y, rows-1))
	s.main, s.history = next.main, next.history

	alt := newBuffer(rows)
	dropped := max(0, s.alt.y+1-rows)
	copy(alt.lines, s.alt.lines[dropped:])
	for y := range alt.lines {
		alt.lines[y].truncate(cols)
	}
	alt.x, alt.y, alt.saved = min(s.alt.x, cols-1), s.alt.y-dropped, s.alt.saved
	s.alt, s.cols, s.rows, s.tabs = alt, cols, rows, next.tabs
	return nil
}

// detachPrompt gives a row of its own to a prompt that follows output without a line end.
// The line editor is about to erase the whole row, to draw the prompt again. The caller must reflow the screen, which has a row too many.
func (s *Screen) detachPrompt() {
	y := s.y
	for y > 0 && s.lines[y].wrapped && s.lines[y].prompt == 0 {
		y--
	}
	line := &s.lines[y]
	if line.prompt == 0 {
		return
	}
	prompt := row{cells: slices.Clone(line.cells), fill: line.fill}
	prompt.erase(0, line.prompt, s.cols, 0)
	line.truncate(line.prompt)
	s.lines = slices.Insert(s.lines, y+1, prompt)
	s.y++
}

// reflow returns a screen of another size with the history, the main screen and its cursor.
func (s *Screen) reflow(cols, rows int) *Screen {
	old := &s.main
	first, last := old.y, len(old.lines)-1
	for first > 0 && old.lines[first].wrapped {
		first--
	}
	for last > old.y && len(old.lines[last].cells) == 0 {
		last--
	}
	next := New(cols, rows)
	// A screen that has room to spare, as after clearing, does not take rows back from the history.
	if last < len(old.lines)-1 && len(s.history.chunks) > 0 && !old.lines[0].wrapped {
		next.parse(s.history.paint(nil))
		next.scrollAway()
		next.parse(paintRows(nil, old.lines[:first], s.cols))
	} else {
		next.parse(s.paintMain(nil, first))
	}
	if first > 0 || next.x > 0 || next.y > 0 {
		next.advance(false)
	}
	last = min(last, old.y+rows-1) // or the cursor's row would scroll away
	for y := first; y <= last; y++ {
		line := old.lines[y]
		if line.wrapped = line.wrapped && y > first; y > first {
			next.advance(line.wrapped)
		}
		line.truncate(cols)
		next.lines[next.y] = line
	}
	next.x, next.y = min(old.x, cols-1), next.y-(last-old.y)
	return next
}

// scrollAway moves the rows up to the cursor's into the history, and the cursor to the top.
func (s *Screen) scrollAway() {
	for y := range s.y + 1 {
		s.history.push(&s.lines[y], endingOf(s.lines[:s.y+1], y, s.cols), s.cols)
	}
	s.clearRows(s.lines)
	s.x, s.y = 0, 0
}
