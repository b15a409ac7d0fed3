package interp

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/proc"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/script"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/stream"
)

var errClosed = errors.New("the session is closed")

// Session is one shell that runs script after script.
type Session struct {
	// turn is held while a script runs.
	turn           chan struct{}
	sh             *Shell
	origin         *origin
	tree           *proc.Tree
	stdin          inlet
	stdout, stderr outlet
	closing        sync.Once
}

// NewSession returns a shell that has run nothing yet.
func (s *System) NewSession(env []string, dir string) *Session {
	session := &Session{turn: make(chan struct{}, 1)}
	session.stdout.turn, session.stderr.turn = make(chan struct{}, 1), make(chan struct{}, 1)
	t := s.root(context.Background(), Spec{Dir: dir}, &session.stdin, &session.stdout, &session.stderr)
	t.origin.renewable, t.depth = true, 1
	session.sh, session.origin, session.tree = newShell(t, env), t.origin, t.proc.Tree
	session.sh.mode, session.sh.lasting = 'c', true
	return session
}

// Run runs a script, once those before it have ended.
func (s *Session) Run(ctx context.Context, text string, stdin io.Reader, stdout, stderr io.Writer) (Exit, error) {
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return Exit{}, context.Cause(ctx)
	}
	if s.origin.ctx.Err() != nil {
		return Exit{}, errClosed
	}
	sh, out := s.sh, stream.NewWriter(stdout)
	errOut := out
	if !sameWriter(stdout, stderr) {
		errOut = stream.NewWriter(stderr)
	}
	sh.flow = running
	sh.renew(true, ^proc.Set(0))
	m := sh.meter
	defer context.AfterFunc(ctx, func() { _ = m.Stop(context.Cause(ctx)) })()
	s.stdin.attach(stream.NewReader(stdin))
	s.origin.stdin.device.Store(isDevice(stdin))
	s.stdout.attach(sh.ctx, out)
	s.stderr.attach(sh.ctx, errOut)
	sh.guarded(func() { s.interpret(text) })
	exit := sh.outcome(ctx, sh.status&0xff)
	sh.renew(false, ^proc.Set(0)) // an idle session uses up no time
	s.stdin.attach(nil)
	s.stdout.attach(m.ctx, nil)
	s.stderr.attach(m.ctx, nil)
	if errors.Is(exit.Err, errFault) {
		s.origin.cancel(proc.Kill) // its state cannot be trusted
	}
	return exit, nil
}

func (s *Session) interpret(text string) {
	sh := s.sh
	sh.runTraps()
	if sh.interpret(script.NewReader(host{sh}, text, 1), false); sh.halted() && sh.flow == stopped {
		sh.status = stopCode(sh.ctx)
	}
	// What would have ended the shell ends only the script.
	if sh.flow >= exiting && sh.traps.m[trapExit] != "" {
		sh.exitTrap()
		delete(sh.traps.edit(sh), trapExit)
	}
}

// Close kills what runs, and frees the shell.
func (s *Session) Close() {
	s.closing.Do(func() {
		s.origin.cancel(proc.Kill)
		s.turn <- struct{}{}
		s.sh.meter.release()
		s.sh.exit()
		<-s.turn
	})
	<-s.tree.Empty()
}

// inlet is a session's stdin: that of the script that is running.
type inlet struct {
	mu   sync.Mutex
	from stream.Reader
}

func (in *inlet) attach(from stream.Reader) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.from = from
}

func (in *inlet) ReadContext(ctx context.Context, p []byte) (int, error) {
	in.mu.Lock()
	from := in.from
	if in.mu.Unlock(); from == nil {
		return 0, io.EOF
	}
	return from.ReadContext(ctx, p)
}

// outlet is a session's stdout or stderr. What a job writes between scripts
// waits in a backlog, as large as a pipe, for the next one.
type outlet struct {
	turn    chan struct{}
	to      stream.Writer
	backlog []byte
	// attached is closed when there is somewhere to write again.
	attached chan struct{}
}

func (o *outlet) attach(ctx context.Context, to stream.Writer) {
	select {
	case o.turn <- struct{}{}:
	case <-ctx.Done():
		select {
		case o.turn <- struct{}{}:
		case <-time.After(reportPatience):
			return // a job is stuck in the host's writer
		}
	}
	defer func() { <-o.turn }()
	if o.to = to; to != nil && len(o.backlog) > 0 {
		_, _ = to.WriteContext(ctx, o.backlog) // the script's own writes will meet the error
		o.backlog = nil
	}
	if to != nil && o.attached != nil {
		close(o.attached)
		o.attached = nil
	}
}

func (o *outlet) WriteContext(ctx context.Context, p []byte) (n int, err error) {
	for {
		select {
		case o.turn <- struct{}{}:
		case <-ctx.Done():
			return n, context.Cause(ctx)
		}
		if o.to != nil {
			more, err := o.to.WriteContext(ctx, p[n:])
			<-o.turn
			return n + more, err
		}
		size := min(len(p)-n, stream.Capacity-len(o.backlog))
		if o.backlog, n = append(o.backlog, p[n:n+size]...), n+size; o.attached == nil {
			o.attached = make(chan struct{})
		}
		attached := o.attached
		if <-o.turn; n == len(p) {
			return n, nil
		}
		select {
		case <-attached:
		case <-ctx.Done():
		}
	}
}
