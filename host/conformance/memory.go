package conformance

import (
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"
)

const (
	// ballast is the size of each task's text, which makes a leak show in few tasks.
	ballast      = 64 << 10
	warmUpTasks  = 32
	leastMemory  = 4 << 20
	garbageSpace = 12 << 20 // for a collector to fall behind in
	// memoryPatience bounds the check for a guest that is slow to take its input.
	memoryPatience = 2 * time.Minute
)

var errTooSlow = errors.New("it takes large inputs too slowly for this check; move them eight bytes at a time, or through the wire file")

// checkMemory finds how much memory a few tasks need, allows a little more, and
// then sends as much input as would fill it all if the guest kept any.
func (k *kit) checkMemory() error {
	deadline := time.Now().Add(memoryPatience)
	ceiling := uint64(k.opts.Limits.Memory)
	limit := min(leastMemory, ceiling)
	for {
		_, err := k.churn(limit, warmUpTasks, deadline)
		if err == nil {
			break
		}
		if limit == ceiling || errors.Is(err, errTooSlow) {
			return err
		}
		limit = min(limit+limit/2, ceiling)
	}
	enough := limit
	limit = min(limit+garbageSpace, ceiling)
	ended, err := k.churn(limit, int(limit/ballast), deadline)
	if err != nil && !errors.Is(err, errTooSlow) {
		return fmt.Errorf("%s was enough for %d tasks, but after %d, one at a time, %w; free all that a task holds when it ends",
			humanize.IBytes(enough), warmUpTasks, ended, err)
	}
	return err
}

// churn runs tasks one after another within a memory limit, and counts those that ended.
func (k *kit) churn(memory uint64, tasks int, deadline time.Time) (ended int, err error) {
	err = k.withRun(script{failing: true, pending: true, memory: memory}, func(r *run) error {
		for ; ended < tasks; ended++ {
			if time.Now().After(deadline) {
				return errTooSlow
			}
			if _, err := r.complete(k.jobs[ended%len(k.jobs)], ballast); err != nil {
				return err
			}
		}
		return nil
	})
	return ended, err
}
