package command

import (
	"runtime"
	"sync"
	"sync/atomic"
	"time"
)

// turnTime is how long a pool's busy jobs run before they queue again.
const turnTime = 5 * time.Millisecond

// turns keeps a pool's busy jobs in a queue of their own. Go shares the
// processors among goroutines, so a thousand loops in one pool would leave the
// rest of the program a thousandth. From this queue one at a time joins Go's,
// and the next only once that one has got a processor, so none is left idle.
type turns struct {
	running atomic.Bool // the turn has time left
	once    sync.Once
	gate    chan struct{}
	timer   *time.Timer // under gate
}

// Pace lets other pools have the processors, and keeps garbage within bounds.
// [Budget.Loop] and [Call.Err] call it.
func (b *Budget) Pace() {
	if b == nil {
		return
	}
	if b.collector.large.Load() {
		b.makeRoom(stepGarbage, stepGarbage)
	}
	if b.Limits.Pool != nil && !b.Limits.Pool.turns.running.Load() {
		b.Limits.Pool.turns.next()
	}
}

func (t *turns) next() {
	t.once.Do(func() {
		t.gate, t.timer = make(chan struct{}, 1), time.AfterFunc(turnTime, func() { t.running.Store(false) })
	})
	t.gate <- struct{}{}
	runtime.Gosched()
	t.running.Store(true)
	t.timer.Reset(turnTime)
	<-t.gate
}
