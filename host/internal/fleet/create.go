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
	"strings"
	"syscall"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/snapshot"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/workspace"
)

const tokenPrefix = "sbt_"

// Create makes a sandbox and starts it. Only this reply has its token.
func (f *Fleet) Create(ctx context.Context, r Request) (Info, error) {
	if err := r.check(); err != nil {
		return Info{}, err
	}
	return f.createChecked(ctx, r)
}

// createChecked is [Fleet.Create] for a request that has been checked, or that is the fleet's own.
func (f *Fleet) createChecked(ctx context.Context, r Request) (Info, error) {
	cfg := f.settings.Load()
	owner, name := r.Team, r.Snapshot
	if template := cmp.Or(r.Template, cfg.defaultTemplate(r.Team)); name == "" && cfg.offers(r.Team, template) { // plan reports one that is missing
		owner, name = "", cfg.Templates[template].Snapshot
	}
	var base *snapshot.Record
	if name != "" {
		var err error
		if base, err = f.snapshots.Use(owner, name); err != nil {
			return Info{}, err
		}
		defer f.snapshots.Release(base.ID)
		if len(base.Env) > 0 {
			env := maps.Clone(base.Env)
			maps.Copy(env, r.Env)
			r.Env = env
		}
		if r.Snapshot != "" && cfg.offers(r.Team, base.Template) {
			r.sourcesTemplate, r.Template = r.Template == "", cmp.Or(r.Template, base.Template)
		}
	}
	planned, err := f.plan(r, base)
	if err != nil {
		return Info{}, err
	} else if r.Snapshot == "" && planned.isNamed() && cfg.Templates[planned.Template].Warm != "" {
		return f.createWarm(ctx, r, base)
	}
	return f.create(ctx, planned, base, r)
}

// Fork makes a sandbox from the files that another has now, and its memory if that can be saved.
func (f *Fleet) Fork(ctx context.Context, name string, r Request) (Info, error) {
	if err := r.check(); err != nil {
		return Info{}, err
	}
	planned, base, err := f.planFork(ctx, name, r)
	if err != nil {
		return Info{}, err
	}
	defer f.snapshots.Release(base.ID)
	defer f.snapshots.DropMemory(base.ID)
	return f.create(ctx, planned, base, r)
}

// planFork returns the record of a fork, and the unlisted snapshot that it starts from. The caller releases that.
func (f *Fleet) planFork(ctx context.Context, name string, r Request) (planned record, base *snapshot.Record, err error) {
	m, err := f.lock(name)
	if err != nil {
		return record{}, nil, err
	}
	defer m.mu.Unlock()
	env := map[string]string{}
	maps.Copy(env, m.Env)
	maps.Copy(env, r.Env)
	r.Team, r.sourcesTemplate = m.Team, r.Template == ""
	r.Template, r.Env, r.Limits = cmp.Or(r.Template, m.Template), env, r.Limits.Or(m.Limits)
	r.Network = denyOver(m.Network, r.Network)
	if r.IdleStop = cmp.Or(r.IdleStop, m.IdleStop); r.Network == nil && m.Network != nil {
		r.Network = new(*m.Network)
	}
	r.Lifetime, r.OnExpiry = cmp.Or(r.Lifetime, new(f.settings.Load().forkLifetime(&m.record))), cmp.Or(r.OnExpiry, m.OnExpiry)
	// What would be refused is refused before anything is copied.
	if planned, err = f.plan(r, new(m.nextSnapshot())); err == nil {
		err = f.settings.Load().checkMemoryField(&m.record, r.Memory, m.canSaveLocked() || m.saved != nil)
	}
	if err == nil {
		base, err = f.snapshots.Capture(ctx, m.nextSnapshot(), nil, f.freezerLocked(m, copying{memory: wantsMemory(r.Memory)}))
	}
	return planned, base, err
}

// plan returns the record that a request asks for, if it may have it.
func (f *Fleet) plan(r Request, base *snapshot.Record) (record, error) {
	cfg := f.settings.Load()
	name := cmp.Or(r.Template, cfg.defaultTemplate(r.Team))
	t, _ := cfg.Template(name)
	if r.WidestNetwork {
		r.Network = cfg.widestWith(t.Network, r.Network)
	}
	planned := record{
		ID: stored.NewID(stored.SandboxPrefix + f.mark()), Name: r.Name, Team: r.Team, Template: name, Isolation: t.Isolation, Workspace: cmp.Or(r.Workspace, sandbox.UsualWorkspace),
		Env: r.Env, Limits: r.Limits, Network: r.Network, IdleStop: r.IdleStop, Labels: r.Labels, CreatedAt: stored.Now(), OnExpiry: cmp.Or(r.OnExpiry, Delete),
		Suspension: r.Suspension, Ports: r.Ports, Sampled: r.Sampled,
	}
	switch {
	case f.draining.Load() && planned.isNamed():
		return planned, errDraining
	case r.Team != "" && !cfg.HasTeam(r.Team):
		return planned, cfg.checkTeam(&planned)
	case r.Team != "" && !cfg.offers(r.Team, name): // whether or not there is such a template
		return planned, denied("the team has no template %.64q; teams.%s.templates in sandbox.toml gives it %s", name, r.Team, strings.Join(cfg.templateNames(r.Team), ", "))
	case !cfg.offers("", name):
		return planned, invalid("template", fmt.Errorf("there is no template %.64q in sandbox.toml; the templates are %s", name, strings.Join(cfg.templateNames(""), ", ")))
	case cfg.levelOf(&planned).Unconfined:
		return planned, cfg.errUnconfined()
	case base != nil && r.Workspace != "" && r.Workspace != base.Workspace:
		return planned, invalid("workspace", fmt.Errorf("the snapshot has its workspace at %s", base.Workspace))
	case base != nil:
		planned.Workspace = base.Workspace
	}
	var err error
	if planned.Lifetime = t.Lifetime; r.Lifetime != nil {
		planned.Lifetime = cmp.Or(*r.Lifetime, t.Lifetime)
	}
	if planned.isTeamDefault() {
		planned.Lifetime, planned.OnExpiry = 0, ""
	} else {
		planned.ExpiresAt, err = cfg.endOf(time.Duration(planned.Lifetime))
		err = cmp.Or(err, f.checkDisk(r.Team))
	}
	if err == nil {
		planned.wantedImage, err = cfg.chooseSystem(&planned, r, t, base)
	}
	return planned, cmp.Or(err, cfg.checkMemoryField(&planned, r.Memory, r.Snapshot == "" || base == nil || base.MemoryBytes > 0), cfg.checkLimits(t.Limits, r.Limits), cfg.checkNetwork(t.Network, r.Network))
}

