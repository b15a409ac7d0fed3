package fleet

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"syscall"

	"github.com/sandhost/sandhost/host/internal/manifest"
	"github.com/sandhost/sandhost/workspace/layer"
)

// archiveManifest is the first member of an archive. A plain tar has none.
type archiveManifest struct {
	Format    int    `json:"format"`
	Workspace string `json:"workspace"`
	Rooted    bool   `json:"rooted,omitempty"`
}

func badArchive(format string, args ...any) error {
	return manifest.BadValue(fmt.Sprintf(format, args...))
}

// ExportSnapshot writes a snapshot's files as a gzipped tar. It calls open for
// the writer once nothing is left to refuse.
func (f *Fleet) ExportSnapshot(ctx context.Context, name string, open func(id string) io.Writer) error {
	s, err := f.useSnapshot(name)
	if err != nil {
		return err
	}
	defer f.release(s)
	return f.export(ctx, s, open(s.ID))
}

// Export is [Fleet.ExportSnapshot] for the files that a sandbox has now.
func (f *Fleet) Export(ctx context.Context, name string, open func(id string) io.Writer) error {
	m, err := f.take(name)
	if err != nil {
		return err
	}
	s, err := f.capture(ctx, m, nil)
	if m.turn.Unlock(); err != nil {
		return err
	}
	defer f.release(s)
	return f.export(ctx, s, open(s.Source))
}

func (f *Fleet) export(ctx context.Context, s *snapshot, to io.Writer) error {
	head, _ := json.Marshal(archiveManifest{recordFormat, s.Workspace, s.Rooted}) // cannot fail
	w := &work{Fleet: f, Job: layer.Job{Kind: layer.Export, Manifest: string(head) + "\n", Marks: s.Rooted}}
	defer w.close()
	packed, pipe, err := os.Pipe()
	if err != nil {
		return err
	}
	w.Source.Layers, w.Target = w.layers(s.ID), layer.FD(pipe.Fd())
	sent := make(chan error)
	go func() {
		_, err := io.Copy(to, packed)
		sent <- errors.Join(err, packed.Close())
	}()
	_, err = w.run(ctx)
	return cmp.Or(pipe.Close(), <-sent, err)
}

// Import makes a snapshot of an archive: an export, or a tar, gzipped or not,
// of a project or with the paths of a sandbox.
func (f *Fleet) Import(ctx context.Context, archive io.Reader, r SnapshotRequest) (SnapshotInfo, error) {
	if err := r.check(); err != nil {
		return SnapshotInfo{}, err
	}
	s, err := f.build(snapshotRecord{}, &r, func(s *snapshotRecord) error {
		result, err := f.unpack(ctx, archive, f.store.snapshotFiles(s.ID))
		if err == nil && result.Manifest == "" {
			err = f.placePlainArchive(ctx, s.ID)
		}
		if err != nil {
			return err
		}
		head := archiveManifest{Format: recordFormat, Workspace: usualWorkspace}
		if err := json.Unmarshal([]byte(cmp.Or(result.Manifest, "{}")), &head); err != nil {
			return badArchive("the archive's manifest is damaged: %v", err)
		} else if head.Format != recordFormat {
			return badArchive("the archive has format %d, and this Sandhost reads format %d; upgrade it", head.Format, recordFormat)
		} else if err := checkWorkspace(head.Workspace); err != nil {
			return badArchive("the archive's workspace %v", err)
		}
		s.Workspace, s.Rooted, s.Bytes, s.Copied = head.Workspace, head.Rooted, result.Bytes, result.Copied
		s.HasLinks = result.HasLinks
		return layer.Flush(f.store.snapshot(s.ID))
	})
	if err != nil {
		return SnapshotInfo{}, storageError("importing the archive", err)
	}
	defer f.release(s)
	return f.describeSnapshot(s), nil
}

func (f *Fleet) unpack(ctx context.Context, archive io.Reader, into string) (layer.Result, error) {
	limit := f.settings.Load().Limits.Upload
	w := &work{Fleet: f, Job: layer.Job{Kind: layer.Import, Limit: int64(limit)}}
	defer w.close()
	pipe, packed, err := os.Pipe()
	if err != nil {
		return layer.Result{}, err
	}
	w.Target, w.Stream = w.folder(into), layer.FD(pipe.Fd())
	received := make(chan error)
	go func() {
		_, err := io.Copy(packed, archive)
		if _ = packed.Close(); errors.Is(err, syscall.EPIPE) {
			err = nil // the job has stopped reading, and says why
		}
		received <- err
	}()
	result, err := w.run(ctx)
	switch failed := errors.Join(pipe.Close(), <-received); {
	case failed != nil:
		return result, fmt.Errorf("reading it: %w", failed)
	case errors.Is(err, syscall.EFBIG):
		return result, badArchive("the archive unpacks to more than %v, which is limits.upload", limit)
	case errors.Is(err, syscall.EINVAL):
		return result, badArchive("%v", err)
	}
	return result, err
}

// Changes is how a sandbox's files differ from a snapshot's.
type Changes struct {
	// Since is the snapshot, unless it is not listed or there is none.
	Since     string         `json:"since,omitempty"`
	Changes   []layer.Change `json:"changes"`
	Truncated bool           `json:"truncated"`
}

// Changes lists up to limit changes since a snapshot. By default that is the
// sandbox's latest, or else what it was made from.
func (f *Fleet) Changes(ctx context.Context, name, since string, limit int) (Changes, error) {
	m, err := f.take(name)
	if err != nil {
		return Changes{}, err
	}
	defer m.turn.Unlock()
	var before *snapshot
	if since == "" {
		before = f.useLatest(m.ID, true)
	} else if before, err = f.useSnapshot(since); err != nil {
		return Changes{}, err
	}
	defer f.release(before)
	changes, beforeID := Changes{Since: f.describe(m).Snapshot}, m.Base
	if before != nil {
		changes.Since, beforeID = before.ID, before.ID
	}

	w := &work{Fleet: f, Job: layer.Job{Kind: layer.Compare, Limit: int64(limit)}}
	defer w.close()
	w.hold(ctx, m)
	w.Source.Layers, w.Other.Layers = append(w.Source.Layers, w.layers(m.Base)...), w.layers(beforeID)
	if before != nil && before.Source == m.ID {
		w.OtherIndex = w.index(before)
	}
	w.Other.Skip, w.Given = w.Source.Skip, ownFolders(w.nextSnapshot(m).Workspace)
	cfg := f.settings.Load()
	if t, err := cfg.template(&m.record); err == nil && t.RootFS != "" {
		if driver, err := f.drivers.get(ctx, cfg.levelOf(&m.record)); err == nil {
			root := w.keep(driver.Layers().OpenTree(t.RootFS))
			w.Source.Layers, w.Other.Layers = append(w.Source.Layers, root), append(w.Other.Layers, root)
		}
	}
	result, err := w.run(ctx)
	changes.Changes, changes.Truncated = append([]layer.Change{}, result.Changes...), result.Truncated
	return changes, storageError("comparing the files", err)
}
