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

const (
	// A pipe skips to a repaint when it is further behind than its last one was long, within these bounds.
	minLag, maxLag = 256 << 10, 1 << 20
	// rawTail is how much of the latest output follows such a repaint as it is. It may have a query whose answer a program waits for.
	rawTail = 2 << 10
)

// repainter is the part of a pipe that [abi.Repaints] describes.
type repainter struct {
	abi.Repaints
	proc  *process.Process
	scope *handle.Scope
	// resizes is the process's count at the last repaint, or -1 before the first.
	resizes int
	// drawnTo is an offset up to which the process's screen has been drawn.
	drawnTo int64
	// size is that of the last repaint.
	size int64
}

func newRepainter(s *handle.Scope, args abi.PipeArgs, log *bytelog.Log) (*repainter, error) {
	_, p, err := handle.Find[*process.Process](s, args.Screen.Proc)
	if err != nil {
		return nil, err
	}
	if stdout, _ := p.Outputs(); stdout.Log != log || args.As != "" && args.As != abi.AsText || len(args.Screen.Prefix)+len(args.Screen.Suffix) > maxAffix {
		return nil, abi.Errorf(abi.CodeInvalid, "repaints need the process's stdout as text, and have at most %d bytes of prefix and suffix", maxAffix)
	}
	return &repainter{Repaints: *args.Screen, proc: p, scope: s, resizes: -1}, p.CheckTerminal()
}

// due reports whether a repaint must come in place of the log's output from an offset.
func (r *repainter) due(log *bytelog.Log, from int64) bool {
	start, end, _ := log.Span()
	return r.resizes != r.proc.ResizeCount() || from < start || end-from > min(max(r.size, minLag), maxLag)
}

// repaint sends one, and returns the offset of the output that follows it.
func (r *repainter) repaint(send func(func(io.Writer) error) error) (int64, error) {
	var undrawn int64
	resizes := r.proc.ResizeCount()
	if resizes == r.resizes {
		undrawn = rawTail
	}
	state, to := r.proc.Repaint(undrawn)
	// The log is masked, but drawing can join the pieces of a string, and a mask can be newer than the output.
	state.Text = r.scope.Masks().String(state.Text)
	r.resizes, r.drawnTo, r.size = resizes, to, int64(len(state.Text))
	text, _ := json.Marshal(state) // it always encodes
	return to, send(func(w io.Writer) error {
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
