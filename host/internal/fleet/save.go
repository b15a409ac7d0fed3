package fleet

import (
	"cmp"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/host/internal/timeline"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace/layer"
)

// saveTime bounds the waits of a save. The writing itself takes as long as the disk needs.
const saveTime = time.Minute

// releaseTime is how long a machine is given to hand back some of the memory that its processes have freed.
const releaseTime = 500 * time.Millisecond

// checkpoint is a run that stands still, with its memory in the sandbox's draftMemoryDir.
type checkpoint struct {
	savedMemory
	frozen        runtimes.Frozen
	tenant        Saved
	unlockWriters func()
}

// resume lets the run go on.
func (c *checkpoint) resume() {
	c.frozen.Release()
	c.unlockWriters()
	c.tenant.Resume()
}

// setSavingLocked sets [member.saving]. m.mu must be held.
func (f *Fleet) setSavingLocked(m *member, saving bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	m.saving = saving
}

// checkpointLocked saves the memory of a running sandbox. If the image is to last, it must fit the
// sandbox's disk limit. After an error the sandbox runs on. m.mu must be held, and m.saving set.
func (f *Fleet) checkpointLocked(ctx context.Context, m *member, lasts bool) (_ *checkpoint, err error) {
	r, dir := m.run, f.paths.beside(&m.record, draftMemoryDir)
	ctx, cancel := context.WithTimeout(ctx, saveTime)
	defer cancel()
	defer func() {
		if err != nil {
			f.removeMemoryDir(dir)
		}
	}()
	c := &checkpoint{savedMemory: savedMemory{
		Format: savedFormat, Team: m.Team, Isolation: m.Isolation, Workspace: m.Workspace, Rooted: m.Rooted, Image: m.Image,
		Template: m.Template, RootFS: r.rootFS,
		MemoryLimit: r.limits.Memory, StartedAt: r.startedAt,
	}}
	for _, p := range r.warmCommands {
		c.WarmCommands = append(c.WarmCommands, runtimes.IDOf(p))
	}
	if lasts {
		c.FileBytes = r.measureDisk()
		if err := r.checkMemoryFitsDisk(c.FileBytes); err != nil {
			return nil, err
		}
	}
	if err := cmp.Or(os.RemoveAll(dir), os.MkdirAll(filepath.Join(dir, machineDir), 0o700)); err != nil {
		return nil, err
	}
	if c.tenant, err = f.tenant.Save(ctx, r.Sandbox, dir); err != nil {
		return nil, err
	}
	c.HasHooks, c.unlockWriters = f.tenant.HasHooks(r.Sandbox), r.Writers.LockAll()
	if c.frozen, err = r.Machine.(runtimes.Checkpointer).Checkpoint(ctx, filepath.Join(dir, machineDir)); err != nil {
		c.unlockWriters()
		c.tenant.Resume()
		return nil, err
	}
	if m.builtin && lasts {
		c.Files = digestFiles(f.paths.files(&m.record))
	}
	if err = f.saveNetwork(r, dir); err == nil {
		err = c.write(dir)
	}
	if limit := r.limits.Disk; err == nil && lasts && limit > 0 && c.FileBytes+c.Bytes > limit {
		err = errOverDiskLimit(c.Bytes, c.FileBytes, limit)
	}
	if err != nil {
		c.resume()
		return nil, err
	}
	return c, nil
}

func errOverDiskLimit(memory, files, limit int64) error {
	return abi.Errorf(abi.CodeLimit, "the sandbox's memory of %d MiB and its files of %d MiB do not fit its limits.disk of %v; free some of either",
		memory>>20, files>>20, config.Size(limit))
}

// checkMemoryFitsDisk refuses, before anything is written, memory that is far beyond what the disk limit leaves.
// An image can be somewhat smaller than the memory in use, so a close case is decided once it is written.
func (r *run) checkMemoryFitsDisk(fileBytes int64) error {
	meter, ok := r.Machine.(runtimes.Meter)
	if !ok || r.limits.Disk == 0 {
		return nil
	}
	// Memory that has just been freed still counts for a moment, so this waits while the use falls.
	for before := int64(math.MaxInt64); ; time.Sleep(releaseTime) {
		reading, err := meter.Measure()
		if tooLarge := err == nil && fileBytes+reading.Memory*3/4 > r.limits.Disk; !tooLarge {
			return nil
		} else if reading.Memory > before-before/16 {
			return errOverDiskLimit(reading.Memory, fileBytes, r.limits.Disk)
		}
		before = reading.Memory
	}
}

// measureDisk returns what the sandbox's own files take.
func (r *run) measureDisk() int64 {
	if meter, ok := r.Machine.(runtimes.Meter); ok {
		if bytes, err := meter.MeasureDisk(); err == nil {
			return bytes
		}
	}
	return r.Machine.DiskUsed()
}

