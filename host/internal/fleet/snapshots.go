package fleet

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"syscall"

	"github.com/sandhost/sandhost/host/internal/sandbox"
	"github.com/sandhost/sandhost/host/internal/snapshot"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/host/internal/trust"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
	"github.com/sandhost/sandhost/workspace/layer"
)

// Snapshots returns the server's snapshots. The fleet itself has only what needs a sandbox.
func (f *Fleet) Snapshots() *snapshot.Store { return f.snapshots }

// Snapshot keeps the files that a sandbox has now, and its memory if that can be saved.
func (f *Fleet) Snapshot(ctx context.Context, id string, r snapshot.Request) (snapshot.Info, error) {
	if err := r.Check(); err != nil {
		return snapshot.Info{}, err
	}
	team := f.TeamOf(id)
	if err := f.checkDisk(team); err != nil {
		return snapshot.Info{}, err
	}
	release, err := f.claim(Ref{SnapshotKind, r.Name, team})
	if err != nil {
		return snapshot.Info{}, err
	}
	defer release()
	made, err := f.capture(ctx, id, &r)
	if err != nil {
		return snapshot.Info{}, err
	}
	defer f.snapshots.Release(made.ID)
	return f.keepSnapshot(f.snapshots.Describe(made))
}

// keepSnapshot deletes a new snapshot again if its team has no room for it.
func (f *Fleet) keepSnapshot(info snapshot.Info) (snapshot.Info, error) {
	var undone error
	if err := f.undoIfOverQuota(info.Team, func() { undone = f.snapshots.Delete(info.ID) }); err != nil {
		return snapshot.Info{}, errors.Join(err, undone)
	}
	return info, nil
}

// Import makes a team's snapshot of an archive. Unless imageName is "", that image takes the place of the archive's.
func (f *Fleet) Import(ctx context.Context, team string, archive io.Reader, r snapshot.Request, imageName string) (snapshot.Info, error) {
	to := snapshot.Destination{Team: team}
	if imageName != "" {
		owner := f.imageOwner(team, imageName)
		img, err := f.Images(owner).Use(ctx, imageName, nil)
		if err != nil {
			return snapshot.Info{}, err
		}
		defer f.Images(owner).Release(img.ID)
		to.Over = snapshot.ImageRef{ID: img.ID, Name: imageName, Team: owner}
	}
	for _, name := range f.settings.Load().givenImages(team) {
		if given, err := f.Images("").Describe(name); err == nil {
			to.Given = append(to.Given, given.ID)
		}
	}
	endTurn, err := f.awaitImportTurn(ctx, team)
	if err != nil {
		return snapshot.Info{}, err
	}
	defer endTurn()
	to.Room, to.Full = f.diskRoom(team)
	info, err := f.snapshots.Import(ctx, archive, r, to)
	if err != nil {
		return info, err
	}
	return f.keepSnapshot(info)
}

// Export is [snapshot.Store.Export] for the files that a sandbox has now.
func (f *Fleet) Export(ctx context.Context, name string, open func(id string) io.Writer) error {
	made, err := f.capture(ctx, name, nil)
	if err != nil {
		return err
	}
	defer f.snapshots.Release(made.ID)
	return f.snapshots.Pack(ctx, made, open(made.Source))
}

// capture makes a snapshot of a sandbox, which is listed if there is a request. The caller releases it.
func (f *Fleet) capture(ctx context.Context, name string, r *snapshot.Request) (*snapshot.Record, error) {
	m, err := f.lock(name)
	if err != nil {
		return nil, err
	}
	defer m.mu.Unlock()
	planned, how := m.nextSnapshot(), copying{}
	if r != nil {
		if err := f.settings.Load().checkMemoryField(&m.record, r.Memory, m.canSaveLocked() || m.saved != nil); err != nil {
			return nil, err
		} else if r.KeepEnv {
			planned.Env = m.Env
		}
		how = copying{memory: wantsMemory(r.Memory), lasts: true}
	}
	return f.snapshots.Capture(ctx, planned, r, f.freezerLocked(m, how))
}

// Changes lists up to limit changes to a sandbox's files since a snapshot, or with "" since its latest.
func (f *Fleet) Changes(ctx context.Context, name, since string, limit int) (snapshot.Changes, error) {
	m, err := f.lock(name)
	if err != nil {
		return snapshot.Changes{}, err
	}
	defer m.mu.Unlock()
	cfg, c := f.settings.Load(), snapshot.Comparison{Sandbox: m.nextSnapshot(), Since: since, Limit: limit}
	// A sandbox that cannot start can still be compared, without its root filesystem.
	if t, err := cfg.template(&m.record); err == nil && t.RootFS != "" {
		if driver, err := f.drivers.get(ctx, cfg.levelOf(&m.record)); err == nil {
			if c.RootFS, err = driver.Layers().OpenTree(t.RootFS); err != nil {
				return snapshot.Changes{}, stored.Explain("comparing the files", err)
			}
			defer syscall.Close(int(c.RootFS))
		}
	}
	if m.Image != "" {
		img, err := f.Images(m.ImageTeam).Get(m.Image)
		if err != nil {
			return snapshot.Changes{}, err
		}
		c.ImageLayers = f.Images(m.ImageTeam).Folders(img)
	}
	return f.snapshots.Compare(ctx, c, f.freezerLocked(m, copying{}))
}

