package process

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/termtext"
)

const (
	echoPatience = 10 * time.Second
	maxEchoLine  = 4 << 10
	maxEchoShown = 64 << 10
	// maxWithheld is the length at which a line of output is passed on without waiting for its end.
	maxWithheld = 64 << 10
	// A line editor that scrolls sideways starts the row with scrolledSideways, and shows only the end
	// of the line. The last echoTail characters then identify the echo.
	scrolledSideways = "\r<"
	echoTail         = 6
)

// echoFilter replaces a typed line's echo in a terminal's output, as [abi.Echo] describes.
// It looks at one line of output at a time, so that what other programs print meanwhile is kept.
type echoFilter struct {
	// typed is the line without its spaces, since a line editor adds some and skips others.
	typed, show, until []byte
	withheld           []byte
	shown              bool
	deadline           time.Time
	timer              *time.Timer
}

// hideEcho has the process's output filtered from now on.
func (p *Process) hideEcho(echo abi.Echo) error {
	typed := strings.ReplaceAll(echo.Line, " ", "")
	if typed == "" || echo.Until == "" || max(len(echo.Line), len(echo.Until)) > maxEchoLine || len(echo.Show) > maxEchoShown {
		return abi.Errorf(abi.CodeInvalid, "an echo needs a line and an until of up to %d bytes, and shows up to %d", maxEchoLine, maxEchoShown)
	}
	if err := p.CheckTerminal(); err != nil {
		return err
	}
	// The tee's lock may be held by a write that waits for room, so the next write picks the filter up.
	p.tees[0].nextEcho.Store(&echoFilter{typed: []byte(typed), show: []byte(echo.Show), until: []byte(echo.Until), deadline: time.Now().Add(echoPatience)})
	return nil
}

// filterEchoLocked returns what is to be written in place of a process's output. w.mu must be held.
func (w *tee) filterEchoLocked(output []byte) []byte {
	if f := w.nextEcho.Swap(nil); f != nil && time.Now().Before(f.deadline) {
		w.endEchoLocked()
		w.echo, f.timer = f, time.AfterFunc(time.Until(f.deadline), func() {
			w.mu.Lock()
			defer w.mu.Unlock()
			if w.echo == f {
				w.endEchoLocked()
			}
		})
	}
	if w.echo == nil {
		return output
	}
	passed, over := w.echo.filter(output)
	if over {
		w.endEchoLocked()
	}
	return passed
}

// endEchoLocked removes the tee's filter, if it has one, and writes what that has withheld. w.mu must be held.
func (w *tee) endEchoLocked() {
	if f := w.echo; f != nil {
		w.echo = nil
		f.timer.Stop()
		if len(f.withheld) > 0 {
			_, _ = w.masker.Write(f.replace(f.withheld)) // never fails
		}
	}
}

// filter returns what can be passed on, and whether the filter's work is over.
func (f *echoFilter) filter(output []byte) (passed []byte, over bool) {
	lines, rest, over := bytes.Cut(append(f.withheld, output...), f.until)
	f.withheld = nil
	for line := range bytes.Lines(lines) {
		if !over && !bytes.HasSuffix(line, []byte("\n")) && len(line) < maxWithheld {
			f.withheld = slices.Clone(line)
		} else {
			passed = append(passed, f.replace(line)...)
		}
	}
	if !over {
		return passed, false
	}
	if !f.shown { // the terminal does not echo
		passed = slices.Concat(passed, f.show, []byte("\r\n"))
	}
	return slices.Concat(passed, f.until, rest), true
}

// replace returns a line of output as it is, unless it has the echo.
func (f *echoFilter) replace(line []byte) []byte {
	from, to := termtext.FindDrawn(line, f.typed)
	if from < 0 && bytes.Contains(line, []byte(scrolledSideways)) {
		from, to = termtext.FindDrawn(line, f.typed[max(0, len(f.typed)-echoTail):])
		from = min(from, 0)
	}
	if from < 0 {
		return line
	}
	f.shown = true
	// After the echo, a line editor may move about and draw the last character again. More than that is another program's.
	after := line[to:]
	if len(bytes.Trim(termtext.ToPlain(after), " \n"+string(f.typed[len(f.typed)-1:]))) == 0 {
		after = []byte("\r\n")
	}
	return slices.Concat(line[:from], f.show, after)
}
