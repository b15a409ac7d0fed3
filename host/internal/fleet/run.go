package fleet

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/egress"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/runtimes"
)

// run is a sandbox from a start to the next stop.
type run struct {
	*sandbox.Sandbox
	limits runtimes.Limits
	rootFS string
	// gate is nil if it has the host's network.
	gate *egress.Gate
	// detach stops answering its connections.
	detach        func()
	startedAt     time.Time
	stopped       chan struct{}
	machineClosed sync.Once
	// warmCommands have ended. They are held because closing one would kill what it has left in the background.
	warmCommands []runtimes.Process
}

func (r *run) died() bool {
	select {
	case <-r.Machine.Done():
		return true
	default:
		return false
	}
}

// freeze holds the sandbox still until the release: its machine, the server's own writes to it, and the clock of its timeouts.
func (r *run) freeze(ctx context.Context) (runtimes.Frozen, error) {
	unlockWriters := r.Writers.LockAll()
	thawClock := r.Clock.Freeze()
	frozen, err := r.Machine.Freeze(ctx)
	thawMachine := frozen.Release
	frozen.Release = func() {
		if thawMachine != nil {
			thawMachine()
		}
		thawClock()
		unlockWriters()
	}
	if err != nil {
		frozen.Release()
		return runtimes.Frozen{}, err
	}
	return frozen, nil
}

func (r *run) recheck() {
	if r.gate != nil {
		r.gate.Recheck()
	}
}

// template returns a sandbox's settings: its template's, with what its caller asked for over them.
func (s *settings) template(r *record) (config.Template, error) {
	if r.Template == "" {
		return s.DefaultSandbox(), nil
	}
	t, ok := s.Template(r.Template)
	if t.Limits, t.Isolation = r.Limits.Or(t.Limits), r.Isolation; r.IdleStop != nil {
		t.IdleStop = r.IdleStop
	}
	if r.Network != nil {
		t.Network = narrow(t.Network, *r.Network)
	}
	switch err := s.checkTeam(r); {
	case err != nil:
		return t, err
	case !ok:
		return t, abi.Errorf(abi.CodeConflict, "the sandbox's template %q is no longer in sandbox.toml; put it back, or export the sandbox", r.Template)
	case r.Image != "":
		t.RootFS = ""
	case r.Rooted && t.RootFS == "":
		return t, abi.Errorf(abi.CodeConflict, "the sandbox's files lie over a root filesystem, and its template %q has no rootfs", r.Template)
	case !r.Rooted:
		t.RootFS = ""
	}
	if quota := s.Teams[r.Team].MaxMemory; quota != nil && r.Limits.Memory == nil {
		// Half, so that one sandbox fits beside the team's default one, in which the E2B and Vercel routes run.
		t.Limits.Memory = atMost(t.Limits.Memory, max(*quota/2, leastMemory))
	}
	return t, nil
}

// startLocked boots a sandbox, unless it runs. m.mu must be held.
func (f *Fleet) startLocked(m *member) error {
	if m.run != nil && !m.run.died() {
		return nil
	}
	f.stopRunLocked(m, causeInitEnded)
	if m.Restores > 0 { // the latest may have failed halfway
		if err := f.finishRestore(m); err != nil {
			return stored.Explain("restoring the sandbox", err)
		}
	}
	cfg := f.settings.Load()
	t, err := cfg.template(&m.record)
	if err == nil {
		err = f.allowOwnersLocked(m)
	}
	if err != nil {
		return err
	}
	t.Limits = f.withinQuotas(m, cfg.Teams[m.Team], t.Limits)
	f.mu.Lock()
	err = f.admitRunLocked(m, int64(*t.Limits.Memory))
	f.mu.Unlock()
	if err != nil {
		return err
	}
	r, err := f.bootLocked(m, cfg, t)
	switch {
	case err != nil:
		f.setHintLocked(m, m.hint) // in place of the mark of a run
	case m.saved != nil:
		r.Timeline.Note("the sandbox was resumed")
	default:
		r.Timeline.Note("the sandbox was started")
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err != nil {
		f.releaseRunLocked(m)
		if errors.Is(err, runtimes.ErrNoUser) {
			return invalid("image", err)
		}
		return stored.Explain(fmt.Sprintf("starting the sandbox %q", m.ID), err)
	}
	m.run, m.timeline, m.saved, m.usedAt = r, r.Timeline, nil, time.Now()
	f.watchers.Go(func() { f.stopWhenIdleOrDead(m, r, time.Duration(*t.IdleStop)) })
	if m.Sampled {
		f.watchers.Go(func() { m.sampleWhileRunning(r) })
	}
	return nil
}
