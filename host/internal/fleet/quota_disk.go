package fleet

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/workspace/layer"
)

// A team's max_disk bounds what its files take, not the sum of its sandboxes' limits. Whatever would add a sandbox,
// a snapshot or a layer is checked first. What running sandboxes write is found by measuring, in [Fleet.watchDisks].

const (
	// watchInterval is the least time between two rounds of [Fleet.watchDisks].
	watchInterval = 2 * time.Second
	// The watcher measures a team for at most 1/watchShare of the time, and requests for 1/requestShare.
	watchShare, requestShare = 50, 10
	// diskSlack is how much a sandbox of a full team may still grow, so that it can run the commands that delete.
	diskSlack = 1 << 20
)

// diskUse is what a sandbox's own files take. Its fields are under Fleet.mu.
type diskUse struct {
	// measuring is held while they are measured, and comes before Fleet.mu.
	measuring sync.Mutex
	bytes     int64
	// settled says that nothing has run in the sandbox since the measurement.
	settled bool
	at      time.Time
	took    time.Duration
	// allowed is bytes as it was when the sandbox started, or when its team last had room.
	allowed int64
}

// measure returns what a sandbox's files take. For a running one the answer may be maxAge old, or older if measuring is slow.
func (f *Fleet) measure(m *member, maxAge time.Duration) int64 {
	d := &m.disk
	d.measuring.Lock()
	defer d.measuring.Unlock()
	f.mu.Lock()
	bytes, folder := d.bytes, f.paths.files(&m.record)
	known := d.settled || m.counted && time.Since(d.at) < max(maxAge, requestShare*d.took)
	d.settled = !m.counted
	f.mu.Unlock()
	if known {
		return bytes
	}
	began := time.Now()
	bytes, err := f.measureFolder(folder)
	f.mu.Lock()
	defer f.mu.Unlock()
	d.at, d.took = time.Now(), time.Since(began)
	switch quota := f.settings.Load().Teams[m.Team].MaxDisk; {
	case err == nil:
		d.bytes = bytes
	case errors.Is(err, syscall.ELOOP) && quota != nil: // what nests too deep to be counted is too much
		d.bytes = max(d.bytes, int64(*quota)+2*diskSlack)
	default:
		d.settled = false // the last figure stands until the next try
	}
	return d.bytes
}

func (f *Fleet) measureFolder(name string) (int64, error) {
	fd, err := layer.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer syscall.Close(int(fd))
	job := &layer.Job{Kind: layer.Measure, Source: layer.View{Layers: []layer.FD{fd}}}
	result, err := job.Run()
	if errors.Is(err, fs.ErrPermission) { // a plain server needs a helper for the files of a sandbox's other users
		result, err = f.layers().Run(f.closing, job)
	}
	return result.Bytes, err
}

func (f *Fleet) membersOf(t *team) []*member {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Collect(maps.Keys(t.members))
}

// fileBytes returns what a team's sandboxes and snapshots take, with their saved memory. See [Fleet.measure] for maxAge.
func (f *Fleet) fileBytes(t *team, maxAge time.Duration) (bytes int64) {
	var bases []string
	for _, m := range f.membersOf(t) {
		bytes += f.measure(m, maxAge)
		f.mu.Lock()
		bases = append(bases, m.Base)
		if m.saved != nil && m.listed {
			bytes += m.saved.Bytes
		}
		f.mu.Unlock()
	}
	return bytes + f.snapshots.BytesOf(t.name, bases)
}

// diskBytes returns all that counts towards a team's max_disk.
func (f *Fleet) diskBytes(t *team) int64 { return f.fileBytes(t, 0) + t.images.Bytes() }

// diskRoom returns how much more a team may store, and the error for what needs more. Without a quota that error is nil.
func (f *Fleet) diskRoom(name string) (room int64, exceeded error) {
	quota := f.settings.Load().Teams[name].MaxDisk
	if quota == nil {
		return 0, nil
	}
	return int64(*quota) - f.diskBytes(f.team(name)), abi.Errorf(abi.CodeLimit,
		"the team's sandboxes, snapshots and images would take more than %v; delete some, or raise teams.%s.max_disk", *quota, name)
}

