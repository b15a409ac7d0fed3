package host

import (
	"cmp"
	"context"

	"github.com/sandhost/sandhost/host/config"
	"github.com/sandhost/sandhost/runtimes/catalog"
	"github.com/sandhost/sandhost/runtimes/local"
)

// Doctor reports what a server with this configuration would find on this
// machine, and how to fix what it would not.
func Doctor(ctx context.Context, cfg *config.Config) []catalog.Finding {
	trees := catalog.Finding{Name: "process trees", OK: true, Detail: "followed by cgroup: a kill ends every descendant"}
	launcher, err := local.New(local.Options{NoCgroup: !cfg.Sandbox.UseCgroup})
	if err != nil {
		trees.OK, trees.Detail = false, err.Error()
	} else {
		defer launcher.Close()
		if !launcher.UsesCgroup() {
			trees.Detail = "followed by session and environment: a process that sheds both can outlive a kill"
			trees.Fix = "on Linux, give the server a cgroup: systemd-run --user --scope -p Delegate=yes sandhost serve"
		}
	}
	return append([]catalog.Finding{
		{Name: "configuration", OK: true, Detail: cmp.Or(cfg.Path, "defaults, as there is no sandbox.toml here")},
		{Name: "data directory", OK: true, Detail: cfg.Server.DataDir},
		{Name: "workspace", OK: true, Detail: cfg.Sandbox.Workspace},
		{Name: "isolation", OK: true, Detail: cfg.Sandbox.Isolation + ": commands run as " + userName()},
		trees,
	}, Runtimes(cfg).Doctor(ctx)...)
}
