package termtext

import (
	"fmt"
	"strings"
)

// Picture is the text and the cursor of a [Screen], without its modes. It is stored: keep the names of its fields.
type Picture struct {
	Cols, Rows int
	Text       string
	X, Y       int
}

// Picture returns what the screen shows.
func (s *Screen) Picture() *Picture {
	cursor := s.emulator.CursorPosition()
	return &Picture{Cols: s.emulator.Width(), Rows: s.emulator.Height(), Text: s.Text(), X: cursor.X, Y: cursor.Y}
}

// Repaint makes the screen show a picture. The emulator cannot be saved, so its modes, such as
// the scrolling region and the alternate screen, come from the latest output before the picture.
func (s *Screen) Repaint(p *Picture, outputBefore []byte) error {
	if err := s.Draw(outputBefore, p.Cols, p.Rows); err != nil {
		return err
	}
	paint := []byte("\x1b[2J")
	for y, row := range strings.Split(p.Text, "\n") {
		paint = fmt.Appendf(paint, "\x1b[%dH%s", y+1, row)
	}
	paint = fmt.Appendf(paint, "\x1b[%d;%dH", p.Y+1, p.X+1)
	// An escape code that the output had only begun is begun again.
	tail := outputBefore[max(0, len(outputBefore)-Tail):]
	return s.Draw(append(paint, tail[len(tail)-Unsettled(tail):]...), p.Cols, p.Rows)
}