// checkDisk refuses to begin anything that stores more for a team that is full.
func (f *Fleet) checkDisk(name string) error {
	if room, exceeded := f.diskRoom(name); room <= 0 {
		return exceeded
	}
	return nil
}

// awaitImportTurn lets a team with a max_disk import one archive at a time, as each may fill all the room that is left.
func (f *Fleet) awaitImportTurn(ctx context.Context, name string) (end func(), _ error) {
	if f.settings.Load().Teams[name].MaxDisk == nil {
		return func() {}, nil
	}
	t := f.team(name)
	select {
	case t.importing <- struct{}{}:
		return func() { <-t.importing }, nil
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-f.closing.Done():
		return nil, errClosed
	}
}

// undoIfOverQuota calls undo for what a team has just stored, if that has taken it past its
// quota. Checks take turns, so that what one has undone does not count against the next.
func (f *Fleet) undoIfOverQuota(name string, undo func()) error {
	t := f.team(name)
	t.admitting.Lock()
	defer t.admitting.Unlock()
	room, exceeded := f.diskRoom(name)
	if room >= 0 {
		return nil
	}
	undo()
	return exceeded
}

// leaveDiskCount takes a sandbox that is about to be removed out of its team's use of the disk.
func (f *Fleet) leaveDiskCount(m *member) {
	f.mu.Lock()
	defer f.mu.Unlock()
	delete(f.teamLocked(m.Team).members, m)
}

// diskAllowance returns the most that a sandbox may take in the run that is about to start: the whole
// quota or, if its team is over that, what the sandbox has less the excess. m.mu must be held.
func (f *Fleet) diskAllowance(m *member, quota config.Size) config.Size {
	own := f.measure(m, 0)
	room, _ := f.diskRoom(m.Team)
	f.mu.Lock()
	m.disk.allowed = max(own, 1)
	f.mu.Unlock()
	if room < 0 || m.bare { // a step of a build is in no list, so nothing watches it
		quota = config.Size(own + room)
	}
	return max(quota, diskSlack)
}

// watchDisks stops the sandboxes that grow while their team is over its quota, until the fleet closes.
func (f *Fleet) watchDisks() {
	for f.pauseWatch(watchInterval) {
		for name, quotas := range f.settings.Load().Teams {
			// Each team has its own rounds, so one whose files are slow to measure delays no other's.
			if t := f.team(name); quotas.MaxDisk != nil && t.watchingDisk.CompareAndSwap(false, true) {
				f.watchers.Go(func() {
					defer t.watchingDisk.Store(false)
					began := time.Now()
					f.stopGrowing(t, *quotas.MaxDisk)
					f.pauseWatch(watchShare * time.Since(began))
				})
			}
		}
	}
}

// pauseWatch waits, and reports whether the fleet is still open.
func (f *Fleet) pauseWatch(pause time.Duration) bool {
	select {
	case <-f.closing.Done():
		return false
	case <-time.After(pause):
		return true
	}
}

// startDiskWatchLocked starts [Fleet.watchDisks] once a team has a max_disk. f.mu must be held.
func (f *Fleet) startDiskWatchLocked() {
	for _, quotas := range f.settings.Load().Teams {
		if quotas.MaxDisk != nil && !f.watchesDisks && !f.closed {
			f.watchesDisks = true
			f.watchers.Go(f.watchDisks)
		}
	}
}

// stopGrowing is one team's part in a round of [Fleet.watchDisks].
func (f *Fleet) stopGrowing(t *team, quota config.Size) {
	over := f.diskBytes(t) > int64(quota)
	cause := stopCause{key: "max_disk", skipHooks: true, sentence: fmt.Sprintf(
		"the sandbox was stopped for growing while its team is over teams.%s.max_disk of %v; its next request wakes it, to delete files", t.name, quota)}
	f.mu.Lock()
	defer f.mu.Unlock()
	for m := range t.members {
		r, d := m.run, &m.disk
		if !over || d.allowed == 0 { // it was never measured if it started before there was a quota
			d.allowed = max(d.bytes, 1)
		}
		if r == nil || f.closed || d.bytes <= d.allowed+diskSlack {
			continue
		}
		f.watchers.Go(func() {
			m.mu.Lock()
			defer m.mu.Unlock()
			if m.run == r {
				f.stopLocked(m, cause)
			}
		})
	}
}
