package fleet

import "time"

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
			f.stopLocked(m, causeInitEnded)
		} else if m.run == r {
			wait = f.stopIfIdleLocked(m, idle)
		}
		m.mu.Unlock()
	}
}

// stopIfIdleLocked stops a running sandbox that has been idle for long enough, or else returns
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
	if left <= 0 {
		m.run = nil // under the same lock as the idle check, so that no request starts in between
	}
	f.mu.Unlock()
	if left <= 0 {
		f.tenant.Stopping(r.Sandbox)
		f.endLocked(m, r, causeIdle)
	}
	return left
}

// stopLocked runs a sandbox's hooks and ends its run, if it has one. m.mu must be held.
func (f *Fleet) stopLocked(m *member, cause stopCause) {
	f.resumeLocked(m)
	r := m.run
	if r == nil {
		return
	} else if !cause.skipHooks && !r.died() {
		f.tenant.Stopping(r.Sandbox) // while its API and all that they may need still run
	}
	f.mu.Lock()
	m.run = nil
	f.mu.Unlock()
	f.endLocked(m, r, cause)
}

// endLocked terminates the processes of a run that takes no more requests, and frees it. m.mu must be held.
func (f *Fleet) endLocked(m *member, r *run, cause stopCause) {
	f.opts.Log.Info("the sandbox is stopping", "sandbox", m.ID, "name", m.Name, "cause", cause.key)
	r.BeginStop(cause.sentence)
	close(r.stopped)
	f.tenant.End(r.Sandbox)
	if r.gate != nil {
		r.gate.Close()
	}
	r.detach()
	r.Writers.Close(r.FS)
	if err := r.Machine.Close(); err != nil {
		f.opts.Log.Warn("a sandbox did not stop cleanly", "sandbox", m.ID, "error", err)
	}
	f.onHostNetwork.Delete(r)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.releaseRunLocked(m)
}
