package services

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/broker"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/supervise"
	"github.com/sandhost/sandhost/host/internal/tracing"
	"github.com/sandhost/sandhost/runtimes"
)

// State is what a service is doing.
type State string

// The states. A service is also Starting while it waits for a restart.
const (
	Stopped  State = "stopped"
	Starting State = "starting"
	Running  State = "running"
	Failed   State = "failed"
)

const (
	// maxRestarts bounds those in a row that follow a short life.
	maxRestarts = 4
	// restTime keeps the requests of one page from each trying a start that fails.
	restTime = time.Second
	// The output that is kept, and how much of it an error quotes.
	keptLines, quotedLines, maxLine = 200, 8, 2 << 10
)

// run is a service from a start, through its restarts, to its stop or failure.
type run struct {
	broker  *broker.Broker
	log     *slog.Logger
	sandbox *sandbox.Sandbox
	name    string
	entry   config.Service
	secret  string
	output  supervise.Tail
	ctx     context.Context
	cancel  context.CancelFunc
	done    chan struct{}
	// span is that of the request that has started it, if one has.
	span *tracing.Span
	// activity is nil unless the program listens.
	activity atomic.Pointer[activity]
	// restored, unless it is nil, has come with the sandbox's memory and takes the place of the first start.
	restored       *supervise.Process
	restoredOutput *supervise.Tail

	mu  sync.Mutex
	now condition
}

// condition is a run at one moment.
type condition struct {
	state    State
	failure  error
	restarts int
	since    time.Time
	// changed is closed when it no longer holds.
	changed chan struct{}
}

