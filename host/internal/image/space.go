package image

import (
	"context"
	"errors"
	"net/http"

	"github.com/sandhost/sandhost/abi"
)

// space keeps the store within images.max_total_size. How much a stream unpacks to is known only
// at its end, so a job is first granted the most that it may write. Its fields are under [Store.mu].
type space struct {
	// used is what is on disk, and granted what running jobs may add.
	used, granted int64
	// changed is closed and replaced when either changes.
	changed chan struct{}
}

// grant is the room that one job has.
type grant struct {
	bytes int64
	// exceeded is the error for a job that needs more.
	exceeded error
}

func (s *Store) errTooLarge() error {
	return failure(http.StatusRequestEntityTooLarge, abi.CodeLimit, "the image unpacks to more than %v, which is images.max_size", s.settings().MaxSize)
}

func (s *Store) errFull() error {
	return failure(http.StatusInsufficientStorage, abi.CodeLimit,
		`the images would take more than %v, which is images.max_total_size; remove some, run "sandhost image prune", or raise it`, s.settings().MaxTotalSize)
}

// capacity returns the most that the store may hold now, and the error for a job that needs more. s.mu must not be held.
func (s *Store) capacity() (bytes int64, exceeded func() error) {
	cfg := s.config.Load()
	if quota := cfg.Teams[s.opts.Team].MaxDisk; quota != nil {
		if left := int64(*quota) - s.opts.OtherBytes(); left < int64(cfg.Images.MaxTotalSize) {
			return left, func() error {
				return failure(http.StatusTooManyRequests, abi.CodeLimit,
					`the team's sandboxes, snapshots and images would take more than %v; delete some, run "sandhost image prune", or raise teams.%s.max_disk`, *quota, s.opts.Team)
			}
		}
	}
	return int64(cfg.Images.MaxTotalSize), s.errFull
}

// checkTeamRoom refuses a finished layer for which the team has no room left, as its sandboxes or snapshots have grown meanwhile.
func (s *Store) checkTeamRoom(bytes int64) error {
	if capacity, exceeded := s.capacity(); s.opts.Team != "" && s.Bytes()+bytes > capacity {
		return exceeded()
	}
	return nil
}

// Bytes returns the space that the store takes.
func (s *Store) Bytes() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.space.used
}

// errOverEstimate ends a job that needs more room than it has asked for. It may try again with no estimate.
var errOverEstimate = errors.New("the layer is larger than estimated")

// reserve grants room for the rest of an image that has so many bytes already, or for an estimate that is less and
// not zero. Where the store has less, it waits for the other jobs, and then grants what is left. The caller must settle the grant.
func (s *Store) reserve(ctx context.Context, has, estimate int64) (grant, error) {
	want := grant{int64(s.settings().MaxSize) - has, s.errTooLarge()}
	if want.bytes <= 0 {
		return grant{}, want.exceeded
	} else if estimate > 0 && estimate < want.bytes {
		want = grant{estimate, errOverEstimate}
	}
	err := s.awaitRoom(ctx, want.bytes, func(free int64, full func() error) error {
		if free <= 0 {
			return full()
		} else if free < want.bytes {
			want = grant{free, full()}
		}
		s.space.granted += want.bytes
		return nil
	})
	return want, err
}

// Take counts bytes that the caller is about to write to a temporary file. It gives them back with [Store.Freed].
func (s *Store) Take(ctx context.Context, bytes int64) error {
	return s.awaitRoom(ctx, bytes, func(free int64, full func() error) error {
		if free < bytes {
			return full()
		}
		s.space.used += bytes
		return nil
	})
}

// awaitRoom calls claim, with s.mu held, once so many bytes are free or no job has a grant to give back.
func (s *Store) awaitRoom(ctx context.Context, bytes int64, claim func(free int64, full func() error) error) error {
	for first := true; ; first = false {
		capacity, full := s.capacity()
		s.mu.Lock()
		free, changed := capacity-s.space.used-s.space.granted, s.space.changed
		if free >= bytes || s.space.granted == 0 {
			defer s.mu.Unlock()
			return claim(free, full)
		}
		s.mu.Unlock()
		if first {
			const status = "waiting for room that another job has set aside; see images.max_total_size"
			s.opts.Log.Info("an image is " + status)
			if report, ok := ctx.Value(reportKey{}).(func(Progress)); ok && report != nil {
				report(Progress{Status: status})
			}
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

type reportKey struct{}

// ReportingWaits returns a context whose jobs tell report when they have to wait for room.
func ReportingWaits(ctx context.Context, report func(Progress)) context.Context {
	return context.WithValue(ctx, reportKey{}, report)
}

// settle ends a grant, and counts the bytes that its job has left on disk.
func (s *Store) settle(g grant, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.space.granted -= g.bytes
	s.space.used += bytes
	close(s.space.changed)
	s.space.changed = make(chan struct{})
}

// Freed counts bytes that have left the disk.
func (s *Store) Freed(bytes int64) { s.settle(grant{}, -bytes) }

// Usage is the space that the store takes.
type Usage struct {
	Bytes int64 `json:"bytes"`
	// Unnamed is the part that has no name, and that sandboxes, snapshots or builds hold. Cache is the part that only cached steps hold.
	Unnamed int64 `json:"unnamed_bytes"`
	Cache   int64 `json:"cache_bytes"`
}

// Usage says what holds the store's space.
func (s *Store) Usage() Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	usage := Usage{Bytes: s.space.used}
	counted := s.listedLayersLocked()
	for id := range s.neededLayersLocked() {
		if e := s.layers[id]; e != nil && !counted[id] {
			counted[id] = true
			usage.Unnamed += e.Bytes
		}
	}
	for _, t := range s.cache {
		for _, id := range s.images[t.Image].Layers {
			if !counted[id] {
				counted[id] = true
				usage.Cache += s.layers[id].Bytes
			}
		}
	}
	return usage
}