// nextSnapshot returns the record that a snapshot of the sandbox would have.
func (r *record) nextSnapshot() snapshot.Record {
	s := snapshot.Record{Team: r.Team, Parent: r.Base, Source: r.ID, Template: r.Template, Workspace: r.Workspace, Isolation: r.Isolation}
	s.Rooted, s.Image, s.ImageName, s.ImageTeam = r.Rooted, r.Image, r.ImageName, r.ImageTeam
	if r.hostFolder != "" && sandbox.CheckWorkspace(s.Workspace) != nil {
		s.Workspace = sandbox.UsualWorkspace
	}
	return s
}

// copying says whether a copy of a sandbox is to have its memory, and whether that is kept beyond the start of one fork.
type copying struct{ memory, lasts bool }

// freezeWithMemoryLocked is [member.freezeLocked] for a copy that gets the sandbox's memory, which it puts in source.
// m.mu must be held until the release.
func (f *Fleet) freezeWithMemoryLocked(ctx context.Context, m *member, lasts bool, source *snapshot.Source) (runtimes.Frozen, error) {
	f.setSavingLocked(m, true)
	c, err := f.checkpointLocked(ctx, m, lasts)
	if err != nil {
		f.setSavingLocked(m, false)
		return runtimes.Frozen{}, fmt.Errorf(`%w; "memory": false copies only the files`, err)
	}
	frozen, draft := c.frozen, f.paths.beside(&m.record, draftMemoryDir)
	source.Memory, source.MemoryBytes = draft, c.Bytes
	frozen.Release = func() {
		c.resume()
		f.setSavingLocked(m, false)
		f.removeMemoryDir(draft)
	}
	return frozen, nil
}

// freezerLocked returns the function with which the snapshot store holds a
// sandbox still, to read its upper layer. m.mu must be held until the release.
func (f *Fleet) freezerLocked(m *member, how copying) snapshot.Freeze {
	return func(ctx context.Context) (snapshot.Source, error) {
		cfg := f.settings.Load()
		level := cfg.levelOf(&m.record)
		source := snapshot.Source{Dir: f.paths.files(&m.record), Release: func() {}}
		if level.Unconfined {
			return source, cfg.errUnconfined()
		}
		// Only a running machine shows a folder of the host without what is hidden in it.
		if m.hostFolder != "" {
			if err := f.startLocked(m); err != nil {
				return source, err
			}
		}
		if m.run != nil {
			var frozen runtimes.Frozen
			var err error
			if how.memory && m.canSaveLocked() {
				frozen, err = f.freezeWithMemoryLocked(ctx, m, how.lasts, &source)
			} else {
				frozen, err = m.freezeLocked(ctx)
			}
			if err != nil {
				return source, err
			}
			source.Release = frozen.Release
			source.View = layer.View{Skip: frozen.MountPoints, Graft: frozen.Shared, GraftAt: m.Workspace}
			if to := m.nextSnapshot().Workspace; to != m.Workspace {
				if err := f.moveWorkspace(&source, to); err != nil {
					frozen.Release()
					return source, err
				}
			}
		} else if level.MountPoints != nil {
			t, _ := cfg.template(&m.record)    // a sandbox that cannot start can still be copied
			sys, _ := f.systemOf(&m.record, t) // likewise
			source.View.Skip = append(level.MountPoints(f.mounts(m.record, sys)(false)), trust.MountPoints...)
		}
		if how.memory && m.saved != nil {
			draft := f.paths.beside(&m.record, draftMemoryDir)
			source.Memory, source.MemoryBytes, source.Release = draft, m.saved.Bytes, func() { f.removeMemoryDir(draft) }
			if err := linkMemory(f.paths.beside(&m.record, memoryDir), draft); err != nil {
				source.Release()
				return source, err
			}
		}
		source.View.SkipNames = workspace.Drafts(f.paths.sandbox(m.ID, notesDir))
		return source, nil
	}
}

// moveWorkspace has a workspace that lies among the system's folders appear at another path in a copy.
func (f *Fleet) moveWorkspace(source *snapshot.Source, to string) error {
	view, from := &source.View, source.View.GraftAt
	if err := f.makeLayer(filepath.Join(source.Dir, to)); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	for i, name := range view.Skip {
		if rest, err := filepath.Rel(from, name); err == nil && filepath.IsLocal(rest) {
			view.Skip[i] = filepath.Join(to, rest)
		}
	}
	view.GraftAt, view.Skip = to, append(view.Skip, from)
	return nil
}

func (f *Fleet) makeLayer(name string) error { return stored.MakeLayer(f.drivers.own.Layers(), name) }
