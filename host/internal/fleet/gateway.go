package fleet

import (
	"github.com/sandhost/sandhost/host/internal/gateway"
	"github.com/sandhost/sandhost/runtimes"
)

// namesFile, in a sandbox's folder, keeps the made-up addresses of the names that it has looked up.
const namesFile = "names"

// serveNetwork answers what a sandbox sends to the server's port and, if it has a gateway, to the outside.
func (f *Fleet) serveNetwork(r *run, view runtimes.View) (stop func()) {
	if view.Gateway == nil {
		return f.tenant.Serve(r.Sandbox, view.Listeners, r.gate)
	}
	g := gateway.Serve(view.Gateway, r.gate, f.paths.sandbox(r.ID, namesFile), f.opts.Log.With("sandbox", r.ID))
	stopTenant := f.tenant.Serve(r.Sandbox, view.Listeners, g.Proxy(r.gate))
	return func() {
		stopTenant()
		g.Close()
	}
}
