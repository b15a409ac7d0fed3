package command

import (
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"sync"
	"sync/atomic"
	"unsafe"
)

const (
	// smallMemory is too little to be worth a collection, or counting a copy.
	smallMemory = 256 << 10
	// stepGarbage is a guess at what a command or a round leaves. It only sets how often the heap is looked at.
	stepGarbage = 4 << 10
	// leastCollected stands in for a smaller limit, which would collect all the time.
	leastCollected = 4 << 20
)

// collector keeps a large script's garbage near the size of its limit. Go lets
// the heap double between collections, and keeps the pages of a buffer that has
// been outgrown, so the process would otherwise grow by several times the limit.
type collector struct {
	// large says that the script uses over a sixteenth of its limit. No other pays for a look.
	large atomic.Bool
	// asked is the bytes that were asked for since the last look, and lastFit those of the last [Budget.Fits].
	asked, lastFit atomic.Int64

	mu sync.Mutex
	// A collection is due when the process would pass ceiling, and has passed
	// floor. They are 0 before the first look.
	ceiling, floor int64
}

// memoryLimit returns the lower of the script's limit and its pool's, or 0 for none.
func (b *Budget) memoryLimit() int64 {
	limit := max(b.Limits.Memory, 0)
	if pool := b.Limits.Pool; pool != nil && pool.Memory > 0 && (limit == 0 || pool.Memory < limit) {
		return pool.Memory
	}
	return limit
}

// makeRoom collects garbage, if n more bytes would take the process past the ceiling.
// Of those, fresh were not part of the last request.
func (b *Budget) makeRoom(n, fresh int64) {
	c, used, limit := &b.collector, b.memory.Load(), b.memoryLimit()
	large := limit > 0 && used+n > max(limit/16, smallMemory)
	if large != c.large.Load() {
		c.large.Store(large)
	}
	if limit = max(limit, leastCollected); !large || c.asked.Add(fresh) < limit/64 {
		return
	}
	c.asked.Store(0)
	c.mu.Lock()
	defer c.mu.Unlock()
	size := processSize()
	if c.ceiling == 0 {
		c.ceiling = size + max(limit-used, size/8)
	}
	if size+n > c.ceiling && size > c.floor {
		debug.FreeOSMemory()
		// A collection takes time for all of the process, so a large one has them less often.
		size = processSize()
		c.floor = size + max(limit/4, size/8)
	}
}

// processSize returns the memory that Go has from the system.
func processSize() int64 {
	samples := []metrics.Sample{{Name: "/memory/classes/total:bytes"}, {Name: "/memory/classes/heap/released:bytes"}}
	metrics.Read(samples)
	return int64(samples[0].Value.Uint64() - samples[1].Value.Uint64())
}

// Grow is [slices.Grow] for a slice whose contents the caller counts. While a
// large one is copied it is there twice, and half of the old one must then fit too.
func Grow[T any](b *Budget, s []T, n int) ([]T, error) {
	if len(s)+n <= cap(s) {
		return s, nil
	}
	size := int64(unsafe.Sizeof(*new(T)))
	if size*int64(len(s)+n) < smallMemory {
		return slices.Grow(s, n), nil
	}
	if err := b.Fits(size * int64(len(s)) / 2); err != nil {
		return s, err
	}
	room := max(len(s)+n, len(s)+len(s)/4)
	b.makeRoom(size*int64(room), size*int64(room))
	return append(make([]T, 0, room), s...), nil
}
