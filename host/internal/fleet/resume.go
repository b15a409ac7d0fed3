package fleet

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/snapshot"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace/layer"
)

// loadMemory finds out, while the fleet opens, whether a sandbox is paused or has lost its memory.
func (f *Fleet) loadMemory(m *member) error {
	f.removeMemoryDir(f.paths.beside(&m.record, draftMemoryDir))
	f.removeMemoryDir(f.paths.beside(&m.record, usedMemoryDir))
	dir := f.paths.beside(&m.record, memoryDir)
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		m.hint = f.readHint(&m.record)
		return nil
	}
	saved, err := readSaved(dir)
	if err == nil && m.builtin && saved.Files != digestFiles(f.paths.files(&m.record)) {
		err = errors.New("its files have changed since the pause, as they do when an older Sandhost runs it")
	}
	if isPassing(err) {
		return err
	} else if err != nil {
		f.setHintLocked(m, lostHint("the sandbox's memory cannot be restored", err))
	}
	if err != nil || m.forgetsPlugins { // a private server's memory was another client's
		return f.dropMemoryLocked(m)
	}
	m.saved = saved
	if hint := f.readHint(&m.record); hint != crashHint {
		m.hint = hint
	}
	return nil
}

// dropOtherDefaultMemory removes what the default sandbox has saved under other values of sandbox.image. They share its workspace, which is about to change.
func (f *Fleet) dropOtherDefaultMemory(r *record) (err error) {
	entries, _ := os.ReadDir(f.paths.sandbox(r.ID)) // there may be no folder yet
	folders := []string{""}
	for _, entry := range entries {
		if entry.IsDir() && strings.HasPrefix(entry.Name(), imageFolderPrefix) {
			folders = append(folders, entry.Name())
		}
	}
	for _, folder := range folders {
		other := &member{record: *r}
		other.storeFolder = folder
		if _, absent := os.Lstat(f.paths.beside(&other.record, memoryDir)); absent == nil && folder != r.storeFolder {
			f.setHintLocked(other, "its memory was dropped when the server ran with another sandbox.image"+onlyFiles)
			err = errors.Join(err, f.dropMemoryLocked(other))
		}
	}
	return err
}

// undoVoidLocked gives back the image that [Fleet.voidMemoryLocked] has just renamed. No process may have run since. m.mu must be held.
func (f *Fleet) undoVoidLocked(m *member) error {
	return renameDurably(f.paths.beside(&m.record, usedMemoryDir), f.paths.beside(&m.record, memoryDir))
}

