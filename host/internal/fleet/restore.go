package fleet

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"strconv"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/snapshot"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/runtimes"
)

const (
	// discardedDir is where a sandbox's old store waits to be removed.
	discardedDir = "discarded"
	// discardedLifetime is how long the record outlasts the files after [Discard].
	discardedLifetime = 24 * time.Hour
)

var errDiscarded = abi.Errorf(abi.CodeConflict, "the sandbox's lifetime has ended and its files were discarded; give it a new lifetime to use it again")

// stagedDir is where the new store of a sandbox's nth restore is prepared.
func stagedDir(n int) string { return "staged-" + strconv.Itoa(n) }

var causeRollback = stopCause{key: "rollback", sentence: "the sandbox was rolled back to a snapshot by a request"}

// Rollback gives a sandbox the files of a snapshot in place of its own, and that snapshot's processes unless memory
// is false. It keeps its id, token and settings. If it was running, it runs again.
func (f *Fleet) Rollback(name, to string, memory *bool) (Info, error) {
	m, err := f.lock(name)
	if err != nil {
		return Info{}, err
	}
	defer m.mu.Unlock()
	if m.builtin {
		return Info{}, errBuiltin
	}
	wasRunning := m.run != nil && m.paused == nil
	err = f.rollBackLocked(m, m.record, to, memory)
	if err == nil && wasRunning {
		err = f.startLocked(m)
	}
	if err != nil {
		return Info{}, err
	}
	return f.describe(m), nil
}

// restoreLocked saves a changed record, and gives a sandbox that does not run the files and memory
// of the named snapshot in place of its own. With "" it discards them. m.mu must be held.
func (f *Fleet) restoreLocked(m *member, changed record, name string) error {
	if m.run != nil {
		return abi.Errorf(abi.CodeConflict, "the sandbox is running; stop it to restore its files")
	} else if name == "" {
		return f.discardFilesLocked(m, changed)
	}
	return f.rollBackLocked(m, changed, name, nil)
}

// rollBackLocked saves a changed record, and leaves the sandbox stopped or paused, as the named snapshot has it. m.mu must be held.
func (f *Fleet) rollBackLocked(m *member, changed record, name string, memory *bool) error {
	base, err := f.snapshots.Use(m.Team, name)
	if err != nil {
		return err
	}
	before := m.Base
	// Release the old base if the restore was saved, and otherwise the new base.
	defer func() {
		if m.Base == base.ID {
			f.snapshots.Release(before)
		} else {
			f.snapshots.Release(base.ID)
		}
	}()
	if base.Workspace != m.Workspace || base.Rooted != m.Rooted || base.Image != m.Image {
		return abi.Errorf(abi.CodeInvalid, "the snapshot has another workspace or image than the sandbox; create a sandbox from it")
	} else if err := f.checkVisible(&m.record, base); err != nil {
		return err
	} else if err := f.settings.Load().checkMemoryField(&m.record, memory, base.MemoryBytes > 0); err != nil {
		return err
	}
	if changed.Discarded { // the day for which its record was kept is no lifetime
		changed.ExpiresAt, changed.OnExpiry, changed.Discarded = time.Time{}, Discard, false
	}
	changed.Base = base.ID
	err = f.replaceStoreLocked(m, changed, base)
	if err == nil && wantsMemory(memory) {
		f.takeMemoryLocked(m, base)
	}
	f.setHintLocked(m, m.hint) // in place of the mark that replaceStoreLocked leaves for a crash
	return err
}

// discardFilesLocked drops what a stopped sandbox has written, and keeps its record for a day. m.mu must be held.
func (f *Fleet) discardFilesLocked(m *member, changed record) error {
	ceiling := cmp.Or(time.Duration(f.settings.Load().Sandboxes.MaxLifetime), discardedLifetime)
	changed.ExpiresAt, changed.OnExpiry, changed.Discarded = stored.Now().Add(min(ceiling, discardedLifetime)), Delete, true
	err := f.replaceStoreLocked(m, changed, f.snapshots.Retained(m.Base))
	f.setHintLocked(m, m.hint) // as after a rollback
	if err != nil {
		return err
	}
	return stored.Explain("discarding the sandbox's timeline", f.removeTimelines(m.ID)) // its output may quote the files
}

// replaceStoreLocked gives a sandbox an empty store over base. Saving the record
// decides it: a crash before that changes nothing, and after it the next start
// finishes the swap. m.mu must be held.
func (f *Fleet) replaceStoreLocked(m *member, changed record, base *snapshot.Record) error {
	changed.Restores++
	staged := stagedDir(changed.Restores)
	f.discard(f.paths.sandbox(m.ID, staged)) // from an attempt that failed
	err := f.keepLinks(m, base, staged)
	if err == nil && (base == nil || !base.HasLinks) { // a stopped sandbox can be forked or exported, which reads this folder
		err = cmp.Or(f.makeLayer(f.paths.sandbox(m.ID, staged)), f.makeLayer(f.paths.sandbox(m.ID, staged, runtimes.FilesDir)))
	}
	if err == nil { // only now that the new files are staged
		err = f.endMemoryAndSaveLocked(m, changed)
	}
	if err == nil {
		f.tenant.Forget(m.ID)
	}
	err = cmp.Or(err, f.finishRestore(m))
	f.mu.Lock()
	defer f.mu.Unlock()
	m.disk.settled = false
	return stored.Explain("restoring the sandbox", err)
}

// endMemoryAndSaveLocked ends the processes and memory that fit only a sandbox's old files, and then saves the record that replaces those.
// If the save fails, a sandbox that was paused on disk stays so. m.mu must be held.
func (f *Fleet) endMemoryAndSaveLocked(m *member, changed record) error {
	ran := m.run != nil
	f.stopRunLocked(m, causeRollback)
	if f.settings.Load().levelOf(&m.record).Memory {
		f.markRunning(&m.record)
	}
	defer f.removeMemoryDir(f.paths.beside(&m.record, usedMemoryDir))
	err := f.voidMemoryLocked(m)
	if err == nil {
		err = f.saveLocked(m, changed)
	}
	lost := ran || m.saved != nil
	if err != nil && (!lost || m.saved != nil && f.undoVoidLocked(m) == nil) {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	m.saved, m.hint = nil, ""
	if err != nil {
		m.hint = lostHint("the sandbox was stopped for a rollback that failed", err)
	}
	return err
}

// finishRestore puts in place the store that the record's latest restore has
// staged, if it is still waiting, and clears away what other restores have left.
func (f *Fleet) finishRestore(m *member) error {
	store, staged, discarded := f.paths.sandbox(m.ID, storeDir), f.paths.sandbox(m.ID, stagedDir(m.Restores)), f.paths.sandbox(m.ID, discardedDir)
	f.discard(f.paths.sandbox(m.ID, stagedDir(m.Restores+1)))
	f.discard(discarded)
	if _, err := os.Lstat(staged); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	// Hooks and sessions' variables belong to the old files.
	if err := os.RemoveAll(f.paths.sandbox(m.ID, pluginsDir)); err != nil {
		return err
	}
	if err := os.Rename(store, discarded); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	defer f.discard(discarded)
	return os.Rename(staged, store)
}
