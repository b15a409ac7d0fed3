package fleet

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/internal/snapshot"
	"github.com/sandhost/sandhost/runtimes"
)

// loadMemory finds out, while the fleet opens, whether a sandbox is paused or has lost its memory.
func (f *Fleet) loadMemory(m *member) error {
	f.removeImage(f.paths.beside(&m.record, draftImageDir))
	f.removeImage(f.paths.beside(&m.record, usedImageDir))
	dir := f.paths.beside(&m.record, imageDir)
	if _, err := os.Lstat(dir); errors.Is(err, fs.ErrNotExist) {
		m.hint = f.readHint(&m.record)
		return nil
	}
	saved, err := readSaved(dir)
	if err != nil {
		f.setHintLocked(m, lostHint("the sandbox's memory cannot be restored", err))
	}
	if err != nil || m.forgetsPlugins { // a private server's memory was another client's
		return f.dropMemoryLocked(m)
	}
	m.saved = saved
	return nil
}

// voidMemoryLocked renames a sandbox's image, if it has one, so that nothing can start from it again. m.mu must be held.
func (f *Fleet) voidMemoryLocked(m *member) error {
	used := f.paths.beside(&m.record, usedImageDir)
	f.removeImage(used)
	rename := renameDurably
	if m.Format == 0 && !m.builtin { // it has no record yet, so a crash leaves nothing of it
		rename = os.Rename
	}
	if err := rename(f.paths.beside(&m.record, imageDir), used); err != nil && !errors.Is(err, fs.ErrNotExist) {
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
	f.removeImage(f.paths.beside(&m.record, usedImageDir))
	return nil
}

// checkMemoryWish refuses a request that asks in as many words for memory, at a level that cannot save it.
func (s *settings) checkMemoryWish(r *record, wish *bool) error {
	if wish == nil || !*wish || s.levelOf(r).Memory {
		return nil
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
	from, draft := f.snapshots.MemoryFolder(base.ID), f.paths.beside(&m.record, draftImageDir)
	t, _ := f.settings.Load().template(&m.record) // starting it reports a template that is gone
	saved, err := readSaved(from)
	if err == nil {
		err = saved.checkFits(&m.record, t.MachineLimits().Memory)
	}
	if err == nil {
		err = linkImage(from, draft)
	}
	if err == nil {
		err = os.Rename(draft, f.paths.beside(&m.record, imageDir))
	}
	if err != nil {
		f.removeImage(draft)
		f.setHintLocked(m, lostHint("the saved memory cannot be used", err))
		return
	}
	saved.FileBytes = 0 // those files are the snapshot's
	f.setSavedLocked(m, saved)
}

// resumeMachineLocked restores the machine of a sandbox whose image has just been made void. m.mu must be held.
func (f *Fleet) resumeMachineLocked(m *member, r *run, driver runtimes.Driver, spec runtimes.BootSpec, saved *savedMemory) (runtimes.Restored, error) {
	dir := f.paths.beside(&m.record, usedImageDir)
	restorer, able := driver.(runtimes.Restorer)
	if err := saved.checkFits(&m.record, spec.Limits.Memory); err != nil {
		return nil, errCannotRestore(err)
	} else if !able || r.gate == nil {
		return nil, errCannotRestore(errors.New("the sandbox's isolation or network has changed"))
	} else if err := f.tenant.CheckSaved(dir); err != nil { // before any process runs
		return nil, errCannotRestore(err)
	}
	keys, err := os.ReadFile(filepath.Join(dir, authorityFile))
	if err == nil {
		err = r.gate.UseAuthority(keys)
	}
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		err = copyIfThere(filepath.Join(dir, namesFile), f.paths.sandbox(m.ID, namesFile))
	}
	if err != nil {
		return nil, errCannotRestore(err)
	}
	// A shutdown waits for this, and then pauses the sandbox again.
	return restorer.Restore(context.WithoutCancel(f.closing), spec, filepath.Join(dir, machineDir))
}

func errCannotRestore(why error) error { return fmt.Errorf("%w: %w", runtimes.ErrCannotRestore, why) }

// resumeTenantLocked gives a restored machine's processes back to those who held them, and ends the rest. m.mu must be held.
func (f *Fleet) resumeTenantLocked(m *member, r *run, machine runtimes.Restored, saved *savedMemory) error {
	dir := f.paths.beside(&m.record, usedImageDir)
	for _, id := range saved.WarmCommands {
		p, err := machine.TakeProcess(id, new(outputTail), new(outputTail))
		if err != nil {
			return errCannotRestore(err)
		}
		r.warmCommands = append(r.warmCommands, p)
	}
	_, notOwn := os.Lstat(filepath.Join(dir, ownFile))
	if err := f.tenant.Restore(r.Sandbox, dir, notOwn != nil); err != nil {
		return err
	}
	machine.CloseRest()
	return nil
}