func (m *Manager) newRun(sb *sandbox.Sandbox, name string, entry config.Service) *run {
	r := &run{
		broker: m.broker, log: m.log.With("service", name, "sandbox", sb.ID), sandbox: sb, name: name, entry: entry, secret: rand.Text(),
		output: supervise.Tail{Lines: keptLines}, done: make(chan struct{}), now: condition{state: Starting, changed: make(chan struct{})},
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	return r
}

func (r *run) look() condition {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.now
}

// become does nothing to a run that has been stopped.
func (r *run) become(state State, failure error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.now.state == Stopped {
		return
	}
	close(r.now.changed)
	r.now.state, r.now.failure, r.now.since, r.now.changed = state, failure, time.Now(), make(chan struct{})
}

func (r *run) stop() {
	r.become(Stopped, nil)
	r.cancel()
}

func (r *run) active() bool {
	state := r.look().state
	return state == Starting || state == Running
}

// resting reports whether its failure stands for the next request too. One that never
// listened is soon tried again, since the usual cure is to install something.
func (r *run) resting() bool {
	now := r.look()
	return now.state == Failed && (now.restarts > 0 || time.Since(now.since) < restTime)
}

func (r *run) await(ctx context.Context) error {
	for {
		now := r.look()
		switch now.state {
		case Running:
			return nil
		case Failed:
			return abi.Errorf(abi.CodeUnavailable, "the service %q is down: %v", r.name, now.failure)
		case Stopped:
			return abi.Errorf(abi.CodeUnavailable, "the service %q was stopped while it started", r.name)
		}
		select {
		case <-now.changed:
		case <-ctx.Done():
			return abi.Errorf(abi.CodeUnavailable, "the service %q is still starting", r.name)
		}
	}
}

// supervise keeps the service running. The run before it, if any, may still hold the port.
func (r *run) supervise(before *run) {
	defer close(r.done)
	defer r.cancel()
	if before != nil {
		<-before.done
	}
	var backoff supervise.Backoff
	for r.ctx.Err() == nil || r.restored != nil { // runOnce frees a restored process, also after a stop
		ranFor, err := r.runOnce()
		if r.ctx.Err() != nil || r.sandbox.StopCause() != "" {
			return
		}
		r.log.Warn("the service is down", "error", err)
		neverListened := ranFor == 0 && backoff.Count == 0
		pause := backoff.Next(ranFor)
		if backoff.Count > maxRestarts {
			err = fmt.Errorf("it was given up on after %d restarts in a row, until POST /v1/services/%s/start; %w", maxRestarts, r.name, err)
		}
		if neverListened || backoff.Count > maxRestarts {
			r.become(Failed, err)
			return
		}
		r.become(Starting, err)
		select {
		case <-r.ctx.Done():
		case <-time.After(pause):
			r.mu.Lock()
			r.now.restarts++
			r.mu.Unlock()
		}
	}
}

// runOnce returns when the program has gone, with how long it listened.
func (r *run) runOnce() (ranFor time.Duration, err error) {
	span := r.span.Process(r.entry.Command[0])
	p, quoted := r.restored, r.restoredOutput
	r.restored = nil
	if p == nil {
		quoted = &supervise.Tail{Lines: quotedLines}
		if p, err = r.start(quoted); err != nil {
			span.NotStarted()
			return 0, err
		}
	}
	defer p.Release()
	alive, exited := context.WithCancelCause(r.ctx)
	defer exited(nil)
	go func() {
		code := p.Wait().Code
		span.Exited(code)
		exited(fmt.Errorf("it exited with code %d", code))
	}()
	quote := func(err error) error {
		if text := quoted.String(); text != "" {
			return fmt.Errorf("%w; its output ends: %s", err, text)
		}
		return err
	}
	if err := r.awaitPort(alive); err != nil {
		return 0, quote(err)
	}
	began := time.Now()
	r.activity.Store(watchActivity(p.Process))
	defer r.activity.Store(nil)
	r.become(Running, r.look().failure)
	r.log.Info("the service is up", "port", r.entry.Port)
	<-alive.Done()
	err = quote(context.Cause(alive))
	r.become(Starting, err) // before its children are waited for, so that requests wait too
	return max(time.Since(began), 1), err
}

// stream returns a writer for one of the program's outputs.
func (r *run) stream(quoted *supervise.Tail) *supervise.LineWriter {
	return &supervise.LineWriter{Limit: maxLine, Closed: func() {}, Line: func(line []byte, _ bool) {
		text := strings.ReplaceAll(string(line), r.secret, "{secret}")
		r.output.Add(text)
		quoted.Add(text)
	}}
}

func (r *run) start(quoted *supervise.Tail) (*supervise.Process, error) {
	if r.listens(r.ctx) {
		return nil, fmt.Errorf("another program listens on its port, %d; end that, or change services.%s.port", r.entry.Port, r.name)
	}
	argv, env, err := r.command()
	if err != nil {
		return nil, fmt.Errorf("it cannot start: %w", err)
	}
	p, err := supervise.Start(r.broker, r.sandbox, runtimes.Spec{Argv: argv, Dir: r.entry.Cwd, Stdout: r.stream(quoted), Stderr: r.stream(quoted)}, env)
	if err == nil {
		return p, nil
	}
	_, badDir := r.sandbox.FS.Stat(r.sandbox.Abs(r.entry.Cwd)) // a missing folder gives the error of a missing program
	if missing := errors.Is(err, fs.ErrNotExist) || errors.Is(err, exec.ErrNotFound); missing && badDir == nil && r.entry.Install != "" {
		return nil, fmt.Errorf("it cannot start: %w; to install it, %s", err, r.entry.Install)
	}
	return nil, fmt.Errorf("it cannot start: %w", err)
}

func (r *run) listens(ctx context.Context) bool {
	conn, err := r.sandbox.Dial(ctx, uint16(r.entry.Port))
	if err == nil {
		_ = conn.Close() // nothing was written
	}
	return err == nil
}

func (r *run) awaitPort(alive context.Context) error {
	late := fmt.Errorf("it did not listen on port %d within %v, which is its start_time", r.entry.Port, r.entry.StartTime)
	ctx, cancel := context.WithCancelCause(alive)
	defer cancel(nil)
	defer r.sandbox.Clock.AfterFunc(time.Duration(r.entry.StartTime), func() { cancel(late) })()
	for pause := 5 * time.Millisecond; !r.listens(ctx); pause = min(2*pause, 50*time.Millisecond) {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(pause):
		}
	}
	return nil
}
