package dockerfile

import (
	"io"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/sandhost/sandhost/host/internal/image"
)

// The error of a step has this much of the end of its output.
const tailBytes, tailLines = 4 << 10, 20

// output reports what a step prints, and keeps the end of it.
type output struct {
	mu sync.Mutex
	// report is nil once the step has ended.
	report func(image.Progress)
	last   []byte
}

// outputStream is stdout or stderr.
type outputStream struct {
	*output
	// partial is the start of a character whose rest has not come yet.
	partial []byte
}

func (o *output) stream() io.WriteCloser { return &outputStream{output: o} }

func (s *outputStream) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.partial = append(s.partial, p...)
	whole := len(s.partial)
	for i := whole - 1; i >= max(whole-utf8.UTFMax, 0); i-- {
		if utf8.RuneStart(s.partial[i]) {
			if !utf8.FullRune(s.partial[i:]) {
				whole = i
			}
			break
		}
	}
	s.sendLocked(s.partial[:whole])
	s.partial = append(s.partial[:0], s.partial[whole:]...)
	return len(p), nil
}

func (s *outputStream) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.sendLocked(s.partial)
	s.partial = nil
	return nil
}

// sendLocked reports text. o.mu must be held.
func (o *output) sendLocked(text []byte) {
	if len(text) == 0 || o.report == nil {
		return
	}
	o.report(image.Progress{Text: string(text)})
	o.last = append(o.last, text...)
	o.last = append(o.last[:0], o.last[max(len(o.last)-tailBytes, 0):]...)
}

// end finishes the last line, and drops whatever comes later.
func (o *output) end() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.last) > 0 && o.last[len(o.last)-1] != '\n' {
		o.sendLocked([]byte("\n"))
	}
	o.report = nil
}

func (o *output) tail() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	lines := strings.Split(strings.TrimRight(strings.ToValidUTF8(string(o.last), ""), "\r\n"), "\n")
	return strings.Join(lines[max(len(lines)-tailLines, 0):], "\n")
}
