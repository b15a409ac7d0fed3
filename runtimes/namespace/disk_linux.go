package namespace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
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
	// fastestWriter is the write rate, in bytes a second, that the polling interval assumes.
	fastestWriter = 2 << 30
	// remeasureEvery catches growth that others' deletions have hidden.
	remeasureEvery = time.Minute
	// slack is how much a sandbox that is over its limit may still grow before its processes are killed.
	slack = 64 << 10
	// Such a sandbox may also grow by scratchRoom for scratchTime, for a temporary copy such as sed -i makes.
	scratchRoom, scratchTime = 16 << 20, 2 * time.Second
	// rewriteTime is how long the ceiling stays raised after the sandbox drops under
	// its limit, since a rewrite first empties the file and then fills it again.
	rewriteTime = 10 * time.Second
	// A short command can finish before it is measured. Once such commands have added
	// overdraft to a full sandbox, RLIMIT_FSIZE fails its writes past cappedFileSize.
	overdraft, cappedFileSize = 64 << 20, 64 << 10
	// A sandbox that is hopeless bytes past twice its limit starts no more processes.
	hopeless  = 1 << 30
	inodeCost = 4 << 10
)

// diskWatch watches the sandboxes of a host, whose stores are on one filesystem.
type diskWatch struct {
	poller
	limits map[*diskLimit]struct{}
	free   int64
	shrunk int64 // the sum of all falls in free
}

// diskLimit tracks one sandbox's disk use.
type diskLimit struct {
	sandbox *Sandbox
	limit   int64
	// events counts the times that it was found too large.
	events atomic.Int64
	// active says that something may have written since the last measurement.
	active atomic.Bool
	busy   sync.Mutex // held while it is measured
	capped bool       // its files are held to cappedFileSize; under busy

	// Under the watch's lock.
	used, shrunk int64 // at the last measurement
	measuredAt   time.Time
	ceiling      int64 // past which its processes are killed
	// fullAt is what it used after the first kill for passing its limit, or zero while the ceiling is the limit.
	fullAt int64
	// idle says that the last measurement found no process.
	idle bool
	// settled says that the ceiling is valid. It is false at the start and after a kill, until the next measurement.
	settled bool
	// aboveSince and underSince say when it passed the ceiling and came under the limit, or are zero.
	aboveSince, underSince time.Time
}

func (w *diskWatch) add(s *Sandbox) *diskLimit {
	d := &diskLimit{sandbox: s, limit: s.opts.Limits.Disk}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.limits == nil {
		w.limits = map[*diskLimit]struct{}{}
	}
	if d.limit > 0 {
		w.limits[d] = struct{}{}
		w.startLocked(w.pollLocked)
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

// pollLocked starts the measurements that are due. w.mu must be held.
func (w *diskWatch) pollLocked() (pause time.Duration, again bool) {
	limits := slices.Collect(maps.Keys(w.limits))
	if len(limits) == 0 {
		return 0, false
	}
	w.sample(limits[0].sandbox.opts.Store)
	pause = longestPause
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
	return pause, true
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
		d.sandbox.host.disks.wake()
	}
}

// checkAtExit measures the sandbox if it may have crossed its limit, in either direction.
// Files that remain at exit get no allowance for temporary copies.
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

// growthWhileFull returns how much the sandbox has grown since it used before, if it was over its
// limit then. It returns zero if processes are still running, as the growth may be theirs.
func (d *diskLimit) growthWhileFull(before int64) int64 {
	w := &d.sandbox.host.disks
	w.mu.Lock()
	defer w.mu.Unlock()
	if before <= d.limit || !d.idle {
		return 0
	}
	return d.used - before
}

// measure needs d.busy.
func (d *diskLimit) measure(atExit bool) {
	s, w := d.sandbox, &d.sandbox.host.disks
	w.measuring <- struct{}{}
	endMeasuring := sync.OnceFunc(func() { <-w.measuring })
	defer endMeasuring()
	d.active.Store(false)
	w.mu.Lock()
	w.sample(s.opts.Store)
	shrunk := w.shrunk
	w.mu.Unlock()
	used, processes, procErr := s.deletedBytes()
	stored, err := s.storedBytes()
	if processes > 0 || procErr != nil || err != nil {
		d.active.Store(true)
	}
	if errors.Is(err, unix.ELOOP) {
		stored = d.limit + 1 // what nests too deep to be counted is too much
	} else if err != nil {
		return
	}
	used += stored
	if s.cell != nil { // its kernel's own processes have kept it on the watch, whatever it says here
		endMeasuring()
		processes = s.cell.guest.Processes()
	}

	w.mu.Lock()
	before := d.used
	d.used, d.shrunk, d.measuredAt, d.idle = used, shrunk, time.Now(), processes == 0 && procErr == nil
	burst := d.judgeLocked(atExit)
	overdrawn := d.fullAt > 0 && used > d.fullAt+overdraft
	w.mu.Unlock()
	if burst && s.cell != nil && used > 2*d.limit+hopeless && before > 2*d.limit+hopeless {
		s.cell.guest.End("it keeps writing far past its disk limit (limits.disk)")
	}
	if burst {
		d.events.Add(1)
		s.killAll()
	}
	if overdrawn != d.capped {
		d.capped = overdrawn
		size := uint64(math.MaxUint64)
		if overdrawn {
			size = cappedFileSize
		}
		if s.cell != nil {
			s.cell.guest.LimitFiles(min(size, uint64(d.limit)))
		} else {
			_, _, _ = s.init.call(pid1.Request{FileSize: size}) // this fails only if the init has ended
		}
	}
}

// judgeLocked moves the ceiling after a measurement, and reports whether the sandbox
// has grown so far that its processes must be killed. The watch's lock must be held.
func (d *diskLimit) judgeLocked(atExit bool) (burst bool) {
	// lasted returns how long a condition has held, or -1 if it does not hold now.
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
	case under >= 0 && (d.idle || !d.settled || under > rewriteTime):
		d.ceiling, d.fullAt = d.limit, 0
	case !d.settled:
		d.ceiling, d.fullAt = d.used+slack, cmp.Or(d.fullAt, d.used)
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
	// Measure first, so that this process is not killed for files from before the start or from killed processes.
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
