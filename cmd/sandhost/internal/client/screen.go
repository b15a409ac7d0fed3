package client

import (
	"io"
	"strings"
	"sync"
)

const (
	enterAltScreen = "\x1b[?1049h"
	leaveAltScreen = "\x1b[?1049l"
	// resetModes undoes what editors and readline turn on: colours, a hidden cursor,
	// application keys, mouse and focus reports, and bracketed paste.
	resetModes = "\x1b[0m\x1b[?25h\x1b[?1l\x1b>\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?2004l"
)

// screen is the local terminal while a remote program draws on it.
type screen struct {
	mu  sync.Mutex
	out io.Writer
	// alternate is followed because leaving a screen that was never entered moves the cursor.
	alternate bool
	// tail is the last output, in case a message ends within a sequence.
	tail string
}

func (s *screen) show(text string) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	recent := s.tail + text
	if entered, left := strings.LastIndex(recent, enterAltScreen), strings.LastIndex(recent, leaveAltScreen); entered != left {
		s.alternate = entered > left
	}
	s.tail = recent[max(0, len(recent)-len(enterAltScreen)):]
	_, err := io.WriteString(s.out, text)
	return err
}

// release leaves the terminal fit for the local shell, and discards later output.
func (s *screen) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	reset := resetModes + "\r\n"
	if s.alternate {
		reset = leaveAltScreen + reset
	}
	_, _ = io.WriteString(s.out, reset) // the terminal may have hung up
	s.out = io.Discard
}
