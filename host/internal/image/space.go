package image

import (
	"context"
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

// reserve grants room for the rest of an image that has so many bytes already. Where the store has less,
// it waits for the other jobs, and then grants what is left. The caller must settle the grant.
func (s *Store) reserve(ctx context.Context, has int64) (grant, error) {
	for {
		limits := s.settings()
		want := grant{int64(limits.MaxSize) - has, s.errTooLarge()}
		if want.bytes <= 0 {
			return grant{}, want.exceeded
		}
		s.mu.Lock()
		free, changed := int64(limits.MaxTotalSize)-s.space.used-s.space.granted, s.space.changed
		if free >= want.bytes || s.space.granted == 0 {
			defer s.mu.Unlock()
			if free < want.bytes {
				want = grant{free, failure(http.StatusInsufficientStorage, abi.CodeLimit,
					`the images would take more than %v, which is images.max_total_size; remove some, run "sandhost image prune", or raise it`, limits.MaxTotalSize)}
			}
			if free <= 0 {
				return grant{}, want.exceeded
			}
			s.space.granted += want.bytes
			return want, nil
		}
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
			return grant{}, context.Cause(ctx)
		}
	}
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

// freed counts bytes that have left the disk.
func (s *Store) freed(bytes int64) { s.settle(grant{}, -bytes) }
