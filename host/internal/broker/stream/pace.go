package stream

import (
	"io"
	"sync"

	"github.com/sandhost/sandhost/abi"
)

const (
	askEvery      = 64 << 10
	maxUnanswered = 256 << 10
)

// pacer is the part of a pipe that [abi.Pace] describes.
type pacer struct {
	abi.Pace
	stream *Stream
	// unasked counts the bytes since the last question. Only the pipe uses it.
	unasked  int
	answered chan struct{} // has room for one token

	mu sync.Mutex
	// unanswered has, for each question that is out, the bytes that it stands for.
	unanswered []int
}

func newPacer(st *Stream, pace abi.Pace) (*pacer, error) {
	if st.message == nil || st.relay != nil || pace.Ask == "" || pace.Answer == "" || len(pace.Ask)+len(pace.Answer) > maxAffix {
		return nil, abi.Errorf(abi.CodeInvalid, "a pace needs a WebSocket that is not attached, and an ask and an answer of at most %d bytes", maxAffix)
	}
	p := &pacer{Pace: pace, stream: st, answered: make(chan struct{}, 1)}
	if !st.pacer.CompareAndSwap(nil, p) {
		return nil, abi.Errorf(abi.CodeConflict, "the stream has a pipe with a pace already")
	}
	return p, nil
}

// countingWriter adds the bytes that it passes on to a count.
type countingWriter struct {
	io.Writer
	count *int
}

func (w countingWriter) Write(p []byte) (int, error) {
	*w.count += len(p)
	return w.Writer.Write(p)
}

// send sends a message, and after it a question if one is due.
func (p *pacer) send(binary bool, render func(io.Writer) error) error {
	err := p.stream.Queue(binary, func(w io.Writer) error { return render(countingWriter{w, &p.unasked}) })()
	if err != nil || p.unasked < askEvery {
		return err
	}
	p.mu.Lock()
	p.unanswered, p.unasked = append(p.unanswered, p.unasked), 0
	p.mu.Unlock()
	return p.stream.queueText(p.Ask)()
}

// takeAnswer reports whether a client's message is an answer, and counts it if so.
func (p *pacer) takeAnswer(message []byte) bool {
	if p == nil || string(message) != p.Answer {
		return false
	}
	p.mu.Lock()
	p.unanswered = p.unanswered[min(1, len(p.unanswered)):]
	p.mu.Unlock()
	select {
	case p.answered <- struct{}{}:
	default:
	}
	return true
}

// wait returns when the client is ready for more, the stream has ended, or drain is closed.
func (p *pacer) wait(drain <-chan struct{}) {
	for p.ahead() >= maxUnanswered {
		select {
		case <-p.answered:
		case <-drain:
			return
		case <-p.stream.ctx.Done():
			return
		}
	}
}

func (p *pacer) ahead() (size int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, n := range p.unanswered {
		size += n
	}
	return size
}
