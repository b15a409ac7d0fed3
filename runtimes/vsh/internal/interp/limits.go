package interp

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/proc"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/regex"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/stream"
)

const (
	// maxNest bounds the Go stack whatever CallDepth is, far below where Go gives up.
	maxNest = 40_000
	// These are what things cost in memory beside their text, roughly.
	nestCost   = 2 << 10
	shellCost  = 2 << 10
	jobCost    = 16 << 10
	entryCost  = 128
	stringCost = 16
	// programCost is for a program that another runs, and argumentCopies is how
	// often a program is taken to copy its list of arguments.
	programCost    = 16 << 10
	argumentCopies = 4
	// chargeStep is how far a shell's use of memory may be from what the budget knows.
	chargeStep = 16 << 10

	// LimitCode is the exit code of a script that has passed a limit.
	LimitCode = 126
	// reportPatience bounds the wait to say which limit that was.
	reportPatience = time.Second
	// jobPatience bounds the wait for room to start a job.
	jobPatience = 100 * time.Millisecond
)

// meter counts what one script uses, with the jobs that it leaves behind.
type meter struct {
	*command.Budget
	ctx              context.Context
	commands, output atomic.Int64
	users            atomic.Int64
	timer            *time.Timer
	// stderr is where the script's errors went as it started.
	stderr   stream.Writer
	reported sync.Once
}

var errFinished = errors.New("the script has finished")

func newMeter(ctx context.Context, limits command.Limits, timed bool, stderr stream.Writer) *meter {
	m := &meter{stderr: stderr}
	m.Budget, m.ctx = command.NewBudget(ctx, limits)
	m.users.Store(1)
	if limit := m.Limits.Time; timed && limit > 0 {
		m.timer = time.AfterFunc(limit, func() {
			_ = m.Stop(&command.LimitError{Option: limits.Option("Time"), Limit: limit.String() + " of time"})
		})
	}
	return m
}

// failure returns the limit or the fault that has stopped the script, and says it once.
func (m *meter) failure() error {
	cause := context.Cause(m.ctx)
	if !isFailure(cause) {
		return nil
	}
	m.reported.Do(func() {
		ctx, cancel := context.WithTimeout(context.Background(), reportPatience)
		defer cancel()
		_, _ = m.stderr.WriteContext(ctx, []byte("bash: "+cause.Error()+"\n")) // there is nowhere else to say it
	})
	return cause
}

func (m *meter) release() {
	_ = m.failure()
	if m.users.Add(-1) == 0 {
		if m.timer != nil {
			m.timer.Stop()
		}
		_ = m.Stop(errFinished)
		m.End()
	}
}

var (
	errFault   = errors.New("internal error")
	errTooDeep = fmt.Errorf("the limit of %d nested statements and expansions is passed; no option raises it", maxNest)
)

// isFailure reports whether a context has ended for a limit or a fault.
func isFailure(cause error) bool {
	_, ok := errors.AsType[*command.LimitError](cause)
	return ok || errors.Is(cause, errFault) || errors.Is(cause, errTooDeep)
}

// contain turns a panic of the interpreter into the end of its script.
func (t *task) contain() {
	if failure := recover(); failure != nil {
		_ = t.meter.Stop(fmt.Errorf("%w: %v\n%s", errFault, failure, debug.Stack()))
	}
}

// guarded runs f under [task.contain].
func (t *task) guarded(f func()) {
	defer t.contain()
	f()
}

// stopCode returns the exit code of a process whose context has ended.
func stopCode(ctx context.Context) int {
	cause := context.Cause(ctx)
	if signal, ok := errors.AsType[proc.Signal](cause); ok {
		return 128 + int(signal)
	}
	if isFailure(cause) {
		return LimitCode
	}
	return 128 + int(proc.Terminate)
}

func (t *task) countCommand() error {
	t.meter.Pace()
	return t.meter.Check(t.meter.commands.Add(1), t.meter.Limits.Commands, "Commands", "commands")
}

// charge counts memory that the shell comes to hold, or gives back.
func (sh *Shell) charge(n int64) {
	sh.held += n
	if due := max(sh.held, 0) - sh.reserved; due < -chargeStep {
		sh.meter.Release(-due)
		sh.reserved += due
	} else if due > chargeStep || due > 0 && sh.reserved == 0 {
		if sh.meter.Reserve(due) != nil {
			sh.flow = stopped
			return
		}
		sh.reserved += due
	}
}

// fits reports whether n bytes may be held for a moment, and the shell may go on.
func (sh *Shell) fits(n int64) bool {
	if sh.meter.Fits(n) != nil || sh.ctx.Err() != nil {
		sh.flow = stopped
	}
	return sh.flow != stopped
}

// fitsQuoted is [Shell.fits] for quoting texts, which takes up to four bytes for one, and then a copy.
func (sh *Shell) fitsQuoted(texts ...string) bool {
	size := sizeOf(texts)
	if size < chargeStep {
		return true
	}
	for _, text := range texts {
		for _, c := range []byte(text) {
			if c < '0' || c > '9' && c|0x20-'a' >= 26 {
				size += 3
			}
		}
	}
	return sh.fits(2 * size)
}

// grow is [command.Grow], and stops the shell if there is no room.
func grow[T any](sh *Shell, s []T, n int) ([]T, bool) {
	if len(s)+n <= cap(s) {
		return s, true
	}
	s, err := command.Grow(sh.meter.Budget, s, n)
	if err != nil {
		sh.flow = stopped
	}
	return s, err == nil
}

// detach keeps a small part of a large string from holding all of it in memory, uncounted.
func detach(part, whole string) string {
	if len(whole) > entryCost+2*len(part) {
		return strings.Clone(part)
	}
	return part
}

// ownText returns as a string bytes that nothing will change again, and spares long ones a copy.
func ownText(b []byte) string {
	if len(b) <= chargeStep || cap(b) > len(b)+len(b)/4 {
		return string(b)
	}
	return regex.View(b)
}

func sizeOf(list []string) int64 {
	n := len(list) * stringCost
	for _, s := range list {
		n += len(s)
	}
	return int64(n)
}

// descend is called before the Go stack deepens by a script's doing, and
// [Shell.ascend] afterwards, whatever it returned.
func (sh *Shell) descend() bool {
	if sh.nest++; sh.nest > maxNest {
		_ = sh.checkNest() // the context ends
	}
	sh.charge(nestCost)
	return !sh.halted()
}

func (t *task) checkNest() error {
	if t.nest <= maxNest {
		return nil
	}
	return t.meter.Stop(errTooDeep)
}

func (sh *Shell) ascend() {
	sh.nest--
	sh.held -= nestCost
}

// call runs f one call deeper.
func (sh *Shell) call(f func()) {
	sh.depth++
	if sh.descend() && sh.meter.Depth(int64(sh.depth)) == nil {
		f()
	}
	sh.ascend()
	sh.depth--
	sh.halted()
}
