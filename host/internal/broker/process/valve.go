package process

import (
	"sync"
	"time"
)

// A valve lets [Process.Hold] and [Socket.Hold] stop a goroutine that reads or writes, at a point
// where its counts are exact. That goroutine is inside from before it sets its deadline until it has counted.
type valve struct {
	entrance, inside sync.Mutex
}

func (v *valve) enter() {
	v.entrance.Lock()
	defer v.entrance.Unlock()
	v.inside.Lock()
}

// tryEnter fails if the valve is shut, or someone is inside.
func (v *valve) tryEnter() bool { return v.inside.TryLock() }

func (v *valve) leave() { v.inside.Unlock() }

// shut returns once nobody is inside, and keeps all out until open. It ends a blocked call through setDeadline.
func (v *valve) shut(setDeadline func(time.Time) error) {
	v.entrance.Lock()
	for pause := 20 * time.Microsecond; !v.inside.TryLock(); pause = min(2*pause, stopPoll) {
		_ = setDeadline(time.Now()) // the blocked call fails too
		time.Sleep(pause)
	}
}

func (v *valve) open() {
	v.inside.Unlock()
	v.entrance.Unlock()
}
