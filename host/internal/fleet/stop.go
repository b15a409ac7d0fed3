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

// tend stops a run that has died, or has been idle for so long.
func (f *Fleet) tend(m *member, r *run, idle time.Duration) {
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
		m.turn.Lock()
		if m.run == r && r.died() {
			f.opts.Log.Warn("a sandbox's init has ended; its next request starts it again", "sandbox", m.ID)
			f.stop(m, causeInitEnded)
		} else if m.run == r {
			wait = f.stopIfIdle(m, idle)
		}
		m.turn.Unlock()
	}
}

// stopIfIdle needs the turn of a sandbox that runs. It returns when to look again.
func (f *Fleet) stopIfIdle(m *member, idle time.Duration) time.Duration {
	r := m.run
	working := f.tenant.Working(r.Sandbox) || r.Machine.HasOrphans()
	f.mu.Lock()
	if working || m.users > 0 {
		m.usedAt = time.Now()
	}
	left := idle - time.Since(m.usedAt)
	if left <= 0 {
		m.run = nil // in one step with the look, or a request could slip in between
	}
	f.mu.Unlock()
	if left <= 0 {
		f.tenant.Stopping(r.Sandbox)
		f.end(m, r, causeIdle)
	}
	return left
}

// stop needs the sandbox's turn. It does nothing to one that is stopped.
func (f *Fleet) stop(m *member, cause stopCause) {
	r := m.run
	if r == nil {
		return
	} else if !cause.skipHooks && !r.died() {
		f.tenant.Stopping(r.Sandbox) // while its API and all that they may need still run
	}
	f.mu.Lock()
	m.run = nil
	f.mu.Unlock()
	f.end(m, r, cause)
}

// end terminates the processes of a run that takes no more requests, and frees it.
func (f *Fleet) end(m *member, r *run, cause stopCause) {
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
	f.count(m, -1)
}
