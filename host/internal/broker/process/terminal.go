package process

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/bytelog"
	"github.com/sandhost/sandhost/host/internal/notify"
	"github.com/sandhost/sandhost/host/internal/screen"
	"github.com/sandhost/sandhost/host/internal/termtext"
	"github.com/sandhost/sandhost/runtimes"
)

const (
	maxTerminal = 1000
	// maxResizes bounds the resizes that wait to be drawn. The oldest are forgotten.
	maxResizes = 256
	drawPiece  = 32 << 10
	// drawPatience bounds the time to catch up on output that is slow to draw. After it, only
	// the last recentOutput bytes and the last resize are applied.
	drawPatience = 10 * time.Second
	recentOutput = 256 << 10
)

// resize is a change of a terminal's size, at an offset of its output. It is stored: keep the names of its fields.
type resize struct {
	At   int64
	Size runtimes.Size
}

// display is a terminal's screen. It is drawn only when asked for, so a terminal that nobody views costs nothing.
type display struct {
	mu     sync.Mutex
	screen *screen.Screen // nil until it is first drawn
	// picture is the state from which the screen starts.
	picture *screen.Picture
	// drawnTo is the offset up to which the screen, or else the picture, shows the output.
	drawnTo int64
}

func checkSize(size abi.Size) error {
	if size.Cols < 1 || size.Rows < 1 || size.Cols > maxTerminal || size.Rows > maxTerminal {
		return abi.Errorf(abi.CodeInvalid, "a terminal has 1 to %d columns and rows, not %d by %d", maxTerminal, size.Cols, size.Rows)
	}
	return nil
}

// HasTerminal reports whether the process was started on a terminal.
func (p *Process) HasTerminal() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.terminal != nil
}

// CheckTerminal fails if the process has no terminal.
func (p *Process) CheckTerminal() error {
	if !p.HasTerminal() {
		return abi.Errorf(abi.CodeInvalid, "%v", runtimes.ErrNoTerminal)
	}
	return nil
}

// Resize is [abi.ProcResize].
func (p *Process) Resize(to abi.Size) error {
	if err := cmp.Or(p.CheckTerminal(), checkSize(to)); err != nil {
		return err
	}
	size := runtimes.Size(to)
	defer p.resized.Notify()
	p.mu.Lock()
	defer p.mu.Unlock()
	_, at, _ := p.stdout.Log.Span() // before the program can redraw
	if err := p.process.Resize(size); err != nil {
		return abi.Errorf(abi.CodeClosed, "the terminal is closed")
	}
	if size != *p.terminal {
		p.resizes = append(p.resizes[max(0, len(p.resizes)+1-maxResizes):], resize{at, size})
		p.resizeCount++
	}
	p.terminal = &size
	return nil
}

// Resized fires after a resize.
func (p *Process) Resized() *notify.Signal { return &p.resized }

// ResizeCount counts the changes of the terminal's size.
func (p *Process) ResizeCount() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.resizeCount
}

// Render is [abi.ScreenRender], for a process that has a terminal.
func (p *Process) Render() (abi.Screen, error) {
	p.display.mu.Lock()
	defer p.display.mu.Unlock()
	err := p.drawLocked(0)
	return abi.Screen{Text: p.display.screen.Text()}, err
}

// Repaint returns the state of the process's terminal, and the offset of the output that follows it.
// Up to undrawn bytes at the end of the output are left to follow.
func (p *Process) Repaint(undrawn int64) (_ abi.Repaint, to int64) {
	p.display.mu.Lock()
	defer p.display.mu.Unlock()
	_ = p.drawLocked(undrawn) // a screen that lacks something is better than none
	picture := p.display.screen.Picture()
	return abi.Repaint{Cols: picture.Cols, Rows: picture.Rows, Text: picture.Paint}, p.display.drawnTo
}

// Draw brings the screen of the process's terminal up to date, before the log drops output that it has not seen.
func (p *Process) Draw() {
	p.display.mu.Lock()
	defer p.display.mu.Unlock()
	_ = p.drawLocked(0) // as in Repaint
}

// drawLocked applies the output and the resizes that are new, in the order in which they came. It may
// stop up to undrawn bytes before the end. p.display.mu must be held.
func (p *Process) drawLocked(undrawn int64) (err error) {
	d, log, deadline := &p.display, p.stdout.Log, time.Now().Add(drawPatience)
	p.mu.Lock()
	_, end, _ := log.Span()
	resizes := p.resizes
	p.resizes = nil
	p.mu.Unlock()
	if d.screen == nil {
		err = d.startLocked(log)
	}
	for i, r := range resizes {
		err = cmp.Or(d.drawToLocked(log, r.At, end, deadline), err)
		if i == len(resizes)-1 || time.Now().Before(deadline) { // each one wraps all of the history anew
			err = cmp.Or(d.screen.Resize(r.Size.Cols, r.Size.Rows), err)
		}
	}
	return cmp.Or(d.drawToLocked(log, end-undrawn, end, deadline), err)
}

// startLocked makes the screen from the picture. If the picture is blank, the screen starts with
// the latest output of earlier processes that shared the log. d.mu must be held.
func (d *display) startLocked(log *bytelog.Log) error {
	picture := d.picture
	d.screen, d.picture = screen.New(picture.Cols, picture.Rows), nil
	if picture.Paint != "" {
		return d.screen.Draw([]byte(picture.Paint))
	}
	defer d.screen.Release()
	earlier, _ := log.Read(d.drawnTo-recentOutput, d.drawnTo)
	return d.screen.Draw(earlier)
}

// drawToLocked draws the whole characters before the offset to. Past the deadline, it skips
// what is not recent at the offset end. d.mu must be held.
func (d *display) drawToLocked(log *bytelog.Log, to, end int64, deadline time.Time) (err error) {
	for d.drawnTo < to {
		from := d.drawnTo
		if time.Now().After(deadline) {
			from = max(from, end-recentOutput)
		}
		output, at := log.Read(from, min(to, from+drawPiece))
		output = output[:len(output)-termtext.Partial(output)]
		if at == d.drawnTo && len(output) == 0 {
			break
		}
		gap := at != d.drawnTo
		if d.drawnTo = at + int64(len(output)); gap {
			output = slices.Insert(output, 0, '\x18') // which cancels an escape code that the gap has cut short
		}
		err = cmp.Or(d.screen.Draw(output), err)
	}
	return err
}
