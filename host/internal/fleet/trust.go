package fleet

import "github.com/sandhost/sandhost/host/internal/trust"

// startTrust has a new sandbox's TLS clients trust its gate's authority, from its first secret on.
func (f *Fleet) startTrust(r *run, store *trust.Store) {
	if r.gate == nil || r.Level.Emulated { // an emulated curl has the gate speak TLS for it
		return
	}
	if err := store.CopyServerFiles(); err != nil {
		f.opts.Log.Warn("a sandbox could not be given the server's certificates", "sandbox", r.ID, "error", err)
	}
	install := func() {
		authority, err := r.gate.Authority()
		if authority != nil {
			err = store.Install(authority)
		}
		if err != nil {
			f.opts.Log.Warn("a sandbox could not be given the certificate for its secrets", "sandbox", r.ID, "error", err)
		}
	}
	r.gate.OnChange(install)
	install()
}
