// Package stream provides the pipes of the virtual shell, and makes any reader
// or writer give way when a context ends.
package stream

import (
	"bytes"
	"context"
	"io"
	"strings"
)

// Reader is an input whose wait can be given up, with nothing lost.
type Reader interface {
	ReadContext(ctx context.Context, p []byte) (int, error)
}

// Writer is an output whose wait can be given up.
type Writer interface {
	WriteContext(ctx context.Context, p []byte) (int, error)
}

// turn lets one goroutine at a time use a foreign reader or writer.
type turn chan struct{}

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

type result struct {
	n   int
	err error
}

type reader struct {
	from    io.Reader
	instant bool
	turn    turn
	buf     []byte
	held    []byte
	err     error
	// pending is a read that is under way, perhaps for a caller who has given up.
	pending chan result
}

// NewReader adapts r. Unless it is a [Reader] or in memory, it is read ahead by
// up to 32 KiB on another goroutine, which lasts until that read returns.
func NewReader(r io.Reader) Reader {
	adapted := &reader{from: r, turn: make(turn, 1)}
	switch r := r.(type) {
	case nil:
		adapted.err = io.EOF
	case Reader:
		return r
	case *strings.Reader, *bytes.Reader, *bytes.Buffer:
		adapted.instant = true
	}
	return adapted
}

func (r *reader) ReadContext(ctx context.Context, p []byte) (int, error) {
	if err := r.turn.take(ctx); err != nil {
		return 0, err
	}
	defer func() { <-r.turn }()
	if r.instant {
		return r.from.Read(p)
	}
	for len(r.held) == 0 && r.err == nil {
		if r.buf == nil {
			r.buf = make([]byte, 32<<10)
		}
		if r.pending == nil {
			r.pending = make(chan result, 1)
			go func(done chan<- result) {
				n, err := r.from.Read(r.buf)
				done <- result{n, err}
			}(r.pending)
		}
		select {
		case got := <-r.pending:
			r.held, r.err, r.pending = r.buf[:got.n], got.err, nil
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
	if len(r.held) == 0 {
		return 0, r.err
	}
	n := copy(p, r.held)
	r.held = r.held[n:]
	return n, nil
}

type writer struct {
	to      io.Writer
	instant bool
	turn    turn
	buf     []byte
}

// NewWriter adapts w, which then gets one write at a time. Unless it is a
// [Writer] or in memory, each is made on another goroutine.
func NewWriter(w io.Writer) Writer {
	adapted := &writer{to: w, turn: make(turn, 1), instant: w == io.Discard}
	switch w := w.(type) {
	case nil:
		adapted.to, adapted.instant = io.Discard, true
	case Writer:
		return w
	case *strings.Builder, *bytes.Buffer:
		adapted.instant = true
	}
	return adapted
}

func (w *writer) WriteContext(ctx context.Context, p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		if err := w.turn.take(ctx); err != nil {
			return n, err
		}
		if w.instant {
			n, err = w.to.Write(p)
			<-w.turn
			return n, err
		}
		// The caller may reuse p once it has given up.
		w.buf = append(w.buf[:0], p[n:min(len(p), n+Capacity)]...)
		done := make(chan result, 1)
		go func() {
			n, err := w.to.Write(w.buf)
			if err == nil && n < len(w.buf) {
				err = io.ErrShortWrite
			}
			<-w.turn
			done <- result{n, err}
		}()
		select {
		case got := <-done:
			n, err = n+got.n, got.err
		case <-ctx.Done():
			err = context.Cause(ctx)
		}
	}
	return n, err
}
