package fleet

import (
	"context"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/host/internal/stored"
	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace/layer"
)

// serverLayers is the [runtimes.Layers] of the server's own level. Where that level has no images and a
// template's level has, a job that may meet files of several owners goes to the driver of the template's.
type serverLayers struct {
	runtimes.Layers
	fleet *Fleet
}

// layers returns what works on the files of all sandboxes, snapshots and images.
func (f *Fleet) layers() runtimes.Layers { return serverLayers{f.drivers.own.Layers(), f} }

// Run implements [runtimes.Layers].
func (l serverLayers) Run(ctx context.Context, job *layer.Job) (layer.Result, error) {
	cfg := l.fleet.settings.Load()
	if level, found := imageLevel(cfg.Config); found && !job.OneUser && !cfg.Level().Images {
		// If that level does not work here, no sandbox has made such files.
		if driver, err := l.fleet.drivers.get(ctx, level); err == nil {
			return driver.Layers().Run(ctx, job)
		}
	}
	return l.Layers.Run(ctx, job)
}

// imageLevel returns a level that some template has, and that can run images.
func imageLevel(cfg *config.Config) (runtimes.Level, bool) {
	for _, t := range cfg.Templates {
		if level, found := cfg.Levels().Find(t.Isolation); found && level.Images {
			return level, true
		}
	}
	return runtimes.Level{}, false
}

// discard removes a folder that has no record, whoever owns the files in it.
func (f *Fleet) discard(name string) { stored.Discard(f.opts.Log, f.layers(), name) }
