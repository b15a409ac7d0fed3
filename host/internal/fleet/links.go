package fleet

import (
	"cmp"
	"errors"
	"path/filepath"

	"github.com/sandhost/sandhost/workspace/layer"
)

// maxRelinkedBytes bounds what a create copies for the sake of hard links. A package
// manager links whole trees, which are not written to, and which a fork must not copy.
const maxRelinkedBytes = 64 << 20

// keepLinks copies a snapshot's hard-linked files into the store of a new sandbox,
// where a write through one name shows through the others.
func (f *Fleet) keepLinks(m *member, base *snapshot) error {
	if base == nil || !base.HasLinks {
		return nil
	}
	t, err := f.settings.Load().template(&m.record)
	if err != nil {
		return err
	}
	files := f.store.sandboxFiles(m.ID)
	if err := errors.Join(f.makeLayer(filepath.Dir(files)), f.makeLayer(files)); err != nil {
		return err
	}
	// The copies count towards its disk limit, so they may take only half of that.
	limit := min(maxRelinkedBytes, cmp.Or(t.MachineLimits().Disk/2, maxRelinkedBytes))
	w := &work{Fleet: f, Job: layer.Job{Kind: layer.Relink, Limit: limit}}
	defer w.close()
	// Links in the layers below were copied up in this way, and so are in the top one too.
	w.Source.Layers, w.Target = []layer.FD{w.folder(f.store.snapshotFiles(base.ID))}, w.folder(files)
	result, err := w.run(f.closing)
	if err == nil && result.Unflushed { // or a power cut could leave empty files over the snapshot's
		err = layer.Flush(f.store.sandbox(m.ID))
	}
	return err
}