// create stores and starts the sandbox of a planned record, or leaves nothing of it.
func (f *Fleet) create(ctx context.Context, planned record, base *snapshot.Record, r Request) (Info, error) {
	if planned.wantedImage != "" {
		began := time.Now()
		img, err := f.useImage(ctx, &planned, r)
		if err != nil {
			return Info{}, err
		}
		defer f.Images(planned.ImageTeam).Release(img.ID)
		if base == nil && r.Workspace == "" {
			if err := f.followWorkdir(&planned); err != nil {
				return Info{}, err
			}
		}
		if !planned.ExpiresAt.IsZero() { // a pull takes none of its lifetime
			planned.ExpiresAt = planned.ExpiresAt.Add(time.Since(began).Truncate(time.Second))
		}
	}
	if err := f.checkVisible(&planned, base); err != nil {
		return Info{}, err
	}
	release, err := f.claim(Ref{SandboxKind, planned.Name, planned.Team})
	if err != nil {
		return Info{}, err
	}
	defer release()
	releaseRoom, err := f.claimRoom(ctx, &planned)
	if err != nil {
		return Info{}, err
	}
	defer releaseRoom()
	token := tokenPrefix + f.mark() + rand.Text()
	m := &member{record: planned}
	m.TokenHash = hashToken(token)
	if base != nil {
		m.Base = base.ID
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	if err := f.reserve(m); err != nil {
		return Info{}, err
	}
	err = errors.Join(f.retain(&m.record), os.Mkdir(f.paths.sandbox(m.ID), 0o700))
	if err == nil && base != nil && m.isNamed() { // a fork's copy counts from now
		err = f.undoIfOverQuota(m.Team, func() { f.leaveDiskCount(m) })
	}
	if err == nil {
		err = f.keepLinks(m, base, storeDir)
	}
	if err == nil && wantsMemory(r.Memory) {
		f.takeMemoryLocked(m, base)
	}
	if err == nil {
		err = f.startLocked(m)
	}
	if err == nil && r.needsMemory && m.hint != "" {
		err = errStaleWarm
	}
	if err == nil && base != nil && !base.Rooted && m.Rooted {
		err = adoptFiles(m.run.Machine.View())
	}
	if err == nil {
		err = writeFiles(m.run.Sandbox, r.Files)
	}
	if err == nil && len(r.Files) > 0 {
		m.run.recheck() // they may hold certificates that a variable names
	}
	saved := m.record
	if err == nil && !m.warming {
		err = f.write(&saved)
	}
	if err != nil {
		f.stopLocked(m, causeFailedCreate)
		f.forgetLocked(m)
		return Info{}, stored.Explain("creating the sandbox", err)
	}
	f.mu.Lock()
	m.listed, m.Format = true, saved.Format
	f.armExpiryLocked(m)
	f.mu.Unlock()
	info := f.describe(m)
	info.Token = token
	return info, nil
}

// checkVisible refuses a sandbox that would not see all the files of the snapshot that it is made from.
func (f *Fleet) checkVisible(r *record, base *snapshot.Record) error {
	if base == nil || r.Rooted {
		return nil
	}
	return f.snapshots.CheckVisible(f.closing, base, f.settings.Load().levelOf(r), f.mounts(*r, system{})(false))
}

// keepLinks copies a snapshot's hard-linked files into a new store, which is the folder dir of the sandbox.
func (f *Fleet) keepLinks(m *member, base *snapshot.Record, dir string) error {
	if base == nil {
		return nil
	}
	t, _ := f.settings.Load().template(&m.record) // starting it reports a template that is gone
	return f.snapshots.CopyLinks(f.closing, base, f.paths.sandbox(m.ID, dir), t.MachineLimits().Disk)
}

// reserve takes a place and a name for a new sandbox.
func (f *Fleet) reserve(m *member) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return errClosed
	} else if err := f.checkCountLocked(m); err != nil {
		return err
	} else if other := f.names[nameKey{m.Team, m.Name}]; other != nil {
		return abi.Errorf(abi.CodeConflict, "the name %q belongs to the sandbox %s", m.Name, other.ID)
	}
	f.addLocked(m)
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
