package stream

import (
	"bytes"
	"context"
	"io"
	"sync"
	"syscall"
)

// Capacity is what a pipe holds, as on Linux.
const Capacity = 64 << 10

// Pipe is a bounded queue of bytes, for any number of readers and writers. The
// zero value is ready for use.
type Pipe struct {
	mu                 sync.Mutex
	buf                []byte
	start              int
	noReader, noWriter bool
	// changed is made only when someone waits.
	changed chan struct{}
}

func (p *Pipe) wake() {
	if p.changed != nil {
		close(p.changed)
		p.changed = nil
	}
}

func (p *Pipe) wait(ctx context.Context) error {
	if p.changed == nil {
		p.changed = make(chan struct{})
	}
	changed := p.changed
	p.mu.Unlock()
	defer p.mu.Lock()
	select {
	case <-changed:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// ReadContext waits for at least one byte, or gives [io.EOF] after [Pipe.CloseWrite].
func (p *Pipe) ReadContext(ctx context.Context, into []byte) (int, error) {
	return p.ReadThrough(ctx, into, -1)
}

// ReadThrough is [Pipe.ReadContext], but takes nothing past the delimiter unless that is negative.
func (p *Pipe) ReadThrough(ctx context.Context, into []byte, delimiter int) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.start == len(p.buf) {
		if p.noWriter || p.noReader {
			return 0, io.EOF
		}
		if err := p.wait(ctx); err != nil {
			return 0, err
		}
	}
	held := p.buf[p.start:min(len(p.buf), p.start+len(into))]
	if delimiter >= 0 {
		if i := bytes.IndexByte(held, byte(delimiter)); i >= 0 {
			held = held[:i+1]
		}
	}
	n := copy(into, held)
	if p.start += n; len(p.buf)-p.start <= Capacity/2 {
		p.wake()
	}
	return n, nil
}

// WriteContext waits for room, or gives [syscall.EPIPE] after [Pipe.CloseRead].
func (p *Pipe) WriteContext(ctx context.Context, data []byte) (n int, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for n < len(data) && err == nil {
		if p.noReader || p.noWriter {
			return n, syscall.EPIPE
		}
		// As PIPE_BUF promises, a short write is never split.
		size := min(len(data)-n, Capacity-(len(p.buf)-p.start))
		if size == 0 || size < len(data) && len(data) <= 4096 {
			err = p.wait(ctx)
			continue
		}
		if p.start > 0 && len(p.buf)+size > cap(p.buf) {
			p.buf, p.start = p.buf[:copy(p.buf, p.buf[p.start:])], 0
		}
		p.buf = append(p.buf, data[n:n+size]...)
		n += size
		p.wake()
	}
	return n, err
}

// Read waits without end. It lets a pipe be given where an [io.Reader] is asked for.
func (p *Pipe) Read(into []byte) (int, error) { return p.ReadContext(context.Background(), into) }

// Write waits without end. It lets a pipe be given where an [io.Writer] is asked for.
func (p *Pipe) Write(data []byte) (int, error) { return p.WriteContext(context.Background(), data) }

// Ready reports whether a read would not wait.
func (p *Pipe) Ready() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.start < len(p.buf) || p.noWriter
}

// CloseRead says that nothing will read any more.
func (p *Pipe) CloseRead() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.noReader, p.buf, p.start = true, nil, 0
	p.wake()
}

// CloseWrite says that nothing will write any more.
func (p *Pipe) CloseWrite() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.noWriter = true
	p.wake()
}
