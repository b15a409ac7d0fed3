package termtext

import "testing"

func TestARepaintedScreenGoesOnLikeTheFirst(t *testing.T) {
	const cols, rows = 20, 5
	// The top line was drawn too long ago to be replayed. The cut falls in an escape code.
	old, recent, rest := "\x1b[?1049h\x1b[Htop é 世界", "\x1b[2;4r\x1b[2Ha\r\nb\r\nc\x1b[", "31m!\r\nd"
	first, second := NewScreen(cols, rows), NewScreen(cols, rows)
	if err := first.Draw([]byte(old+recent), cols, rows); err != nil {
		t.Fatal(err)
	}
	if err := second.Repaint(first.Picture(), []byte(recent)); err != nil {
		t.Fatal(err)
	}
	for _, s := range []*Screen{first, second} {
		if err := s.Draw([]byte(rest), cols, rows); err != nil || s.Text() != "top é 世界\nb\nc!\nd" {
			t.Errorf("got %q, %v", s.Text(), err)
		}
	}
}
