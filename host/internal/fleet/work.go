package fleet

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/sandhost/sandhost/workspace"
	"github.com/sandhost/sandhost/workspace/layer"
)

// work is a job on layers, and what is held open for it. After the first
// failure to open something, run returns that.
type work struct {
	*Fleet
	layer.Job
	err     error
	release []func()
}

func (w *work) close() {
	for _, release := range slices.Backward(w.release) {
		release()
	}
}

func (w *work) keep(fd layer.FD, err error) layer.FD {
	if w.err = cmp.Or(w.err, err); err == nil {
		w.release = append(w.release, func() { _ = syscall.Close(int(fd)) })
	}
	return fd
}

func (w *work) folder(name string) layer.FD { return w.keep(layer.Open(name)) }

func (w *work) file(name string, flags int) layer.FD {
	fd, err := syscall.Open(name, flags|syscall.O_CLOEXEC, 0o600)
	return w.keep(layer.FD(fd), err)
}

// index opens a snapshot's, if it has one.
func (w *work) index(s *snapshot) layer.FD {
	if _, err := os.Stat(w.store.snapshot(s.ID, indexFile)); err != nil {
		return 0
	}
	return w.file(w.store.snapshot(s.ID, indexFile), os.O_RDONLY)
}

// layers opens a snapshot that is in use, and those below it.
func (w *work) layers(id string) (layers []layer.FD) {
	for _, s := range w.chain(id) {
		layers = append(layers, w.folder(w.store.snapshotFiles(s.ID)))
	}
	return layers
}

// hold makes a sandbox's own files the job's source, and holds it still. It needs its turn.
func (w *work) hold(ctx context.Context, m *member) {
	cfg := w.settings.Load()
	level := cfg.levelOf(&m.record)
	if level.Unconfined {
		w.err = cfg.errUnconfined()
		return
	}
	// Only a running machine shows a folder of the host without what is hidden in it.
	if m.hostFolder != "" {
		w.err = cmp.Or(w.err, w.start(m))
	}
	if m.run != nil && w.err == nil {
		w.release = append(w.release, m.run.Writers.LockAll()) // the server's own writes are not frozen
		held, err := m.run.freeze(ctx)
		if w.err = err; err != nil {
			return
		}
		w.release = append(w.release, held.Release)
		w.Source.Skip, w.Source.Graft, w.Source.GraftAt = held.MountPoints, held.Shared, m.Workspace
		if moved := w.nextSnapshot(m).Workspace; moved != m.Workspace {
			w.moveGraft(m, moved)
		}
	} else if level.MountPoints != nil {
		w.Source.Skip = level.MountPoints(w.mounts(m.record)(false))
	}
	w.Source.SkipNames = workspace.Drafts(w.store.sandbox(m.ID, notesDir))
	w.Source.Layers = []layer.FD{w.folder(w.store.sandboxFiles(m.ID))}
}

// moveGraft has a workspace that lies among the system's folders appear at the top of the sandbox's.
func (w *work) moveGraft(m *member, to string) {
	if err := w.makeLayer(filepath.Join(w.store.sandboxFiles(m.ID), to)); !errors.Is(err, fs.ErrExist) {
		w.err = cmp.Or(w.err, err)
	}
	for i, name := range w.Source.Skip {
		if rest, err := filepath.Rel(m.Workspace, name); err == nil && filepath.IsLocal(rest) {
			w.Source.Skip[i] = filepath.Join(to, rest)
		}
	}
	w.Source.GraftAt, w.Source.Skip = to, append(w.Source.Skip, m.Workspace)
}

func (w *work) run(ctx context.Context) (layer.Result, error) {
	if w.err != nil {
		return layer.Result{}, w.err
	}
	// A shutdown does not wait for a large copy.
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(w.closing, cancel)()
	return w.drivers.own.Layers().Run(ctx, &w.Job)
}

// makeLayer makes a folder that a job can fill.
func (f *Fleet) makeLayer(name string) error {
	if err := os.Mkdir(name, 0o755); err != nil {
		return err
	}
	return f.drivers.own.Layers().Give(name)
}
