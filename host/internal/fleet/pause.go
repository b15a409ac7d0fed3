package fleet

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/runtimes"
)

// At a level whose memory lasts, a paused sandbox is on disk; see save.go. At the others it keeps its run,
// frozen as for a snapshot. [Fleet.Use] resumes it, and so does a stop, whose hooks need its processes.

// Pause is the value of on_expiry that pauses a sandbox.
const Pause = "pause"

// StatusPaused is the [Info.Status] of a paused sandbox.
const StatusPaused = "paused"

var errPaused = abi.Errorf(abi.CodeConflict, "the sandbox is paused; a request that uses it resumes it")

// Pause halts a sandbox's processes and timeouts, and keeps its memory, until its next use.
// A sandbox that is stopped or paused stays as it is.
func (f *Fleet) Pause(ctx context.Context, name string) (Info, error) {
	m, err := f.lock(name)
	if err != nil {
		return Info{}, err
	}
	defer m.mu.Unlock()
	wasPaused := m.paused != nil
	if err := f.pauseLocked(ctx, m); err != nil {
		return Info{}, err
	}
	if err := f.suspendLocked(m); err != nil {
		if !wasPaused {
			f.thawLocked(m)
		}
		return Info{}, err
	}
	return f.describe(m), nil
}

// pauseLocked is [Fleet.Pause]. m.mu must be held.
func (f *Fleet) pauseLocked(ctx context.Context, m *member) error {
	switch level := f.settings.Load().levelOf(&m.record); {
	case level.Unconfined:
		return abi.Errorf(abi.CodeUnsupported, "a sandbox with isolation %q cannot be paused", level.Name)
	case m.run == nil || m.run.died() || m.paused != nil:
		return nil
	case level.Memory:
		return f.pauseToDiskLocked(ctx, m, causeRequest)
	case level.Emulated && f.tenant.Working(m.run.Sandbox): // only its files can be frozen
		return abi.Errorf(abi.CodeConflict, "a sandbox with isolation %q cannot be paused while a command runs in it", level.Name)
	}
	// From here on a new request waits for m.mu and then resumes the sandbox, instead of running into the freeze.
	frozen := &runtimes.Frozen{}
	f.setPausedLocked(m, frozen)
	var err error
	if *frozen, err = m.run.freeze(ctx); err != nil {
		f.setPausedLocked(m, nil)
		return stored.Explain("pausing the sandbox", err)
	}
	m.run.Timeline.Note("the sandbox was paused")
	f.opts.Log.Info("the sandbox is paused", "sandbox", m.ID, "name", m.Name)
	return nil
}

// thawLocked ends a sandbox's pause, if it has one. m.mu must be held.
func (f *Fleet) thawLocked(m *member) {
	if m.paused != nil {
		m.paused.Release()
		m.timeline.Note("the sandbox was resumed")
		f.setPausedLocked(m, nil)
	}
}

// setPausedLocked records a pause or its end. m.mu must be held.
func (f *Fleet) setPausedLocked(m *member, frozen *runtimes.Frozen) {
	f.mu.Lock()
	defer f.mu.Unlock()
	m.paused, m.usedAt = frozen, time.Now()
}

// freezeLocked freezes a running sandbox for a copy of its files. A paused one
// stays paused after the release. m.mu must be held until then.
func (m *member) freezeLocked(ctx context.Context) (runtimes.Frozen, error) {
	if m.paused == nil {
		return m.run.freeze(ctx)
	}
	frozen := *m.paused
	frozen.MountPoints, frozen.Release = slices.Clone(frozen.MountPoints), func() {}
	return frozen, nil
}

// errNoRoomLocked refuses a start beyond sandboxes.max_running. f.mu must be held.
func (f *Fleet) errNoRoomLocked() error {
	paused, note := 0, ""
	for _, m := range f.sandboxes {
		if m.paused != nil && m.isNamed() {
			paused++
		}
	}
	if paused > 0 {
		note = fmt.Sprintf(" (it counts the %d that are paused with their memory)", paused)
	}
	return abi.Errorf(abi.CodeLimit, "%d sandboxes are running, which is the limit%s; stop some, or raise sandboxes.max_running", f.running, note)
}

// runStatus returns [Info.Status] for a sandbox that has a run.
func (f *Fleet) runStatus(m *member) string {
	f.mu.Lock()
	defer f.mu.Unlock()
	if m.paused != nil {
		return StatusPaused
	}
	return "running"
}
