package broker

import (
	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/termtext"
	"github.com/sandhost/sandhost/runtimes"
)

// maxRedraw bounds the output that one render catches up on. The screen is
// drawn only when asked for, so a terminal that nobody views costs nothing.
const maxRedraw = 512 << 10

func (s *scope) terminal(h abi.Handle) (*proc, runtimes.Size, error) {
	p, err := s.proc(h)
	if err != nil {
		return nil, runtimes.Size{}, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.terminal == nil {
		return nil, runtimes.Size{}, abi.Errorf(abi.CodeInvalid, "%v", runtimes.ErrNoTerminal)
	}
	return p, *p.terminal, nil
}

func procResize(c *call, args abi.ResizeArgs) (abi.None, error) {
	p, _, err := c.scope.terminal(args.Proc)
	if err == nil {
		err = checkSize(args.Size)
	}
	if err != nil {
		return abi.None{}, err
	}
	size := runtimes.Size(args.Size)
	p.mu.Lock()
	defer p.mu.Unlock()
	if err := p.process.Resize(size); err != nil {
		return abi.None{}, abi.Errorf(abi.CodeClosed, "the terminal is closed")
	}
	p.terminal = &size
	return abi.None{}, nil
}

func screenRender(c *call, args abi.HandleArgs) (abi.Screen, error) {
	p, size, err := c.scope.terminal(args.Handle)
	if err != nil {
		return abi.Screen{}, err
	}
	return later(c, func() (abi.Screen, error) {
		p.screenMu.Lock()
		defer p.screenMu.Unlock()
		if p.screen == nil {
			p.screen = termtext.NewScreen(size.Cols, size.Rows)
		}
		_, end, _ := p.stdout.log.Span()
		output, _ := p.stdout.log.Read(max(p.drawnTo, end-maxRedraw), end)
		p.drawnTo = end
		if err := p.screen.Draw(output, size.Cols, size.Rows); err != nil {
			p.screen = nil
			return abi.Screen{}, err
		}
		return abi.Screen{Text: p.screen.Text()}, nil
	})
}
