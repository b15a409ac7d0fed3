package fleet

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/workspace/layer"
)

// maxLayers bounds the snapshots that lie on one another, as each slows a
// lookup. The next one has them all linked into a single layer.
const maxLayers = 16

// snapshot is a layer of files that never changes.
type snapshot struct {
	snapshotRecord

	// Under the fleet's lock.
	listed bool
	// uses counts the sandboxes, snapshots and requests that need it. It goes
	// when there is none and it is not listed.
	uses int
	// pending says that its record is not written yet, and wanted that it is to be listed then.
	pending, wanted bool
}

// SnapshotRequest asks for a snapshot.
type SnapshotRequest struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels"`
}

func (r *SnapshotRequest) check() error {
	return cmp.Or(checkName(r.Name, snapshotPrefix), checkText("labels", r.Labels))
}

// findSnapshot needs f.mu.
func (f *Fleet) findSnapshot(name string) (*snapshot, error) {
	if s := f.snapshots[name]; s != nil && s.listed {
		return s, nil
	}
	for _, s := range f.snapshots {
		if s.listed && s.Name == name && name != "" {
			return s, nil
		}
	}
	return nil, abi.Errorf(abi.CodeNotFound, "there is no snapshot %.130q", name)
}

// listedSnapshots needs f.mu.
func (f *Fleet) listedSnapshots() (count int) {
	for _, s := range f.snapshots {
		if s.listed || s.wanted {
			count++
		}
	}
	return count
}

// useSnapshot returns a snapshot, which stays until the caller releases it.
func (f *Fleet) useSnapshot(name string) (*snapshot, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	s, err := f.findSnapshot(name)
	if err == nil {
		s.uses++
	}
	return s, err
}

// useLatest returns the newest snapshot of a sandbox, or nil. The caller releases it.
func (f *Fleet) useLatest(id string, listedOnly bool) (latest *snapshot) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, s := range f.snapshots {
		if s.Source == id && !s.pending && (s.listed || !listedOnly) && (latest == nil || s.CreatedAt.After(latest.CreatedAt)) {
			latest = s
		}
	}
	if latest != nil {
		latest.uses++
	}
	return latest
}

// release gives up a use of a snapshot, which may be nil, and removes what is then needed no more.
func (f *Fleet) release(s *snapshot) {
	for s != nil {
		f.mu.Lock()
		s.uses--
		unused, parent := s.uses == 0 && !s.listed, f.snapshots[s.Parent]
		if unused {
			delete(f.snapshots, s.ID)
		}
		if f.mu.Unlock(); !unused {
			return
		}
		// Its parent must outlast its record.
		if err := os.Remove(f.store.snapshot(s.ID, unlistedFile)); err != nil && !errors.Is(err, os.ErrNotExist) {
			f.opts.Log.Warn("a snapshot that is no longer needed could not be removed", "snapshot", s.ID, "error", err)
			return
		}
		f.discard(f.store.snapshot(s.ID))
		s = parent
	}
}

// chain returns a snapshot that is in use and those below it, the top one first.
func (f *Fleet) chain(id string) (chain []*snapshot) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for s := f.snapshots[id]; s != nil; s = f.snapshots[s.Parent] {
		chain = append(chain, s)
	}
	return chain
}

// Snapshot keeps the files that a sandbox has now.
func (f *Fleet) Snapshot(ctx context.Context, name string, r SnapshotRequest) (SnapshotInfo, error) {
	if err := r.check(); err != nil {
		return SnapshotInfo{}, err
	}
	release, err := f.claim(SnapshotKind, r.Name)
	if err != nil {
		return SnapshotInfo{}, err
	}
	defer release()
	m, err := f.take(name)
	if err != nil {
		return SnapshotInfo{}, err
	}
	defer m.turn.Unlock()
	s, err := f.capture(ctx, m, &r)
	if err != nil {
		return SnapshotInfo{}, err
	}
	defer f.release(s)
	return f.describeSnapshot(s), nil
}

// DeleteSnapshot removes a snapshot. Its files stay for as long as anything is built on them.
func (f *Fleet) DeleteSnapshot(name string) error {
	f.mu.Lock()
	s, err := f.findSnapshot(name)
	if err == nil {
		err = os.Rename(f.store.snapshot(s.ID, snapshotFile), f.store.snapshot(s.ID, unlistedFile))
	}
	if err == nil {
		s.listed, s.uses = false, s.uses+1
	}
	if f.mu.Unlock(); err != nil {
		return storageError("deleting the snapshot", err)
	}
	f.release(s)
	return nil
}

