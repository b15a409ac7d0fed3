package fleet

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/stored"
)

// Suspension is [abi.Suspension], as a record has it. While a sandbox is suspended, its
// ExpiresAt is the first end of the retention, sandboxes.max_suspension and sandboxes.max_lifetime.
type Suspension struct {
	ResumeFor config.Duration `json:"resume_for,omitempty"`
	Retention config.Duration `json:"retention,omitempty"`
}

var errSuspended = abi.Errorf(abi.CodeConflict, "the sandbox is paused; connect to it with the SDK that paused it, or give it a new lifetime")

func (s *Suspension) check() error {
	if s != nil && (min(s.ResumeFor, s.Retention) < 0 || time.Duration(max(s.ResumeFor, s.Retention)) > maxLifetime) {
		return invalid("suspension", errors.New("its times must be at most 100 years"))
	}
	return nil
}

// retentionEnd returns when a suspended sandbox is deleted, or the zero time.
func (r *record) retentionEnd() time.Time {
	if r.SuspendedAt.IsZero() || r.Suspension.Retention == 0 {
		return time.Time{}
	}
	return r.SuspendedAt.Add(time.Duration(r.Suspension.Retention))
}

// suspendedUntil returns the ExpiresAt of a suspended sandbox.
func (s *settings) suspendedUntil(r *record) time.Time {
	ceiling, _ := s.endOf(0) // no lifetime is always allowed
	ends := []time.Time{ceiling, r.retentionEnd()}
	if limit := s.Sandboxes.MaxSuspension; limit > 0 && !s.levelOf(r).Memory { // it bounds only what holds RAM
		ends = append(ends, r.SuspendedAt.Add(time.Duration(limit)))
	}
	if ends = slices.DeleteFunc(ends, time.Time.IsZero); len(ends) == 0 {
		return time.Time{}
	}
	return slices.MinFunc(ends, time.Time.Compare)
}

// suspendLocked makes a pause or stop last, if the sandbox has a [Suspension]. m.mu must be held.
func (f *Fleet) suspendLocked(m *member) error {
	if m.Suspension == nil {
		return nil
	}
	r := m.record
	r.SuspendedAt = cmp.Or(r.SuspendedAt, stored.Now())
	r.ExpiresAt = f.settings.Load().suspendedUntil(&r)
	return f.saveLocked(m, r)
}

// expireSuspendedLocked deletes a sandbox at the end of its retention. At the end of
// sandboxes.max_suspension or max_lifetime it only takes its memory. m.mu must be held.
func (f *Fleet) expireSuspendedLocked(m *member) error {
	if end := m.retentionEnd(); !end.IsZero() && !time.Now().Before(end) {
		return f.deleteLocked(m, causeLifetime)
	}
	f.stopLocked(m, causeLifetime)
	r := m.record
	r.ExpiresAt = r.retentionEnd()
	return f.saveLocked(m, r)
}

// wakeSuspendedLocked starts a suspended sandbox that any request may resume. m.mu must be held.
func (f *Fleet) wakeSuspendedLocked(m *member) (err error) {
	if m.SuspendedAt.IsZero() {
		return nil
	} else if m.Suspension.ResumeFor == 0 {
		return errSuspended
	}
	cfg, r := f.settings.Load(), m.record
	r.SuspendedAt, r.Lifetime = time.Time{}, min(r.Suspension.ResumeFor, cmp.Or(cfg.Sandboxes.MaxLifetime, r.Suspension.ResumeFor))
	if r.ExpiresAt, err = cfg.endOf(time.Duration(r.Lifetime)); err == nil {
		err = f.startLocked(m) // first, so that one that cannot start stays suspended
	}
	if err != nil {
		return err
	}
	return f.saveLocked(m, r)
}
