package fleet

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/workspace"
)

const tokenPrefix = "sbt_"

// Create makes a sandbox and starts it. Only this reply has its token.
func (f *Fleet) Create(r Request) (Info, error) {
	if err := r.check(); err != nil {
		return Info{}, err
	}
	t, _ := f.settings.Load().Template(cmp.Or(r.Template, config.DefaultTemplate)) // plan reports one that is missing
	var base *snapshot
	if name := cmp.Or(r.Snapshot, t.Snapshot); name != "" {
		var err error
		if base, err = f.useSnapshot(name); err != nil {
			return Info{}, err
		}
		defer f.release(base)
		if _, ok := f.settings.Load().Template(base.Template); ok && r.Snapshot != "" {
			r.Template = cmp.Or(r.Template, base.Template)
		}
	}
	planned, err := f.plan(r, base)
	if err != nil {
		return Info{}, err
	}
	return f.create(planned, base, r.Files)
}

// Fork makes a sandbox from the files that another has now.
func (f *Fleet) Fork(ctx context.Context, name string, r Request) (Info, error) {
	if err := r.check(); err != nil {
		return Info{}, err
	}
	m, err := f.take(name)
	if err != nil {
		return Info{}, err
	}
	env := map[string]string{}
	maps.Copy(env, m.Env)
	maps.Copy(env, r.Env)
	r.Template, r.Env, r.Limits = cmp.Or(r.Template, m.Template), env, r.Limits.Or(m.Limits)
	if r.IdleStop = cmp.Or(r.IdleStop, m.IdleStop); r.Network == nil && m.Network != nil {
		r.Network = new(*m.Network)
	}
	r.Lifetime, r.OnExpiry = cmp.Or(r.Lifetime, new(f.settings.Load().forkLifetime(&m.record))), cmp.Or(r.OnExpiry, m.OnExpiry)
	// What would be refused is refused before anything is copied.
	planned, err := f.plan(r, &snapshot{snapshotRecord: f.nextSnapshot(m)})
	var base *snapshot
	if err == nil {
		base, err = f.capture(ctx, m, nil)
	}
	if m.turn.Unlock(); err != nil {
		return Info{}, err
	}
	defer f.release(base)
	return f.create(planned, base, r.Files)
}

// plan returns the record that a request asks for, if it may have it.
func (f *Fleet) plan(r Request, base *snapshot) (record, error) {
	cfg := f.settings.Load()
	name := cmp.Or(r.Template, config.DefaultTemplate)
	t, ok := cfg.Template(name)
	if r.WidestNetwork {
		r.Network = cfg.widestNetwork(t.Network)
	}
	planned := record{
		Format: recordFormat, ID: newID(sandboxPrefix + f.mark()), Name: r.Name, Template: name, Isolation: t.Isolation, Workspace: cmp.Or(r.Workspace, usualWorkspace), Rooted: t.RootFS != "",
		Env: r.Env, Limits: r.Limits, Network: r.Network, IdleStop: r.IdleStop, Labels: r.Labels, CreatedAt: now(), OnExpiry: cmp.Or(r.OnExpiry, Delete),
	}
	switch {
	case f.draining.Load():
		return planned, errDraining
	case !ok:
		known := slices.Compact(slices.Sorted(slices.Values(append(slices.Collect(maps.Keys(cfg.Templates)), config.DefaultTemplate))))
		return planned, invalid("template", fmt.Errorf("there is no template %.64q in sandbox.toml; the templates are %s", name, strings.Join(known, ", ")))
	case cfg.levelOf(&planned).Unconfined:
		return planned, cfg.errUnconfined()
	case base != nil && base.Rooted && !planned.Rooted:
		return planned, invalid("template", errors.New("the snapshot's files lie over a root filesystem, so it needs a template with a rootfs"))
	case base != nil && r.Workspace != "" && r.Workspace != base.Workspace:
		return planned, invalid("workspace", fmt.Errorf("the snapshot has its workspace at %s", base.Workspace))
	case base != nil:
		planned.Workspace = base.Workspace
	}
	var err error
	if planned.Lifetime = t.Lifetime; r.Lifetime != nil {
		planned.Lifetime = cmp.Or(*r.Lifetime, t.Lifetime)
	}
	planned.ExpiresAt, err = cfg.endOf(time.Duration(planned.Lifetime))
	return planned, cmp.Or(err, cfg.checkLimits(t.Limits, r.Limits), cfg.checkNetwork(t.Network, r.Network))
}

