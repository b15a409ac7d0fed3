// Package guard keeps the programs of awk and jq within a script's limits.
//
// Their memory is counted much as a collector would. Each allocation is reserved
// as if it were kept. Now and then the interpreter takes a [Census] of what its
// program can still reach, and the rest is given back.
package guard

import (
	"context"
	"sync/atomic"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

const (
	// step is how much is reserved ahead, so that most allocations touch nothing shared.
	step = 16 << 10
	// littleGarbage is not worth a census while there is room.
	littleGarbage = 8 << 20
)

// Abort is the panic that carries an error out of an interpreter's closures,
// which would be much slower if each returned one.
type Abort struct{ Err error }

// Guard watches one run of a command. It is not safe for concurrent use.
type Guard struct {
	call    *command.Call
	stopped atomic.Bool
	count   func(*Census)
	// Of the reserved bytes, the last census has found held, and credit are not allocated yet.
	reserved, held, credit int
	// roomy has the long texts that may be extended in place, by their first byte.
	roomy map[*byte][]byte
}

// Watch starts the guard, until the function that it returns is called.
// count must add all that the program holds to a census.
func (g *Guard) Watch(c *command.Call, count func(*Census)) (end func() bool) {
	g.call, g.count = c, count
	return context.AfterFunc(c.Context, func() { g.stopped.Store(true) })
}

// Must aborts with an error.
func (g *Guard) Must(err error) {
	if err != nil {
		panic(Abort{err})
	}
}

// Check aborts if the command has been stopped.
func (g *Guard) Check() {
	if g.stopped.Load() {
		g.abort()
	}
}

func (g *Guard) abort() { g.Must(g.call.Err()) }

// Round is for a loop that begins its nth round.
func (g *Guard) Round(n int64) {
	if g.Check(); n > g.call.Budget.Limits.LoopIterations {
		g.Must(g.call.Budget.Loop(n))
	}
}

// Allocate is for about n bytes that are about to be used. It aborts if they do not fit.
func (g *Guard) Allocate(n int) {
	if g.credit -= n; g.credit < 0 {
		g.reserve(n)
	}
}

// Reserved returns the bytes that count against the limit.
func (g *Guard) Reserved() int { return g.reserved }

func (g *Guard) reserve(n int) {
	g.Check()
	used, ahead := g.reserved-g.credit, step
	// What may be garbage never takes more than half of the room that other commands could use.
	if unsure := used - g.held; unsure > max(g.held/2, littleGarbage) || int64(unsure+step) > g.call.Budget.Room() {
		// Reserving further ahead spares a program near the limit a census at each step.
		g.held = g.census() + n
		used, ahead = g.held, max(step, g.held/16)
	}
	if more := used + ahead - g.reserved; more > 0 {
		g.Must(g.call.Reserve(int64(more)))
	} else {
		g.call.Release(int64(-more))
	}
	g.reserved, g.credit = used+ahead, ahead
}
