package namespace

import (
	"fmt"
	"sync"
	"time"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/runtimes/internal/cgroup"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/forker"
	"github.com/sandhost/sandhost/runtimes/namespace/internal/pid1"
)

// refillAfter lets the new sandbox run its first command before the fork of the next.
const refillAfter = 20 * time.Millisecond

// blankKind is what must be known of a sandbox before its init starts.
type blankKind struct {
	image, hostNetwork bool
	// processes is the limit of a sandbox with an image, which is set with its namespace.
	processes int
}

func kindOf(o runtimes.BootSpec) blankKind {
	kind := blankKind{image: o.Image != nil, hostNetwork: o.Port == 0}
	if kind.image {
		kind.processes = o.Limits.Processes
	}
	return kind
}

// blank is an init in new namespaces and cgroups, which has not been told anything yet.
type blank struct {
	kind    blankKind
	init    *initProcess
	cgroups *cgroup.Sandbox
	ids     *idLease // nil without an image
}

func (h *Host) newBlank(kind blankKind) (_ blank, err error) {
	b := blank{kind: kind}
	defer func() {
		if err != nil {
			b.close()
		}
	}()
	by, c, uid := &h.forker, forker.Command{Who: forker.Single(userID, h.uid, h.gid)}, h.uid
	if kind.image {
		if b.ids, err = h.leaseIDs(); err != nil {
			return blank{}, err
		}
		by, uid = b.ids.space.forker, b.ids.rootUID()
		b.ids.apply(&c)
		if kind.processes > 0 {
			c.Processes = uint64(kind.processes) + pid1.OwnThreads
		}
		if b.ids.separate {
			_, _ = h.mapping(b.ids.fromStored()) // it is kept for the boot, which reports a failure
		}
	}
	if b.cgroups, err = h.cgroups.NewSandbox(uid); err != nil {
		return blank{}, fmt.Errorf("making the sandbox's cgroups: %w", err)
	}
	c.Cgroup = b.cgroups.Init
	b.init, err = h.startInit(by, c, !kind.hostNetwork)
	return b, err
}

func (b blank) close() {
	if b.init != nil {
		b.init.kill()
		<-b.init.done
	}
	if b.cgroups != nil {
		b.cgroups.Close()
	}
	if b.ids != nil {
		b.ids.release()
	}
}

// spare holds a blank of the kind that was last used. Starting a Go program in new
// namespaces is half the time of a boot.
type spare struct {
	mu     sync.Mutex
	ready  blank
	closed bool
}

// usesSpare reports whether a sandbox is of a usual kind, of which more will follow.
func usesSpare(o runtimes.BootSpec) bool { return o.Shared == "" && o.Port != 0 }

// spareFor returns one of the two spares, for sandboxes with an image and without.
func (h *Host) spareFor(kind blankKind) *spare {
	if kind.image {
		return &h.imageSpare
	}
	return &h.spare
}

// blankFor returns an init for a sandbox.
func (h *Host) blankFor(opts runtimes.BootSpec) (blank, error) {
	kind := kindOf(opts)
	if !usesSpare(opts) {
		return h.newBlank(kind)
	}
	s := h.spareFor(kind)
	s.mu.Lock()
	b := s.ready
	s.ready = blank{}
	s.mu.Unlock()
	if b.init != nil {
		select {
		case <-b.init.done:
		default:
			if b.kind == kind {
				return b, nil
			}
		}
		b.close()
	}
	return h.newBlank(kind)
}

func (h *Host) refill(kind blankKind) {
	s := h.spareFor(kind)
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed && s.ready.init == nil {
		if b, err := h.newBlank(kind); err == nil { // the next boot reports what is wrong
			s.ready = b
		}
	}
}

func (s *spare) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ready.close()
	s.ready, s.closed = blank{}, true
}
