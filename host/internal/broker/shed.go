package broker

import (
	"slices"
	"time"
)

// A guest's memory never shrinks, and a large event leaves it several times
// that size. So such an instance is closed once it is idle, and another is
// started when one is needed.
const (
	largeEvent = 2 << 20
	// shedAfter lets a run of large requests use the same instance.
	shedAfter = time.Second
)

// noteLargeEventLocked sets the time to shed the instance. in.mu must be held.
func (in *instance) noteLargeEventLocked() {
	if in.shedding == nil {
		in.shedding = time.AfterFunc(shedAfter, in.shed)
	} else {
		in.shedding.Reset(shedAfter)
	}
}

func (in *instance) shed() {
	in.lock()
	defer in.unlock()
	if in.guest == nil {
		return
	} else if len(in.tasks) > 0 {
		in.shedding.Reset(shedAfter / 4)
		return
	}
	g := in.generation
	g.mu.Lock()
	g.instances = slices.DeleteFunc(g.instances, func(other *instance) bool { return other == in })
	g.mu.Unlock()
	in.discardLocked(nil)
}
