package process

import (
	"cmp"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/termtext"
	"github.com/sandhost/sandhost/runtimes"
)

const (
	maxTerminal = 1000
	// maxRedraw bounds the output that one render catches up on. The screen is
	// drawn only when asked for, so a terminal that nobody views costs nothing.
	maxRedraw = 512 << 10
)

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

// TerminalSize fails if the process has no terminal.
func (p *Process) TerminalSize() (runtimes.Size, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.terminal == nil {
		return runtimes.Size{}, abi.Errorf(abi.CodeInvalid, "%v", runtimes.ErrNoTerminal)
	}
	return *p.terminal, nil
}

// Resize is [abi.ProcResize].
func (p *Process) Resize(to abi.Size) error {
	_, err := p.TerminalSize()
	if err = cmp.Or(err, checkSize(to)); err != nil {
		return err
	}
	size := runtimes.Size(to)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.process.Resize(size); err != nil {
		return abi.Errorf(abi.CodeClosed, "the terminal is closed")
	}
	p.terminal = &size
	return nil
}

// Render draws the output since the last render on a screen of this size, and returns the screen.
func (p *Process) Render(size runtimes.Size) (abi.Screen, error) {
	p.screenMu.Lock()
	defer p.screenMu.Unlock()
	if p.screen == nil {
		p.screen = termtext.NewScreen(size.Cols, size.Rows)
	}
	if picture := p.picture; picture != nil {
		before, _ := p.stdout.Log.Read(max(p.drawnFrom, p.drawnTo-maxRedraw), p.drawnTo)
		if p.picture = nil; p.screen.Repaint(picture, before) != nil {
			p.screen = termtext.NewScreen(size.Cols, size.Rows)
		}
	}
	_, end, _ := p.stdout.Log.Span()
	output, _ := p.stdout.Log.Read(max(p.drawnTo, end-maxRedraw), end)
	p.drawnTo = end
	if err := p.screen.Draw(output, size.Cols, size.Rows); err != nil {
		p.screen = nil
		return abi.Screen{}, err
	}
	return abi.Screen{Text: p.screen.Text()}, nil
}