// nextSnapshot returns the record that a snapshot of a sandbox would have.
func (f *Fleet) nextSnapshot(m *member) snapshotRecord {
	s := snapshotRecord{Parent: m.Base, Source: m.ID, Template: m.Template, Workspace: m.Workspace, Rooted: m.Rooted, Isolation: m.Isolation}
	if checkWorkspace(s.Workspace) != nil {
		s.Workspace = usualWorkspace
	}
	return s
}

// build makes a snapshot, which fill gives its files. It is listed if there is a
// request. The caller releases it.
func (f *Fleet) build(planned snapshotRecord, r *SnapshotRequest, fill func(*snapshotRecord) error) (*snapshot, error) {
	planned.Format, planned.ID, planned.CreatedAt = recordFormat, newID(snapshotPrefix+f.mark()), now()
	file := unlistedFile
	if r != nil {
		planned.Name, planned.Labels, file = r.Name, r.Labels, snapshotFile
	}
	s := &snapshot{snapshotRecord: planned, uses: 1, pending: true, wanted: r != nil}
	s.Parent = "" // until it has a use of it
	if err := f.reserveSnapshot(s); err != nil {
		return nil, err
	}
	defer f.busy.Done()
	err := os.Mkdir(f.store.snapshot(s.ID), 0o700)
	if err == nil {
		err = f.makeLayer(f.store.snapshotFiles(s.ID))
	}
	if err == nil {
		err = fill(&planned)
	}
	if err == nil {
		err = writeRecord(f.store.snapshot(s.ID, file), planned)
	}
	f.mu.Lock()
	if err == nil {
		s.snapshotRecord, s.listed, s.pending = planned, s.wanted, false
		if parent := f.snapshots[s.Parent]; parent != nil {
			parent.uses++
		}
	}
	s.wanted = false
	if f.mu.Unlock(); err != nil {
		f.release(s)
		return nil, err
	}
	return s, nil
}

func (f *Fleet) reserveSnapshot(s *snapshot) error {
	limit := f.settings.Load().Sandboxes.MaxSnapshots
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, other := range f.snapshots {
		if s.Name != "" && other.Name == s.Name && (other.listed || other.wanted) {
			return abi.Errorf(abi.CodeConflict, "the name %q belongs to the snapshot %s", s.Name, other.ID)
		}
	}
	if f.closed {
		return errClosed
	} else if s.wanted && f.listedSnapshots() >= limit {
		return abi.Errorf(abi.CodeLimit, "there are %d snapshots, which is the limit; delete some, or raise sandboxes.max_snapshots", limit)
	}
	f.snapshots[s.ID] = s
	f.busy.Add(1)
	return nil
}

// capture needs the sandbox's turn. The caller releases the snapshot.
func (f *Fleet) capture(ctx context.Context, m *member, r *SnapshotRequest) (*snapshot, error) {
	previous := f.useLatest(m.ID, false)
	defer f.release(previous)
	s, err := f.build(f.nextSnapshot(m), r, func(s *snapshotRecord) error {
		result, err := f.copyFiles(ctx, m, s.ID, previous)
		s.Bytes, s.Copied, s.HasLinks = result.Bytes, result.Copied, result.HasLinks
		if err == nil && len(f.chain(s.Parent)) >= maxLayers {
			err = f.mergeLayers(ctx, s)
		}
		if err == nil && result.Unflushed { // now that the sandbox runs on
			err = layer.Flush(f.store.snapshot(s.ID))
		}
		return err
	})
	return s, storageError("taking the snapshot", err)
}

func (f *Fleet) copyFiles(ctx context.Context, m *member, id string, previous *snapshot) (layer.Result, error) {
	w := &work{Fleet: f, Job: layer.Job{Kind: layer.Capture}}
	defer w.close()
	w.hold(ctx, m)
	w.Target, w.Index = w.folder(f.store.snapshotFiles(id)), w.file(f.store.snapshot(id, indexFile), os.O_WRONLY|os.O_CREATE)
	if previous != nil {
		w.Other.Layers, w.OtherIndex = []layer.FD{w.folder(f.store.snapshotFiles(previous.ID))}, w.index(previous)
	}
	return w.run(ctx)
}

// mergeLayers makes an unfinished snapshot stand by itself.
func (f *Fleet) mergeLayers(ctx context.Context, s *snapshotRecord) error {
	files, top := f.store.snapshotFiles(s.ID), f.store.snapshot(s.ID, "top")
	if err := errors.Join(os.Rename(files, top), f.makeLayer(files)); err != nil {
		return err
	}
	w := &work{Fleet: f, Job: layer.Job{Kind: layer.Merge}}
	defer w.close()
	w.Source.Layers, w.Target = append([]layer.FD{w.folder(top)}, w.layers(s.Parent)...), w.folder(files)
	result, err := w.run(ctx)
	s.Parent, s.Bytes, s.HasLinks = "", result.Bytes, result.HasLinks
	return errors.Join(err, removeFolder(top))
}
