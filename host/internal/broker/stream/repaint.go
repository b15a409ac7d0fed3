package stream

import (
	"encoding/json"
	"io"
	"slices"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/broker/handle"
	"github.com/sandhost/sandhost/host/internal/broker/process"
	"github.com/sandhost/sandhost/host/internal/bytelog"
)

// maxLag is how far a pipe with repaints may fall behind. It is more than a repaint's scrollback, so skipping saves something.
const maxLag = 1 << 20

// repainter is the part of a pipe that [abi.Repaints] describes.
type repainter struct {
	abi.Repaints
	proc *process.Process
	// resizes is the process's count at the last repaint, or -1 before the first.
	resizes int
	// drawnTo is an offset up to which the process's screen has been drawn.
	drawnTo int64
}

func newRepainter(s *handle.Scope, args abi.PipeArgs, log *bytelog.Log) (*repainter, error) {
	_, p, err := handle.Find[*process.Process](s, args.Screen.Proc)
	if err != nil {
		return nil, err
	}
	if stdout, _ := p.Outputs(); stdout.Log != log || args.As != "" && args.As != abi.AsText || len(args.Screen.Prefix)+len(args.Screen.Suffix) > maxAffix {
		return nil, abi.Errorf(abi.CodeInvalid, "repaints need the process's stdout as text, and have at most %d bytes of prefix and suffix", maxAffix)
	}
	return &repainter{Repaints: *args.Screen, proc: p, resizes: -1}, p.CheckTerminal()
}

// due reports whether a repaint must come in place of the log's output from an offset.
func (r *repainter) due(log *bytelog.Log, from int64) bool {
	start, end, _ := log.Span()
	return r.resizes != r.proc.ResizeCount() || from < start || end-from > maxLag
}

// repaint sends one, and returns the offset of the output that follows it.
func (r *repainter) repaint(send func(func(io.Writer) error) error) (int64, error) {
	r.resizes = r.proc.ResizeCount()
	var state abi.Repaint
	state, r.drawnTo = r.proc.Repaint()
	text, _ := json.Marshal(state) // it always encodes
	return r.drawnTo, send(func(w io.Writer) error {
		_, err := w.Write(slices.Concat([]byte(r.Prefix), text, []byte(r.Suffix)))
		return err
	})
}

// keepUp draws the screen now and then, so that the next repaint is quick and misses nothing that the log has dropped.
func (r *repainter) keepUp(sent int64) {
	if sent-r.drawnTo > maxLag {
		r.drawnTo = sent
		r.proc.Draw()
	}
}
