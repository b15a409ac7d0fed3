package fleet

import (
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/runtimes"
)

// layers returns what works on the files of all sandboxes, snapshots and images.
func (f *Fleet) layers() runtimes.Layers { return f.drivers.own.Layers() }

// discard removes a folder that has no record, whoever owns the files in it.
func (f *Fleet) discard(name string) { stored.Discard(f.opts.Log, f.layers(), name) }
