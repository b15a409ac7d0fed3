package runtimes

import (
	"context"
	"os"
	"slices"
	"sync"

	"github.com/sandhost/sandhost/workspace/layer"
)

// Layers works on stores and snapshots with the rights that their files need.
type Layers interface {
	// Run does a job. The job sees and sets a sandbox's own ids, in which 0 is the sandboxes' user.
	Run(context.Context, *layer.Job) (layer.Result, error)
	// Give makes the sandboxes' user the owner of a folder.
	Give(dir string) error
	// OpenTree opens a root filesystem for a job, with the owners that a sandbox sees.
	OpenTree(dir string) (layer.FD, error)
}

// PlainLayers implements [Layers] in this process, for a driver whose files the server can read.
type PlainLayers struct {
	// Owner returns the sandboxes' user and group on the host, or 0 for the server's own.
	Owner func() int
}

// NewPlainLayers gives files to [Settings.HostID] if the server can, which the root of a container may not.
func NewPlainLayers(s Settings) PlainLayers {
	return PlainLayers{Owner: sync.OnceValue(func() int {
		if os.Geteuid() != 0 {
			return 0
		}
		probe, err := os.CreateTemp(s.Dir, ".owner-")
		if err != nil {
			return 0
		}
		defer os.Remove(probe.Name())
		defer probe.Close()
		if probe.Chown(s.HostID, s.HostID) != nil {
			return 0
		}
		return s.HostID
	})}
}

// Run implements [Layers]. A job that has begun runs to its end.
func (l PlainLayers) Run(ctx context.Context, job *layer.Job) (layer.Result, error) {
	if err := context.Cause(ctx); err != nil {
		return layer.Result{}, err
	}
	// This process has no ids to stand for a sandbox's, and may be the host's root.
	single := *job
	single.OneUser = true
	result, err := single.Run()
	if writes := slices.Contains([]layer.Kind{layer.Capture, layer.Import, layer.Unpack, layer.Merge, layer.Relink}, job.Kind); err == nil && writes && l.Owner() != 0 {
		err = layer.Give(job.Target, l.Owner())
	}
	return result, err
}

// Give implements [Layers].
func (l PlainLayers) Give(dir string) error {
	if id := l.Owner(); id != 0 {
		return os.Lchown(dir, id, id)
	}
	return nil
}

// OpenTree implements [Layers].
func (PlainLayers) OpenTree(dir string) (layer.FD, error) { return layer.Open(dir) }
