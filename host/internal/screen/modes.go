package screen

import (
	"fmt"
	"slices"
)

// The private modes that the screen acts on, or that other codes set.
const (
	modeCursorKeys         = 1
	modeOrigin             = 6
	modeWrap               = 7
	modeShowCursor         = 25
	modeReverseWrap        = 45
	modeKeypad             = 66
	modeFocusEvents        = 1004
	modeAltScreenAndCursor = 1049
	modeBracketedPaste     = 2004
)

// switchModes lists the private modes that are simply on or off.
var switchModes = []int{modeWrap, modeShowCursor, modeOrigin, modeCursorKeys, modeReverseWrap, modeKeypad, modeFocusEvents, modeBracketedPaste}

// onAtFirst has the bits of the switchModes that a terminal starts with.
const onAtFirst = 0b11

// switches has a bit for each of switchModes that is not as it was at first.
type switches uint8

func (w switches) has(mode int) bool { return (w^onAtFirst)&(1<<slices.Index(switchModes, mode)) != 0 }

func (w *switches) set(mode int, on bool) {
	if i := slices.Index(switchModes, mode); i >= 0 && w.has(mode) != on {
		*w ^= 1 << i
	}
}

// modes is zero in a terminal that has just been reset.
type modes struct {
	private switches
	// mouse and mouseEncoding are the private modes that choose them, or 0.
	mouse, mouseEncoding int
	insert, newline      bool
	cursorStyle          int
}

func (s *Screen) setPrivateMode(mode int, on bool) {
	chosen := 0
	if on {
		chosen = mode
	}
	s.modes.private.set(mode, on)
	switch mode {
	case modeOrigin:
		s.moveTo(0, s.origin())
	case modeBracketedPaste: // which a line editor sets just before it draws its prompt
		if s.lines[s.y].prompt = 0; on {
			s.lines[s.y].prompt = s.x
		}
	case 9, 1000, 1002, 1003:
		s.modes.mouse = chosen
	case 1006, 1016:
		s.modes.mouseEncoding = chosen
	case 47, 1047:
		s.switchBuffer(on)
	case 1048, modeAltScreenAndCursor:
		if on {
			s.saveCursor()
		}
		if mode == modeAltScreenAndCursor {
			s.switchBuffer(on)
		}
		if !on {
			s.restoreCursor()
		}
	}
}

// switchBuffer shows the alternate screen, which starts blank, or the main one. The cursor stays where it is.
func (s *Screen) switchBuffer(alternate bool) {
	to := &s.main
	if alternate {
		to = &s.alt
	}
	if to == s.buffer {
		return
	}
	to.x, to.y = s.x, s.y
	if s.buffer = to; alternate {
		s.clearRows(s.lines)
		s.top, s.bottom, s.saved = 0, s.rows-1, savedCursor{}
	}
}

// softReset is DECSTR.
func (s *Screen) softReset() {
	s.modes = modes{mouse: s.modes.mouse, mouseEncoding: s.modes.mouseEncoding, newline: s.modes.newline}
	s.pen, s.saved, s.top, s.bottom = pen{}, savedCursor{}, 0, s.rows-1
}

// paint appends the codes that set the modes, but for the origin, which moves the cursor.
func (m modes) paint(out []byte) []byte {
	final := map[bool]byte{true: 'h', false: 'l'}
	for _, mode := range switchModes {
		if mode != modeOrigin {
			out = fmt.Appendf(out, "\x1b[?%d%c", mode, final[m.private.has(mode)])
		}
	}
	for _, mode := range []int{m.mouse, m.mouseEncoding} {
		if mode != 0 {
			out = fmt.Appendf(out, "\x1b[?%dh", mode)
		}
	}
	if m.cursorStyle != 0 {
		out = fmt.Appendf(out, "\x1b[%d q", m.cursorStyle)
	}
	return fmt.Appendf(out, "\x1b[4%c\x1b[20%c", final[m.insert], final[m.newline])
}
