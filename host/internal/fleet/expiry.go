package fleet

import (
	"time"

	"github.com/sandhost/sandhost/host/internal/stored"
)

// armExpiryLocked sets the timer of a sandbox's lifetime. f.mu must be held.
func (f *Fleet) armExpiryLocked(m *member) {
	if m.expiry != nil {
		m.expiry.Stop()
	}
	if id := m.ID; !m.ExpiresAt.IsZero() {
		m.expiry = time.AfterFunc(time.Until(m.ExpiresAt), func() { f.expire(id) })
	}
}

func (f *Fleet) expire(id string) {
	m, err := f.lock(id)
	if err != nil {
		return
	}
	defer m.mu.Unlock()
	if m.ExpiresAt.IsZero() {
		return
	} else if time.Now().Before(m.ExpiresAt) { // it was extended meanwhile, or the clock was set back
		f.mu.Lock()
		defer f.mu.Unlock()
		f.armExpiryLocked(m)
		return
	}
	f.opts.Log.Info("the sandbox has expired", "sandbox", m.ID, "name", m.Name, "cause", causeLifetime.key, "on_expiry", m.OnExpiry)
	if err := f.endLifetimeLocked(m); err != nil {
		f.opts.Log.Warn("a sandbox's lifetime could not be ended", "sandbox", id, "error", err)
	}
}

// endLifetimeLocked does what on_expiry says. m.mu must be held.
func (f *Fleet) endLifetimeLocked(m *member) (err error) {
	if !m.SuspendedAt.IsZero() {
		return f.expireSuspendedLocked(m)
	}
	// A sandbox that cannot be paused is stopped instead.
	if m.OnExpiry == Pause && m.canSaveLocked() {
		f.pauseOrStopLocked(m, causeLifetime)
	} else if m.OnExpiry != Pause || f.pauseLocked(f.closing, m) != nil {
		f.stopLocked(m, causeLifetime)
	}
	switch changed := m.record; m.OnExpiry {
	case Stop, Pause:
		if m.Suspension != nil {
			return f.suspendLocked(m)
		}
		// If sandboxes.max_lifetime is set, the sandbox expires again after that time.
		if changed.ExpiresAt, err = f.settings.Load().endOf(0); err == nil {
			err = f.saveLocked(m, changed)
		}
	case Discard:
		err = f.discardFilesLocked(m, changed)
	default:
		err = f.deleteLocked(m, causeLifetime)
	}
	return err
}

// renewLifetimeLocked gives a sandbox that has outlived its lifetime the same one
// again, if nothing else would ever stop it. m.mu must be held.
func (f *Fleet) renewLifetimeLocked(m *member) error {
	t, _ := f.settings.Load().template(&m.record) // starting it reports a template that is gone
	if !m.ExpiresAt.IsZero() || m.Lifetime == 0 || *t.IdleStop != 0 {
		return nil
	}
	changed := m.record
	changed.ExpiresAt = stored.Now().Add(time.Duration(m.Lifetime))
	return f.saveLocked(m, changed)
}