func (f *Fleet) create(planned record, base *snapshot, files []File) (Info, error) {
	if err := f.checkVisible(&planned, base); err != nil {
		return Info{}, err
	}
	release, err := f.claim(SandboxKind, planned.Name)
	if err != nil {
		return Info{}, err
	}
	defer release()
	token := tokenPrefix + f.mark() + rand.Text()
	m := &member{record: planned}
	m.TokenHash = hashToken(token)
	m.turn.Lock()
	defer m.turn.Unlock()
	if err := f.reserve(m, base); err != nil {
		return Info{}, err
	}
	err = os.Mkdir(f.store.sandbox(m.ID), 0o700)
	if err == nil {
		err = f.keepLinks(m, base)
	}
	if err == nil {
		err = f.start(m)
	}
	if err == nil {
		err = writeFiles(m.run.Sandbox, files)
	}
	if err == nil {
		err = writeRecord(f.store.sandbox(m.ID, sandboxFile), m.record)
	}
	if err != nil {
		f.stop(m, causeFailedCreate)
		f.forget(m)
		return Info{}, storageError("creating the sandbox", err)
	}
	f.mu.Lock()
	m.listed = true
	f.armExpiry(m)
	f.mu.Unlock()
	info := f.describe(m)
	info.Token = token
	return info, nil
}

// reserve takes a place and a name for a new sandbox.
func (f *Fleet) reserve(m *member, base *snapshot) error {
	limit := f.settings.Load().Sandboxes.Max
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case f.closed:
		return errClosed
	case f.named >= limit:
		return abi.Errorf(abi.CodeLimit, "there are %d sandboxes, which is the limit; delete some, or raise sandboxes.max", limit)
	case f.names[m.Name] != nil:
		return abi.Errorf(abi.CodeConflict, "the name %q belongs to the sandbox %s", m.Name, f.names[m.Name].ID)
	case base != nil:
		m.Base = base.ID
		base.uses++
	}
	f.add(m)
	return nil
}

func writeFiles(sb *sandbox.Sandbox, files []File) error {
	for _, file := range files {
		name, err := workspace.Resolve(sb.FS, sb.Abs(file.Path))
		if err == nil {
			err = sb.FS.MkdirAll(path.Dir(name), 0o755)
		}
		if err == nil {
			err = workspace.Replace(sb.FS, name, bytes.NewReader(file.Content), cmp.Or(file.Mode, 0o644))
		}
		if errors.Is(err, syscall.ENOSPC) {
			return err
		} else if err != nil {
			return invalid("files", fmt.Errorf("%.200q cannot be written: %w", file.Path, err))
		}
	}
	return nil
}

// forget removes a stopped sandbox that has no record. It needs its turn.
func (f *Fleet) forget(m *member) {
	m.ports.end()
	f.mu.Lock()
	f.named--
	delete(f.sandboxes, m.ID)
	delete(f.names, m.Name)
	delete(f.tokens, m.TokenHash)
	if m.listed = false; m.expiry != nil {
		m.expiry.Stop()
	}
	base := f.snapshots[m.Base]
	f.mu.Unlock()
	f.discard(f.store.sandbox(m.ID))
	if base != nil {
		f.release(base)
	}
}

// Stop ends a sandbox's processes, after its hooks. Its files stay, and its next request wakes it.
func (f *Fleet) Stop(name string) (Info, error) {
	m, err := f.take(name)
	if err != nil {
		return Info{}, err
	}
	defer m.turn.Unlock()
	f.stop(m, causeRequest)
	return f.describe(m), nil
}

// Delete removes a sandbox with its files. Its snapshots stay.
func (f *Fleet) Delete(name string) error {
	m, err := f.take(name)
	if err != nil {
		return err
	}
	defer m.turn.Unlock()
	return f.delete(m, causeDelete)
}

var errBuiltin = abi.Errorf(abi.CodeConflict, "the default sandbox is set up by sandbox.toml, and cannot be changed or deleted")

func (f *Fleet) delete(m *member, cause stopCause) error {
	if m.builtin {
		return errBuiltin
	}
	f.stop(m, cause)
	if err := os.Remove(f.store.sandbox(m.ID, sandboxFile)); err != nil {
		return storageError("deleting the sandbox", err)
	}
	f.forget(m)
	f.opts.Log.Info("the sandbox was deleted", "sandbox", m.ID, "name", m.Name, "cause", cause.key)
	return nil
}

