package workspace

import (
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"syscall"

	"github.com/sandhost/sandhost/workspace/layer"
)

const (
	// entrySpace is what a new entry counts for.
	entrySpace = 4 << 10
	// maxOpen bounds the files that are open in a [Space], since each is a descriptor of the process.
	maxOpen = 2048
)

// Space is the disk that some stacks share. They change one at a time.
type Space struct {
	// Limit bounds the bytes that they take, unless it is zero. Option is the setting that raises it.
	Limit  int64
	Option string

	mu     sync.Mutex
	stacks []*stack
	// used is at least what they take, once it is known. What is freed is found
	// only by measuring, which is needless while it is exact.
	used         int64
	known, exact bool

	// holder is locked for the whole of a [Space.Hold]. heldMu guards held, which says that one has mu.
	holder, heldMu sync.Mutex
	held           bool

	openMu sync.Mutex
	open   map[*stackFile]bool
	// closed says that a file has been closed, which frees it if it was removed.
	closed atomic.Bool
}

func (s *Space) add(member *stack) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stacks, s.known = append(s.stacks, member), false
}

// Hold keeps the stacks from changing until the release.
func (s *Space) Hold() (release func()) {
	s.holder.Lock()
	s.heldMu.Lock()
	defer s.heldMu.Unlock()
	s.mu.Lock()
	s.held = true
	return func() {
		defer s.holder.Unlock()
		s.heldMu.Lock()
		defer s.heldMu.Unlock()
		s.held = false
		s.mu.Unlock()
	}
}

// Used returns the bytes that the stacks take. It does not wait for a hold, which lasts as long as a pause.
func (s *Space) Used() int64 {
	s.heldMu.Lock()
	defer s.heldMu.Unlock()
	if !s.held {
		s.mu.Lock()
		defer s.mu.Unlock()
	}
	s.measure()
	return s.used
}

func (s *Space) measure() {
	if closed := s.closed.Swap(false); s.known && s.exact && !closed {
		return
	}
	job := layer.Job{Kind: layer.Measure}
	for _, member := range s.stacks {
		if member.layers != nil {
			job.Source.Layers = append(job.Source.Layers, layer.FD(member.layers[0]))
		}
	}
	result, err := job.Run()
	s.openMu.Lock()
	defer s.openMu.Unlock()
	for f, opened := range s.open {
		if !opened || f.stack.Uncounted {
			continue
		} else if stat, err := f.stat(); err == nil && stat.Nlink == 0 {
			result.Bytes += stat.Blocks * 512
		}
	}
	if err != nil { // a folder that cannot be read frees nothing
		result.Bytes = max(result.Bytes, s.used)
	}
	s.used, s.known, s.exact = result.Bytes, true, true
}

// reserve needs the space's lock, as does [stack.charge].
func (s *stack) reserve(bytes int64) error {
	space := s.Space
	if space.Limit == 0 || bytes == 0 || s.Uncounted || space.known && space.used+bytes <= space.Limit {
		return nil
	}
	if space.measure(); space.used+bytes > space.Limit {
		return &SpaceError{Limit: fmt.Sprintf("%d bytes of files", space.Limit), Option: space.Option}
	}
	return nil
}

func (s *stack) charge(bytes int64) {
	if !s.Uncounted {
		s.Space.used += bytes
	}
}

func (s *Space) admit(f *stackFile) error {
	s.openMu.Lock()
	defer s.openMu.Unlock()
	if len(s.open) >= maxOpen {
		return syscall.EMFILE
	} else if s.open == nil {
		s.open = map[*stackFile]bool{}
	}
	s.open[f] = false
	return nil
}

func (s *Space) opened(f *stackFile, file *os.File) {
	s.openMu.Lock()
	defer s.openMu.Unlock()
	f.file, s.open[f] = file, true
}

func (s *Space) forget(f *stackFile) {
	s.openMu.Lock()
	defer s.openMu.Unlock()
	delete(s.open, f)
	s.closed.Store(true)
}
