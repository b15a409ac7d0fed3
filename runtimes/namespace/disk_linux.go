package namespace

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/wire"
	"github.com/sandhost/sandhost/workspace/layer"
)

// Without root there are no quotas, so the disk limit is kept by watching.
// Walking a sandbox's files is dear, but a sandbox cannot have grown by more
// than its filesystem's free space has shrunk, and that is cheap to ask.
const (
	// fastestWriter is the bytes a second that the pace of the watch allows for.
	fastestWriter = 2 << 30
	shortestPause = 10 * time.Millisecond
	longestPause  = time.Second
	// remeasureEvery catches growth that others' deletions have hidden.
	remeasureEvery = time.Minute
	// slack is how much a sandbox that is over its limit may still grow before its processes are killed.
	slack = 64 << 10
	// It may grow by scratchRoom for scratchTime, as for the temporary copy that sed -i makes.
	scratchRoom, scratchTime = 16 << 20, 2 * time.Second
	// rewriteTime is how long its ceiling stays once it is under the limit, since a rewrite begins by emptying the file.
	rewriteTime = 10 * time.Second
	// hopeless, beyond twice the limit, is where a sandbox starts no more processes.
	hopeless     = 1 << 30
	inodeCost    = 4 << 10
	maxMeasuring = 4
)

// diskWatch watches the sandboxes of a host, whose stores are on one filesystem.
type diskWatch struct {
	mu        sync.Mutex
	limits    map[*diskLimit]struct{}
	watching  bool
	poke      chan struct{}
	measuring chan struct{}
	free      int64
	shrunk    int64 // the sum of all falls in free
}

// diskLimit is the account of one sandbox.
type diskLimit struct {
	sandbox *Sandbox
	limit   int64
	// events counts the times that it was found too large.
	events atomic.Int64
	// active says that something may have written since the last measurement.
	active atomic.Bool
	busy   sync.Mutex // held while it is measured

	// Under the watch's lock.
	used, shrunk int64 // at the last measurement
	measuredAt   time.Time
	ceiling      int64 // past which its processes are killed
	// settled says that the ceiling has been set since the start, and since the last kill.
	settled bool
	// aboveSince and underSince say when it passed the ceiling and came under the limit, or are zero.
	aboveSince, underSince time.Time
}

func (w *diskWatch) add(s *Sandbox) *diskLimit {
	d := &diskLimit{sandbox: s, limit: s.opts.Limits.Disk}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.limits == nil {
		w.limits, w.poke, w.measuring = map[*diskLimit]struct{}{}, make(chan struct{}, 1), make(chan struct{}, maxMeasuring)
	}
	if d.limit > 0 {
		if w.limits[d] = struct{}{}; !w.watching {
			w.watching = true
			go w.run()
		}
	}
	return d
}

func (w *diskWatch) remove(d *diskLimit) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.limits, d)
}

// sample needs w.mu.
func (w *diskWatch) sample(store string) {
	var info unix.Statfs_t
	if unix.Statfs(store, &info) == nil {
		free := int64(info.Bfree)*info.Bsize + int64(min(info.Ffree, 1<<40))*inodeCost
		w.shrunk, w.free = w.shrunk+max(w.free-free, 0), free
	}
}

func (w *diskWatch) run() {
	for {
		w.mu.Lock()
		limits, pause := slices.Collect(maps.Keys(w.limits)), longestPause
		if w.watching = len(limits) > 0; !w.watching {
			w.mu.Unlock()
			return
		}
		w.sample(limits[0].sandbox.opts.Store)
		for _, d := range limits {
			if !d.active.Load() {
				continue
			}
			pause = min(pause, time.Duration(float64(d.room())/fastestWriter*float64(time.Second)))
			if d.due() && d.busy.TryLock() {
				go func() {
					defer d.busy.Unlock()
					d.measure(false)
				}()
			}
		}
		w.mu.Unlock()
		select {
		case <-time.After(max(pause, shortestPause)):
		case <-w.poke:
		}
	}
}

// room is how much more the filesystem may shrink before the sandbox could be
// at its ceiling. It needs the watch's lock, as does due.
func (d *diskLimit) room() int64 {
	return d.ceiling - d.used - (d.sandbox.host.disks.shrunk - d.shrunk)
}

func (d *diskLimit) due() bool {
	age := time.Since(d.measuredAt)
	return d.room() < 0 || age > remeasureEvery || d.ceiling > d.limit && age > longestPause
}

// activate notes that something may write.
func (d *diskLimit) activate() {
	if d.limit > 0 && !d.active.Swap(true) {
		select {
		case d.sandbox.host.disks.poke <- struct{}{}:
		default:
		}
	}
}

// checkAtExit measures the sandbox if it may have crossed its limit, either way. What a process has left is no scratch.
func (d *diskLimit) checkAtExit() { d.checkFor(0, true) }

