package command

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"sync/atomic"
	"time"
)

// Limits bounds one script. Zero stands for the default, and a negative value for no limit.
type Limits struct {
	// CallDepth bounds the nesting of functions, subshells and scripts.
	CallDepth int64
	// Commands bounds the simple commands that are run.
	Commands int64
	// LoopIterations bounds the rounds of any one loop, in awk and sed too.
	LoopIterations int64
	// Jobs bounds the pipeline stages and background jobs that run at once.
	Jobs int64
	Time time.Duration
	// Output bounds the bytes of stdout and stderr together.
	Output int64
	// FileBytes bounds the files that are held in memory.
	FileBytes int64
	// Memory bounds variables, expansions and what commands hold.
	Memory int64
	// Pool, if set, bounds all the scripts that are given it, together.
	Pool *Pool
}

// Pool is what many scripts share. Zero is no limit.
type Pool struct {
	// Memory bounds their bytes, and Processes those of each shell.
	Memory, Processes int64
	// Options gives the names that errors use for the fields of [Limits], and
	// for "Pool.Memory" and "Pool.Processes".
	Options map[string]string

	memory atomic.Int64
	turns  turns
}

// Option returns the name by which the user knows a limit.
func (l Limits) Option(field string) string {
	if l.Pool == nil {
		return field
	}
	return cmp.Or(l.Pool.Options[field], field)
}

// WithDefaults fills in the limits that are not set.
func (l Limits) WithDefaults() Limits {
	return Limits{
		CallDepth: cmp.Or(l.CallDepth, 1000), Commands: cmp.Or(l.Commands, 10_000_000), LoopIterations: cmp.Or(l.LoopIterations, 10_000_000),
		Jobs: cmp.Or(l.Jobs, 256), Time: cmp.Or(l.Time, time.Minute),
		Output: cmp.Or(l.Output, 64<<20), FileBytes: cmp.Or(l.FileBytes, 256<<20), Memory: cmp.Or(l.Memory, 256<<20), Pool: l.Pool,
	}
}

// LimitError says which limit a script has passed.
type LimitError struct {
	// Option is the field of [Limits] that raises it.
	Option string
	// Limit is its value, with the unit, such as "1000 nested calls".
	Limit string
}

func (e *LimitError) Error() string {
	return fmt.Sprintf("the limit of %s is passed; raise it with the limit option %s", e.Limit, e.Option)
}

// Budget is what one script has used of its limits. Passing one stops the whole
// script. It is safe for concurrent use.
type Budget struct {
	Limits Limits

	stop      context.CancelCauseFunc
	ended     atomic.Bool
	memory    atomic.Int64
	collector collector
}

// NewBudget returns a budget, and a context that ends when a limit is passed.
// The caller must call [Budget.Stop].
func NewBudget(ctx context.Context, limits Limits) (*Budget, context.Context) {
	ctx, stop := context.WithCancelCause(ctx)
	return &Budget{Limits: limits.WithDefaults(), stop: stop}, ctx
}

// Stop ends the script for a reason, and returns it.
func (b *Budget) Stop(reason error) error {
	b.stop(reason)
	return reason
}

// Check stops the script if used is over limit, which the option sets.
func (b *Budget) Check(used, limit int64, option, unit string) error {
	if limit < 0 || used <= limit {
		return nil
	}
	return b.Stop(&LimitError{Option: b.Limits.Option(option), Limit: fmt.Sprintf("%d %s", limit, unit)})
}

// Loop is for a loop that is about to begin its nth round.
func (b *Budget) Loop(n int64) error {
	b.Pace()
	return b.Check(n, b.Limits.LoopIterations, "LoopIterations", "rounds of a loop")
}

// Depth is for a call that is nested n deep.
func (b *Budget) Depth(n int64) error {
	return b.Check(n, b.Limits.CallDepth, "CallDepth", "nested calls")
}

// Fits is for n bytes that will be held only for a moment.
func (b *Budget) Fits(n int64) error {
	if err := b.checkMemory(n); err != nil || n < smallMemory {
		return err
	}
	// A growing buffer asks again for all of its size at each step.
	b.makeRoom(n, max(n-b.collector.lastFit.Swap(n), stepGarbage))
	return nil
}

func (b *Budget) checkMemory(n int64) error {
	err := b.Check(max(n, b.memory.Load()+n), b.Limits.Memory, "Memory", "bytes of memory")
	if pool := b.Limits.Pool; err == nil && pool != nil && pool.Memory > 0 {
		err = b.Check(max(n, pool.memory.Load()+n), pool.Memory, "Pool.Memory", "bytes of memory in all")
	}
	return err
}

// Room returns how many more bytes fit at the moment.
func (b *Budget) Room() int64 {
	room := int64(math.MaxInt64)
	if b.Limits.Memory >= 0 {
		room = b.Limits.Memory - b.memory.Load()
	}
	if pool := b.Limits.Pool; pool != nil && pool.Memory > 0 {
		room = min(room, pool.Memory-pool.memory.Load())
	}
	return room
}

// Reserve counts n bytes against the memory limit, until [Budget.Release].
func (b *Budget) Reserve(n int64) error {
	if err := b.checkMemory(n); err != nil {
		return err
	}
	b.makeRoom(n, n)
	b.Release(-n)
	return nil
}

// Release gives back reserved bytes.
func (b *Budget) Release(n int64) {
	if b.memory.Add(-n); b.Limits.Pool != nil && !b.ended.Load() {
		b.Limits.Pool.memory.Add(-n)
	}
}

// End gives the pool back all that the script, which has ended, still has of it.
func (b *Budget) End() {
	if b.Limits.Pool != nil && !b.ended.Swap(true) {
		b.Limits.Pool.memory.Add(-b.memory.Load())
	}
}
