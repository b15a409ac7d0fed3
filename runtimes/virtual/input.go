package virtual

import (
	"context"
	"os"
	"sync"
	"time"
)

// input implements [runtimes.Input]. As with a file, a new deadline applies to
// a write that already waits.
type input struct {
	write func(context.Context, []byte) (int, error)
	close func() error

	mu    sync.Mutex
	timer *time.Timer
	// ctx ends at the deadline, and is replaced when that is then moved.
	ctx    context.Context
	expire context.CancelCauseFunc
}

func (in *input) Close() error { return in.close() }

func (in *input) Write(p []byte) (int, error) {
	in.mu.Lock()
	if in.ctx == nil {
		in.ctx, in.expire = context.WithCancelCause(context.Background())
	}
	ctx := in.ctx
	in.mu.Unlock()
	if ctx.Err() != nil {
		return 0, os.ErrDeadlineExceeded
	}
	return in.write(ctx, p)
}

func (in *input) SetWriteDeadline(deadline time.Time) error {
	in.mu.Lock()
	defer in.mu.Unlock()
	if fired := in.timer != nil && !in.timer.Stop(); fired || in.ctx == nil || in.ctx.Err() != nil {
		in.ctx, in.expire = context.WithCancelCause(context.Background())
	}
	expire := in.expire
	switch in.timer = nil; {
	case deadline.IsZero():
	case time.Until(deadline) <= 0:
		expire(os.ErrDeadlineExceeded)
	default:
		in.timer = time.AfterFunc(time.Until(deadline), func() { expire(os.ErrDeadlineExceeded) })
	}
	return nil
}