// checkFor measures a sandbox that is about to grow, if that may cross its limit, and returns what it uses.
func (d *diskLimit) checkFor(more int64, atExit bool) (used int64) {
	if d.limit == 0 {
		return 0
	}
	w := &d.sandbox.host.disks
	w.mu.Lock()
	w.sample(d.sandbox.opts.Store)
	due := !d.settled || d.room() < more || d.ceiling > d.limit
	w.mu.Unlock()
	if due {
		d.busy.Lock()
		defer d.busy.Unlock()
		d.measure(atExit)
	}
	return d.lastUsed()
}

func (d *diskLimit) lastUsed() int64 {
	w := &d.sandbox.host.disks
	w.mu.Lock()
	defer w.mu.Unlock()
	return d.used
}

func (d *diskLimit) isOver() bool { return d.limit > 0 && d.lastUsed() > d.limit }

// measure needs d.busy.
func (d *diskLimit) measure(atExit bool) {
	s, w := d.sandbox, &d.sandbox.host.disks
	w.measuring <- struct{}{}
	defer func() { <-w.measuring }()
	d.active.Store(false)
	w.mu.Lock()
	w.sample(s.opts.Store)
	shrunk := w.shrunk
	w.mu.Unlock()
	used, processes := s.deletedBytes()
	stored, err := s.storedBytes()
	if processes > 0 || err != nil {
		d.active.Store(true)
	}
	if errors.Is(err, unix.ELOOP) {
		stored = d.limit + 1 // what nests too deep to be counted is too much
	} else if err != nil {
		return
	}
	used += stored

	w.mu.Lock()
	d.used, d.shrunk, d.measuredAt = used, shrunk, time.Now()
	burst := d.judgeLocked(atExit, processes == 0)
	w.mu.Unlock()
	if burst {
		d.events.Add(1)
		_, _, _ = s.init.call(pid1.Request{SignalAll: unix.SIGKILL}) // an init that cannot be told has gone, and all else with it
	}
}

// judgeLocked moves the ceiling after a measurement, and reports whether the sandbox
// has grown too far. No file is ever cut short for it. The watch's lock must be held.
func (d *diskLimit) judgeLocked(atExit, idle bool) (burst bool) {
	lasted := func(since *time.Time, holds bool) time.Duration {
		if !holds {
			*since = time.Time{}
			return -1
		} else if since.IsZero() {
			*since = d.measuredAt
		}
		return d.measuredAt.Sub(*since)
	}
	under, above := lasted(&d.underSince, d.used <= d.limit), lasted(&d.aboveSince, d.used > d.ceiling)
	switch {
	case under >= 0 && (idle || !d.settled || under > rewriteTime):
		d.ceiling = d.limit
	case !d.settled:
		d.ceiling = d.used + slack
	case above >= 0 && (d.ceiling == d.limit || atExit || above > scratchTime || d.used > d.ceiling+scratchRoom):
		d.ceiling, burst = d.used+slack, true
	}
	d.settled = !burst
	return burst
}

func (s *Sandbox) storedBytes() (int64, error) {
	folders := []string{filepath.Join(s.opts.Store, runtimes.FilesDir)}
	if s.opts.CountShared {
		folders = append(folders, s.opts.Shared)
	}
	job := &layer.Job{Kind: layer.Measure}
	for _, folder := range folders {
		fd, err := unix.Open(folder, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return 0, err
		}
		defer wire.Close(fd)
		job.Source.Layers = append(job.Source.Layers, layer.FD(fd))
	}
	result, err := job.Run()
	if errors.Is(err, fs.ErrPermission) {
		result, err = s.host.Run(context.Background(), job)
	}
	return result.Bytes, err
}

func (d *diskLimit) notice() string {
	return fmt.Sprintf("the sandbox's files have reached its disk limit of %s (limits.disk); delete some to write again", humanize.IBytes(uint64(d.limit)))
}

type quotaError string

func (e quotaError) Error() string { return string(e) }
func (quotaError) Unwrap() error   { return unix.EDQUOT }

func (d *diskLimit) admitProcess() error {
	if d.limit == 0 {
		return nil
	}
	w := &d.sandbox.host.disks
	w.mu.Lock()
	settled := d.settled
	w.mu.Unlock()
	// What was there before the first process, or was left by those killed, is no fault of this one.
	if !settled {
		d.checkFor(1, false)
	}
	if d.activate(); d.lastUsed() > 2*d.limit+hopeless && d.checkFor(0, false) > 2*d.limit+hopeless {
		return quotaError("the sandbox is far over its disk limit (limits.disk), and starts nothing more; export or delete it")
	}
	return nil
}

// admitWrite is for the server's own writes, which can be refused in time.
func (d *diskLimit) admitWrite(bytes int64) error {
	if d.limit > 0 && d.checkFor(bytes, false)+bytes > d.limit {
		return quotaError(d.notice())
	}
	return nil
}
