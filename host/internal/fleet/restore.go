package fleet

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/stored"
)

const (
	// discardedDir is where a sandbox's own files wait to be removed.
	discardedDir = "discarded"
	// discardedLifetime is how long the record outlasts the files after [Discard].
	discardedLifetime = 24 * time.Hour
)

// restoreLocked saves a changed record, and gives the sandbox the files of a snapshot in place
// of its own; with "" those that it was made from. m.mu must be held.
func (f *Fleet) restoreLocked(m *member, changed record, name string) error {
	if m.run != nil {
		return abi.Errorf(abi.CodeConflict, "the sandbox is running; stop it to restore its files")
	}
	var unneeded string // the snapshot that has a use too many
	defer func() { f.snapshots.Release(unneeded) }()
	if name != "" {
		base, err := f.snapshots.Use(name)
		if err != nil {
			return err
		}
		if unneeded, changed.Base = base.ID, base.ID; base.Workspace != m.Workspace || base.Rooted != m.Rooted {
			return abi.Errorf(abi.CodeInvalid, "the snapshot has another workspace or root filesystem than the sandbox; create a sandbox from it")
		}
	}
	// The files go first, so that no crash leaves them on top of another snapshot.
	files, discarded := f.paths.sandbox(m.ID, storeDir), f.paths.sandbox(m.ID, discardedDir)
	stored.Discard(f.opts.Log, discarded)
	if err := os.Rename(files, discarded); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return stored.Explain("restoring the sandbox", err)
	}
	before := m.Base
	if err := f.saveLocked(m, changed); err != nil {
		_ = os.Rename(discarded, files) // the first error says more
		return err
	}
	if name != "" {
		unneeded = before
	}
	stored.Discard(f.opts.Log, discarded)
	// A stopped sandbox can be forked or exported, which reads this folder.
	return stored.Explain("restoring the sandbox", cmp.Or(f.makeLayer(files), f.makeLayer(f.paths.files(m.ID))))
}

// discardFilesLocked ends the lifetime of a stopped sandbox with [Discard]. m.mu must be held.
func (f *Fleet) discardFilesLocked(m *member) error {
	changed := m.record
	ceiling := cmp.Or(time.Duration(f.settings.Load().Sandboxes.MaxLifetime), discardedLifetime)
	changed.ExpiresAt, changed.OnExpiry = stored.Now().Add(min(ceiling, discardedLifetime)), Delete
	return f.restoreLocked(m, changed, "")
}
