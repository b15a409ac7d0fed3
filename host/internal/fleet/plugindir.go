package fleet

import "github.com/sandhost/sandhost/host/internal/sandbox"

const pluginsDir = "plugins"

// PluginDir returns the folder for what plugins keep in a sandbox. It goes with
// the sandbox, and no snapshot, fork or export has it. It is empty if nothing
// is to be kept on disk.
func (f *Fleet) PluginDir(id string) string {
	if id != sandbox.DefaultID {
		return f.store.sandbox(id, pluginsDir)
	}
	// A private server's folder passes to whichever starts next, for any client.
	if f.private {
		return ""
	}
	// With another workspace, the default sandbox is another project.
	f.mu.Lock()
	defer f.mu.Unlock()
	m := f.sandboxes[id]
	return f.store.sandbox(id, pluginsDir, hashToken(m.Isolation + ":" + m.Workspace)[:16])
}
