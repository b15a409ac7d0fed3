package snapshot

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"

	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace/layer"
)

// maxRelinkedBytes bounds what a create copies for the sake of hard links. A package
// manager links whole trees, which are not written to, and which a fork must not copy.
const maxRelinkedBytes = 64 << 20

// CopyLinks copies a snapshot's hard-linked files into the store of a sandbox that has none
// yet. There a write through one name shows through the others. The disk limit is the sandbox's.
func (s *Store) CopyLinks(ctx context.Context, base *Record, store string, diskLimit int64) error {
	if !base.HasLinks {
		return nil
	}
	files := filepath.Join(store, runtimes.FilesDir)
	if err := errors.Join(stored.MakeLayer(s.opts.Layers, store), stored.MakeLayer(s.opts.Layers, files)); err != nil {
		return err
	}
	// The copies count towards the disk limit, so they may take only half of it.
	j := s.newJob(layer.Job{Kind: layer.Relink, OneUser: !base.Rooted, Limit: min(maxRelinkedBytes, cmp.Or(diskLimit/2, maxRelinkedBytes))})
	defer j.close()
	// Links in the layers below were copied up in this way, and so are in the top one too.
	j.Source.Layers, j.Target = j.folders(s.files(base.ID)), j.folder(files)
	result, err := j.run(ctx)
	if err == nil && result.Unflushed { // or a power cut could leave empty files over the snapshot's
		err = layer.Flush(filepath.Dir(store))
	}
	return err
}
