package fleet

import (
	"cmp"
	"maps"
	"os"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/stored"
)

// forgetLocked removes a stopped sandbox that has no record. m.mu must be held.
func (f *Fleet) forgetLocked(m *member) {
	m.ports.end()
	f.mu.Lock()
	t := f.teamLocked(m.Team)
	if m.isNamed() {
		f.named, t.named = f.named-1, t.named-1
	}
	delete(t.members, m)
	delete(f.sandboxes, m.ID)
	delete(f.names, nameKey{m.Team, m.Name})
	delete(f.tokens, m.TokenHash)
	if m.listed = false; m.expiry != nil {
		m.expiry.Stop()
	}
	f.mu.Unlock()
	f.discard(f.paths.sandbox(m.ID))
	f.snapshots.Release(m.Base)
	f.Images(m.ImageTeam).Release(m.Image)
}

// Stop ends a sandbox's processes, after its hooks. Its files stay, and its next request wakes it.
func (f *Fleet) Stop(name string) (Info, error) {
	m, err := f.lock(name)
	if err != nil {
		return Info{}, err
	}
	defer m.mu.Unlock()
	f.stopLocked(m, causeRequest)
	f.setHintLocked(m, "")
	if err := f.suspendLocked(m); err != nil {
		return Info{}, err
	}
	return f.describe(m), nil
}

// Delete removes a sandbox with its files. Its snapshots stay.
func (f *Fleet) Delete(name string) error {
	m, err := f.lock(name)
	if err != nil {
		return err
	}
	defer m.mu.Unlock()
	return f.deleteLocked(m, causeDelete)
}

var errBuiltin = abi.Errorf(abi.CodeConflict, "the default sandbox is set up by sandbox.toml, and cannot be changed or deleted")

// deleteLocked stops and removes a sandbox. m.mu must be held.
func (f *Fleet) deleteLocked(m *member, cause stopCause) error {
	if m.builtin {
		return errBuiltin
	}
	f.stopLocked(m, cause)
	if err := os.Remove(f.paths.sandbox(m.ID, sandboxFile)); err != nil {
		return stored.Explain("deleting the sandbox", err)
	}
	f.forgetLocked(m)
	f.opts.Log.Info("the sandbox was deleted", "sandbox", m.ID, "name", m.Name, "cause", cause.key)
	return nil
}

// Update changes a sandbox's network, labels, lifetime or files.
func (f *Fleet) Update(name string, c Change) (Info, error) {
	m, err := f.lock(name)
	if err != nil {
		return Info{}, err
	}
	defer m.mu.Unlock()
	if m.builtin {
		return Info{}, errBuiltin
	} else if m.isTeamDefault() {
		return Info{}, abi.Errorf(abi.CodeConflict, "a team's default sandbox has the settings of its template, and cannot be changed")
	}
	changed, err := f.settings.Load().change(m.record, c)
	if err == nil && c.Network != nil && changed.Network != nil && m.run != nil && m.run.gate == nil {
		err = abi.Errorf(abi.CodeConflict, "the sandbox runs on the host's network; stop it to give it rules")
	}
	if err == nil && c.Restore != nil && *c.Restore == "" && (c.Lifetime != nil || c.OnExpiry != "") {
		err = abi.Errorf(abi.CodeInvalid, "discarding the files sets the lifetime and on_expiry; change those in a later update")
	}
	if err == nil && c.Restore != nil {
		err = f.restoreLocked(m, changed, *c.Restore)
	} else if err == nil {
		err = f.saveLocked(m, changed)
	}
	if err != nil {
		return Info{}, err
	}
	if m.run != nil {
		m.run.recheck()
	}
	return f.describe(m), nil
}

func (s *settings) change(r record, c Change) (_ record, err error) {
	labels := map[string]string{}
	maps.Copy(labels, r.Labels)
	maps.Copy(labels, c.Labels)
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	t, _ := s.Template(r.Template) // one that is gone allows nothing
	if c.WidestNetwork {
		r.Network, c.Network = nil, s.widestWith(t.Network, c.Network)
	}
	c.Network = denyOver(r.Network, c.Network)
	r.Labels, r.Network, r.OnExpiry = labels, cmp.Or(c.Network, r.Network), cmp.Or(c.OnExpiry, r.OnExpiry)
	r.Suspension = cmp.Or(c.Suspension, r.Suspension)
	switch {
	case c.Lifetime != nil:
		r.Lifetime, r.Discarded, r.SuspendedAt = *c.Lifetime, false, time.Time{}
		r.ExpiresAt, err = s.endOf(time.Duration(r.Lifetime))
	case !r.SuspendedAt.IsZero():
		r.ExpiresAt = s.suspendedUntil(&r)
	case c.Extend > 0 && !r.ExpiresAt.IsZero():
		_, err = s.endOf(max(time.Until(r.ExpiresAt), 0) + time.Duration(c.Extend))
		r.ExpiresAt = r.ExpiresAt.Add(time.Duration(c.Extend))
	}
	return r, cmp.Or(err, c.Suspension.check(), checkExpiry(c.OnExpiry), stored.CheckText("labels", labels), s.checkNetwork(t.Network, c.Network))
}

// saveLocked puts a record in force. m.mu must be held.
func (f *Fleet) saveLocked(m *member, r record) error {
	if err := f.write(&r); err != nil {
		return stored.Explain("changing the sandbox", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	m.Format, m.Base, m.Network, m.Labels = r.Format, r.Base, r.Network, r.Labels
	m.Lifetime, m.ExpiresAt, m.OnExpiry = r.Lifetime, r.ExpiresAt, r.OnExpiry
	m.Discarded, m.Restores = r.Discarded, r.Restores
	m.Suspension, m.SuspendedAt = r.Suspension, r.SuspendedAt
	f.armExpiryLocked(m)
	return nil
}
