package fleet

import (
	"context"
	"time"

	"github.com/sandhost/sandhost/host/internal/timeline"
)

// pauseRetryTime is the least time before an idle sandbox that could not be paused is tried again.
const pauseRetryTime = time.Minute

// stopCause is why a sandbox stops.
type stopCause struct {
	// key is for the log, and sentence for the clients whose commands it ends.
	key, sentence string
	// skipHooks is for a sandbox that is not fit to run them.
	skipHooks bool
}

var (
	causeRequest      = stopCause{key: "request", sentence: "the sandbox was stopped by a request"}
	causeDelete       = stopCause{key: "delete", sentence: "the sandbox was stopped and deleted by a request"}
	causeIdle         = stopCause{key: "idle_stop", sentence: "the sandbox was stopped for being idle (idle_stop)"}
	causeLifetime     = stopCause{key: "lifetime", sentence: "the sandbox was stopped at the end of its lifetime"}
	causeShutdown     = stopCause{key: "shutdown", sentence: "the sandbox was stopped by a shutdown of the server"}
	causeInitEnded    = stopCause{key: "init_ended", sentence: "the sandbox was stopped when its init process ended", skipHooks: true}
	causeFailedCreate = stopCause{key: "failed_create", sentence: "the sandbox was stopped when its creation failed", skipHooks: true}
)

// stopWhenIdleOrDead stops a run when its machine has ended, or it has been idle for the duration idle. Zero is never.
func (f *Fleet) stopWhenIdleOrDead(m *member, r *run, idle time.Duration) {
	for wait := idle; ; {
		var due <-chan time.Time
		if idle > 0 {
			due = time.After(wait)
		}
		select {
		case <-r.stopped:
			return
		case <-r.Machine.Done():
		case <-due:
		}
		m.mu.Lock()
		if m.run == r && r.died() {
			f.opts.Log.Warn("a sandbox's init has ended; its next request starts it again", "sandbox", m.ID)
			f.stopRunLocked(m, causeInitEnded)
		} else if m.run == r {
			wait = f.stopIfIdleLocked(m, idle)
		}
		m.mu.Unlock()
	}
}

// stopIfIdleLocked stops or pauses a running sandbox that has been idle for long enough, or else returns
// when to look again. m.mu must be held.
func (f *Fleet) stopIfIdleLocked(m *member, idle time.Duration) time.Duration {
	if m.paused != nil { // a stop would lose the memory that the pause is to keep
		return idle
	}
	r := m.run
	working := f.tenant.Working(r.Sandbox) || r.Machine.HasOrphans()
	f.mu.Lock()
	if working || m.leases > 0 {
		m.usedAt = time.Now()
	}
	left := idle - time.Since(m.usedAt)
	// Under the same lock as the idle check, so that no request starts in between.
	if left <= 0 && r.Level.Memory {
		m.saving = true
	} else if left <= 0 {
		m.run = nil
	}
	f.mu.Unlock()
	switch {
	case left > 0:
		return left
	case r.Level.Memory:
		if err := f.pauseToDiskLocked(context.Background(), m, causeIdle); err != nil {
			f.opts.Log.Warn("an idle sandbox could not be paused", "sandbox", m.ID, "error", err)
			f.setHintLocked(m, notPausedHint+err.Error())
			return max(idle, pauseRetryTime)
		}
	default:
		m.stopping.Store(true)
		f.tenant.Stopping(r.Sandbox)
		f.endLocked(m, r, causeIdle)
		m.stopping.Store(false)
	}
	return idle
}

// stopLocked ends a sandbox's processes after its hooks, whether they run or are paused on disk. m.mu must be held.
func (f *Fleet) stopLocked(m *member, cause stopCause) {
	if m.saved != nil && m.saved.HasHooks && !cause.skipHooks {
		m.resumesForHooks = true
		err := f.startLocked(m)
		m.resumesForHooks = false
		if err != nil {
			f.opts.Log.Warn("a paused sandbox could not be resumed for its hooks", "sandbox", m.ID, "error", err)
		}
	}
	f.stopRunLocked(m, cause)
	if m.saved != nil {
		if err := f.dropMemoryLocked(m); err != nil {
			f.opts.Log.Warn("a sandbox's saved memory could not be removed, so it stays paused", "sandbox", m.ID, "error", err)
		}
	}
}

// stopRunLocked runs a sandbox's hooks and ends its run, if it has one. m.mu must be held.
func (f *Fleet) stopRunLocked(m *member, cause stopCause) {
	f.thawLocked(m)
	r := m.run
	if r == nil {
		return
	}
	m.stopping.Store(true)
	defer m.stopping.Store(false)
	died := r.died()
	if !cause.skipHooks && !died {
		f.tenant.Stopping(r.Sandbox) // while its API and all that they may need still run
	}
	f.mu.Lock()
	m.run = nil
	f.mu.Unlock()
	f.endLocked(m, r, cause)
	switch {
	case !r.Level.Memory:
	case died:
		f.setHintLocked(m, causeInitEnded.sentence+onlyFiles)
	case cause.skipHooks:
		f.setHintLocked(m, cause.sentence+onlyFiles)
	default:
		f.setHintLocked(m, "")
	}
}

// endLocked terminates the processes of a run that takes no more requests, and frees it. m.mu must be held.
func (f *Fleet) endLocked(m *member, r *run, cause stopCause) {
	f.opts.Log.Info("the sandbox is stopping", "sandbox", m.ID, "name", m.Name, "cause", cause.key)
	r.Timeline.Note(cause.sentence)
	r.BeginStop(cause.sentence)
	f.freeLocked(m, r)
}

// freeLocked closes a run, and gives back its place. m.mu must be held.
func (f *Fleet) freeLocked(m *member, r *run) {
	f.closeRun(r)
	f.mu.Lock()
	defer f.mu.Unlock()
	m.timeline = nil
	f.releaseRunLocked(m)
}

func (f *Fleet) closeRun(r *run) {
	close(r.stopped)
	f.tenant.End(r.Sandbox)
	for _, p := range r.warmCommands {
		p.Close()
	}
	if r.gate != nil {
		r.gate.Close()
	}
	r.Timeline.Close(timeline.Lost)
	r.detach()
	r.Writers.Close(r.FS)
	f.closeMachine(r)
	f.onHostNetwork.Delete(r)
}

// closeMachine does nothing the second time, as a pause closes the machine before the rest.
func (f *Fleet) closeMachine(r *run) {
	r.machineClosed.Do(func() {
		if err := r.Machine.Close(); err != nil {
			f.opts.Log.Warn("a sandbox did not stop cleanly", "sandbox", r.ID, "error", err)
		}
	})
}
