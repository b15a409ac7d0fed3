package namespace

import (
	"fmt"
	"sync"
	"time"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/internal/cgroup"
)

// refillAfter lets the new sandbox run its first command before the fork of the next.
const refillAfter = 20 * time.Millisecond

// blank is an init in new namespaces and cgroups, which has not been told anything yet.
type blank struct {
	init    *initProcess
	cgroups *cgroup.Sandbox
}

func (h *Host) newBlank(inside int, network bool) (b blank, err error) {
	if b.cgroups, err = h.cgroups.NewSandbox(h.uid); err != nil {
		return blank{}, fmt.Errorf("making the sandbox's cgroups: %w", err)
	}
	if b.init, err = h.startInit(inside, network, b.cgroups.Init); err != nil {
		b.cgroups.Close()
		return blank{}, err
	}
	return b, nil
}

func (b blank) close() {
	if b.init != nil {
		b.init.kill()
		<-b.init.done
		b.cgroups.Close()
	}
}

// spare holds one blank of the usual kind. Starting a Go program in new
// namespaces is half the time of a boot.
type spare struct {
	mu     sync.Mutex
	ready  blank
	closed bool
}

// usesSpare reports whether a sandbox is of the usual kind, of which more will follow.
func usesSpare(o runtimes.BootSpec) bool { return o.Shared == "" && o.Image == nil && o.Port != 0 }

// blankFor returns an init for a sandbox.
func (h *Host) blankFor(opts runtimes.BootSpec) (blank, error) {
	if opts.Image != nil {
		return h.newBlank(0, opts.Port != 0)
	} else if !usesSpare(opts) {
		return h.newBlank(userID, opts.Port != 0)
	}
	h.spare.mu.Lock()
	b := h.spare.ready
	h.spare.ready = blank{}
	h.spare.mu.Unlock()
	if b.init != nil {
		select {
		case <-b.init.done:
			b.close()
		default:
			return b, nil
		}
	}
	return h.newBlank(userID, true)
}

func (h *Host) refill() {
	h.spare.mu.Lock()
	defer h.spare.mu.Unlock()
	if !h.spare.closed && h.spare.ready.init == nil {
		h.spare.ready, _ = h.newBlank(userID, true) // the next boot reports what is wrong
	}
}

func (s *spare) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ready.close()
	s.ready, s.closed = blank{}, true
}