// voidMemoryLocked renames a sandbox's image, if it has one, so that nothing can start from it again. m.mu must be held.
func (f *Fleet) voidMemoryLocked(m *member) error {
	used := f.paths.beside(&m.record, usedMemoryDir)
	f.removeMemoryDir(used)
	rename := renameDurably
	if m.Format == 0 && !m.builtin { // it has no record yet, so a crash leaves nothing of it
		rename = os.Rename
	}
	if err := rename(f.paths.beside(&m.record, memoryDir), used); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

// dropMemoryLocked turns a sandbox that is paused on disk into a stopped one. m.mu must be held.
func (f *Fleet) dropMemoryLocked(m *member) error {
	if err := f.voidMemoryLocked(m); err != nil {
		return err
	}
	f.setSavedLocked(m, nil)
	f.removeMemoryDir(f.paths.beside(&m.record, usedMemoryDir))
	return nil
}

// checkMemoryField refuses "memory": true at a level that cannot save memory, or if the source has none.
func (s *settings) checkMemoryField(r *record, wish *bool, sourceHasIt bool) error {
	switch {
	case wish == nil || !*wish:
		return nil
	case s.levelOf(r).Memory && sourceHasIt:
		return nil
	case s.levelOf(r).Memory:
		return abi.Errorf(abi.CodeConflict, `"memory": true needs a sandbox that runs or is paused, or a snapshot that has memory`)
	}
	able := s.Levels().Where(func(l runtimes.Level) bool { return l.Memory })
	return abi.Errorf(abi.CodeUnsupported, `"memory": true needs isolation %s, and the sandbox has %q`, able.AnyOf(), r.Isolation)
}

// wantsMemory reports whether a request leaves memory in, as it does unless it says false.
func wantsMemory(wish *bool) bool { return wish == nil || *wish }

// takeMemoryLocked makes a stopped sandbox that has just got a snapshot's files a paused one,
// with that snapshot's memory. If it cannot have that, it gets a hint. m.mu must be held.
func (f *Fleet) takeMemoryLocked(m *member, base *snapshot.Record) {
	if base == nil || base.MemoryBytes == 0 {
		return
	}
	from, draft := f.snapshots.MemoryFolder(base.ID), f.paths.beside(&m.record, draftMemoryDir)
	saved, err := readSaved(from)
	if err == nil {
		err = saved.checkFits(f.settings.Load(), &m.record)
	}
	if err == nil {
		err = linkMemory(from, draft)
	}
	rename := os.Rename
	if err == nil && m.Format != 0 { // after a rollback it can stay paused, unlike a new sandbox, which has no record yet
		rename, err = renameDurably, layer.Flush(draft)
	}
	if err == nil {
		err = rename(draft, f.paths.beside(&m.record, memoryDir))
	}
	if err != nil {
		f.removeMemoryDir(draft)
		f.setHintLocked(m, lostHint("the saved memory cannot be used", err))
		return
	}
	saved.FileBytes = 0 // those files are the snapshot's
	f.setSavedLocked(m, saved)
}

// restoreMachineLocked restores the machine of a sandbox whose image has just been made void. m.mu must be held.
func (f *Fleet) restoreMachineLocked(m *member, r *run, driver runtimes.Driver, spec runtimes.BootSpec, saved *savedMemory) (runtimes.Restored, error) {
	dir := f.paths.beside(&m.record, usedMemoryDir)
	restorer, able := driver.(runtimes.Restorer)
	if err := saved.checkFits(f.settings.Load(), &m.record); err != nil {
		return nil, errCannotRestore(err)
	} else if !able || r.gate == nil {
		return nil, errCannotRestore(errors.New("the sandbox's isolation or network has changed"))
	} else if err := f.tenant.CheckSaved(dir); isPassing(err) {
		return nil, err
	} else if err != nil {
		return nil, errCannotRestore(err)
	}
	keys, err := os.ReadFile(filepath.Join(dir, authorityFile))
	if err == nil {
		err = r.gate.UseAuthority(keys)
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = copyIfThere(filepath.Join(dir, namesFile), f.paths.sandbox(m.ID, namesFile))
	}
	if isPassing(err) {
		return nil, err
	} else if err != nil {
		return nil, errCannotRestore(err)
	}
	// A shutdown waits for this, and then pauses the sandbox again.
	return restorer.Restore(context.WithoutCancel(f.closing), spec, filepath.Join(dir, machineDir))
}

func errCannotRestore(why error) error { return fmt.Errorf("%w: %w", runtimes.ErrCannotRestore, why) }

// restoreTenantLocked gives a restored machine's processes back to those who held them, and ends the rest. m.mu must be held.
func (f *Fleet) restoreTenantLocked(m *member, r *run, machine runtimes.Restored, saved *savedMemory) error {
	dir := f.paths.beside(&m.record, usedMemoryDir)
	for _, id := range saved.WarmCommands {
		p, err := machine.TakeProcess(id, new(outputTail), new(outputTail))
		if err != nil {
			return errCannotRestore(err)
		}
		r.warmCommands = append(r.warmCommands, p)
	}
	_, err := os.Lstat(filepath.Join(dir, ownFile))
	isCopy := err != nil // if in doubt, as a copy has fewer rights
	if err := f.tenant.Restore(r.Sandbox, dir, isCopy); err != nil {
		return err
	}
	machine.CloseRest()
	return nil
}
