package namespace

import (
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
	// overFileSize is how large a file may grow in a sandbox that is over its limit.
	overFileSize = 64 << 10
	// slack is how much such a sandbox may still grow before its processes are killed.
	slack = 1 << 20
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
					d.measure()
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
	return d.room() < 0 || age > remeasureEvery || d.used > d.limit && age > longestPause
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

// check measures the sandbox if it may have crossed its limit, either way.
func (d *diskLimit) check() { d.checkFor(0) }

// checkFor is check for a sandbox that is about to grow, and returns what it uses.
func (d *diskLimit) checkFor(more int64) (used int64) {
	if d.limit == 0 {
		return 0
	}
	w := &d.sandbox.host.disks
	w.mu.Lock()
	w.sample(d.sandbox.opts.Store)
	due := d.room() < more || d.used > d.limit
	w.mu.Unlock()
	if due {
		d.busy.Lock()
		defer d.busy.Unlock()
		d.measure()
	}
	return d.lastUsed()
}

func (d *diskLimit) lastUsed() int64 {
	w := &d.sandbox.host.disks
	w.mu.Lock()
	defer w.mu.Unlock()
	return d.used
}

// measure needs d.busy.
func (d *diskLimit) measure() {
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
	first, wasOver, over := d.measuredAt.IsZero(), d.used > d.limit, used > d.limit
	burst := over && !first && used > d.ceiling
	if !over {
		d.ceiling = d.limit
	} else if first || burst {
		d.ceiling = used + slack
	}
	d.used, d.shrunk, d.measuredAt = used, shrunk, time.Now()
	w.mu.Unlock()

	// An init that cannot be told has gone, and all else with it.
	if burst {
		d.events.Add(1)
		_, _, _ = s.init.call(pid1.Request{KillAll: true})
	}
	if size := uint64(math.MaxUint64); over != wasOver {
		if over {
			size = overFileSize
		}
		_, _, _ = s.init.call(pid1.Request{FileSize: &size})
	}
}

func (s *Sandbox) storedBytes() (int64, error) {
	folders := []string{filepath.Join(s.opts.Store, FilesDir)}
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
	first := d.measuredAt.IsZero()
	w.mu.Unlock()
	// Only what was there before the first process is no fault of any.
	if first {
		d.checkFor(1)
	}
	if d.activate(); d.lastUsed() > 2*d.limit+hopeless && d.checkFor(0) > 2*d.limit+hopeless {
		return quotaError("the sandbox is far over its disk limit (limits.disk), and starts nothing more; export or delete it")
	}
	return nil
}

// admitWrite is for the server's own writes, which can be refused in time.
func (d *diskLimit) admitWrite(bytes int) error {
	if d.limit > 0 && d.checkFor(int64(bytes))+int64(bytes) > d.limit {
		return quotaError(d.notice())
	}
	return nil
}
