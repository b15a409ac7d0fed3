package fleet

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/sandhost/sandhost/abi"
)

const (
	// discardedDir is where a sandbox's own files wait to be removed.
	discardedDir = "discarded"
	// discardedLifetime is how long the record outlasts the files after [Discard].
	discardedLifetime = 24 * time.Hour
)

// restore saves a changed record, and gives the sandbox the files of a snapshot in place
// of its own; with "" those that it was made from. It needs the sandbox's turn.
func (f *Fleet) restore(m *member, changed record, name string) error {
	if m.run != nil {
		return abi.Errorf(abi.CodeConflict, "the sandbox is running; stop it to restore its files")
	}
	var unneeded *snapshot
	defer func() { f.release(unneeded) }()
	if name != "" {
		base, err := f.useSnapshot(name)
		if err != nil {
			return err
		}
		if unneeded, changed.Base = base, base.ID; base.Workspace != m.Workspace || base.Rooted != m.Rooted {
			return abi.Errorf(abi.CodeInvalid, "the snapshot has another workspace or root filesystem than the sandbox; create a sandbox from it")
		}
	}
	// The files go first, so that no crash leaves them on top of another snapshot.
	files, discarded := f.store.sandbox(m.ID, storeDir), f.store.sandbox(m.ID, discardedDir)
	f.discard(discarded)
	if err := os.Rename(files, discarded); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return storageError("restoring the sandbox", err)
	}
	before := m.Base
	if err := f.save(m, changed); err != nil {
		_ = os.Rename(discarded, files) // the first error says more
		return err
	}
	if name != "" {
		f.mu.Lock()
		unneeded = f.snapshots[before]
		f.mu.Unlock()
	}
	f.discard(discarded)
	// A stopped sandbox can be forked or exported, which reads this folder.
	return storageError("restoring the sandbox", cmp.Or(f.makeLayer(files), f.makeLayer(f.store.sandboxFiles(m.ID))))
}

// discardFiles ends the lifetime of a stopped sandbox with [Discard]. It needs the sandbox's turn.
func (f *Fleet) discardFiles(m *member) error {
	changed := m.record
	ceiling := cmp.Or(time.Duration(f.settings.Load().Sandboxes.MaxLifetime), discardedLifetime)
	changed.ExpiresAt, changed.OnExpiry = now().Add(min(ceiling, discardedLifetime)), Delete
	return f.restore(m, changed, "")
}