// Update changes a sandbox's network, labels, lifetime or files.
func (f *Fleet) Update(name string, c Change) (Info, error) {
	m, err := f.take(name)
	if err != nil {
		return Info{}, err
	}
	defer m.turn.Unlock()
	if m.builtin {
		return Info{}, errBuiltin
	}
	changed, err := f.settings.Load().change(m.record, c)
	if err == nil && c.Network != nil && m.run != nil && m.run.gate == nil {
		err = abi.Errorf(abi.CodeConflict, "the sandbox runs on the host's network; stop it to give it rules")
	}
	if err == nil && c.Restore != nil {
		err = f.restore(m, changed, *c.Restore)
	} else if err == nil {
		err = f.save(m, changed)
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
	r.Labels, r.Network, r.OnExpiry = labels, cmp.Or(c.Network, r.Network), cmp.Or(c.OnExpiry, r.OnExpiry)
	if c.Lifetime != nil {
		r.Lifetime = *c.Lifetime
		r.ExpiresAt, err = s.endOf(time.Duration(r.Lifetime))
	} else if c.Extend > 0 && !r.ExpiresAt.IsZero() {
		_, err = s.endOf(max(time.Until(r.ExpiresAt), 0) + time.Duration(c.Extend))
		r.ExpiresAt = r.ExpiresAt.Add(time.Duration(c.Extend))
	}
	t, _ := s.Template(r.Template) // one that is gone allows nothing
	return r, cmp.Or(err, checkExpiry(c.OnExpiry), checkText("labels", labels), s.checkNetwork(t.Network, c.Network))
}

// save puts a record in force. It needs the sandbox's turn.
func (f *Fleet) save(m *member, r record) error {
	if err := writeRecord(f.store.sandbox(m.ID, sandboxFile), r); err != nil {
		return storageError("changing the sandbox", err)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	m.Base, m.Network, m.Labels = r.Base, r.Network, r.Labels
	m.Lifetime, m.ExpiresAt, m.OnExpiry = r.Lifetime, r.ExpiresAt, r.OnExpiry
	f.armExpiry(m)
	return nil
}

// armExpiry needs f.mu.
func (f *Fleet) armExpiry(m *member) {
	if m.expiry != nil {
		m.expiry.Stop()
	}
	if id := m.ID; !m.ExpiresAt.IsZero() {
		m.expiry = time.AfterFunc(time.Until(m.ExpiresAt), func() { f.expire(id) })
	}
}

func (f *Fleet) expire(id string) {
	m, err := f.take(id)
	if err != nil {
		return
	}
	defer m.turn.Unlock()
	if m.ExpiresAt.IsZero() {
		return
	} else if time.Now().Before(m.ExpiresAt) { // it was extended meanwhile, or the clock was set back
		f.mu.Lock()
		defer f.mu.Unlock()
		f.armExpiry(m)
		return
	}
	f.opts.Log.Info("the sandbox has expired", "sandbox", m.ID, "name", m.Name, "cause", causeLifetime.key, "on_expiry", m.OnExpiry)
	f.stop(m, causeLifetime)
	switch changed := m.record; m.OnExpiry {
	case Stop:
		// Under a ceiling, whatever wakes it next gets no more than that.
		if changed.ExpiresAt, err = f.settings.Load().endOf(0); err == nil {
			err = f.save(m, changed)
		}
	case Discard:
		err = f.discardFiles(m)
	default:
		err = f.delete(m, causeLifetime)
	}
	if err != nil {
		f.opts.Log.Warn("a sandbox's lifetime could not be ended", "sandbox", id, "error", err)
	}
}

// renewLifetime gives a sandbox that has outlived its lifetime the same one
// again, if nothing else would ever stop it. It needs the sandbox's turn.
func (f *Fleet) renewLifetime(m *member) error {
	t, _ := f.settings.Load().template(&m.record) // starting it reports a template that is gone
	if !m.ExpiresAt.IsZero() || m.Lifetime == 0 || *t.IdleStop != 0 {
		return nil
	}
	changed := m.record
	changed.ExpiresAt = now().Add(time.Duration(m.Lifetime))
	return f.save(m, changed)
}
