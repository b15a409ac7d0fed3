package screen

// Resize changes the size. The lines above the cursor's on the main screen are wrapped anew. The other
// rows are cut or padded: a line editor or full-screen program redraws them, and counts on their places.
func (s *Screen) Resize(cols, rows int) {
	if cols == s.cols && rows == s.rows {
		return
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
}

// reflow returns a screen of another size with the history, the main screen and its cursor.
func (s *Screen) reflow(cols, rows int) *Screen {
	old := &s.main
	first, last := old.y, s.rows-1
	for first > 0 && old.lines[first].wrapped {
		first--
	}
	for last > old.y && len(old.lines[last].cells) == 0 {
		last--
	}
	next := New(cols, rows)
	// A screen that has room to spare, as after clearing, does not take rows back from the history.
	if last < s.rows-1 && len(s.history.chunks) > 0 && !old.lines[0].wrapped {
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