// saveNetwork adds to an image what its processes may remember of the network: made-up addresses, and a certificate.
func (f *Fleet) saveNetwork(r *run, dir string) error {
	if r.gate == nil {
		return nil
	}
	keys, err := r.gate.SaveAuthority()
	if keys != nil {
		err = os.WriteFile(filepath.Join(dir, authorityFile), keys, 0o600)
	}
	return cmp.Or(err, copyIfThere(f.paths.sandbox(r.ID, namesFile), filepath.Join(dir, namesFile)))
}

// pauseToDiskLocked saves a running sandbox's memory, and ends its run. If it
// cannot be saved, the sandbox runs on. m.mu must be held.
func (f *Fleet) pauseToDiskLocked(ctx context.Context, m *member, cause stopCause) error {
	f.setSavingLocked(m, true)
	defer f.setSavingLocked(m, false)
	r, draft := m.run, f.paths.beside(&m.record, draftMemoryDir)
	if err := f.checkDisk(m.Team); err != nil { // before anything is written
		return err
	}
	c, err := f.checkpointLocked(ctx, m, true)
	if err != nil {
		return stored.Explain("pausing the sandbox", err)
	}
	f.setSavedLocked(m, new(c.savedMemory)) // a pointer into c would keep the whole run in memory
	err = f.undoIfOverQuota(m.Team, func() { f.setSavedLocked(m, nil) })
	if err == nil {
		err = cmp.Or(os.WriteFile(filepath.Join(draft, ownFile), nil, 0o600), flushWithFiles(draft, m.hostFolder))
	}
	if err != nil {
		c.resume()
		f.setSavedLocked(m, nil)
		f.removeMemoryDir(draft)
		return stored.Explain("pausing the sandbox", err)
	}
	f.mu.Lock()
	m.run = nil
	f.mu.Unlock()
	r.Timeline.Note("the sandbox was paused")
	r.Timeline.Close(timeline.Paused) // before its processes seem to end
	r.BeginStop("the sandbox was paused")
	f.closeMachine(r)
	c.unlockWriters()
	c.tenant.End()
	// Only now can no process change the files any more.
	hint := m.hint // a pause that no client asked for must not hide a loss
	if cause == causeRequest || strings.HasPrefix(hint, notPausedHint) {
		hint = ""
	}
	if err = renameDurably(draft, f.paths.beside(&m.record, memoryDir)); err != nil {
		hint = lostHint("its memory could not be saved", err)
		err = errors.Join(err, f.dropMemoryLocked(m))
		f.removeMemoryDir(draft)
	}
	f.opts.Log.Info("the sandbox is paused", "sandbox", m.ID, "name", m.Name, "cause", cause.key, "memory_bytes", c.Bytes)
	f.freeLocked(m, r)
	f.setHintLocked(m, hint)
	return stored.Explain("pausing the sandbox", err)
}

// flushWithFiles brings an image to the disk, with the store beside it and the workspace of the host, which may be on another disk.
func flushWithFiles(image, hostFolder string) error {
	if err := layer.Flush(image); err != nil || hostFolder == "" {
		return err
	}
	folder, err := filepath.EvalSymlinks(hostFolder)
	if err != nil {
		return err
	}
	return layer.Flush(folder)
}

// canSaveLocked reports whether a sandbox runs, at a level whose memory lasts. m.mu must be held.
func (m *member) canSaveLocked() bool { return m.run != nil && m.run.Level.Memory && !m.run.died() }

// pauseOrStopLocked ends the run of a sandbox that must not go on, and keeps its memory if it can. m.mu must be held.
func (f *Fleet) pauseOrStopLocked(m *member, cause stopCause) {
	if !m.canSaveLocked() {
		f.stopRunLocked(m, cause)
	} else if err := f.pauseToDiskLocked(context.Background(), m, cause); err != nil {
		f.opts.Log.Warn("a sandbox could not be paused, so it is stopped", "sandbox", m.ID, "error", err)
		f.stopRunLocked(m, cause)
		f.setHintLocked(m, lostHint(cause.sentence+", as its memory could not be saved", err))
	}
}

// setSavedLocked records that a sandbox has an image, or with nil that it has none. m.mu must be held.
func (f *Fleet) setSavedLocked(m *member, saved *savedMemory) {
	f.mu.Lock()
	defer f.mu.Unlock()
	m.saved = saved
}

// removeMemoryDir removes an image that is a draft or void. It logs a failure, and the server's next start tries again.
func (f *Fleet) removeMemoryDir(dir string) {
	if err := os.RemoveAll(dir); err != nil {
		f.opts.Log.Warn("saved memory that is no longer needed could not be removed", "path", dir, "error", err)
	}
}
