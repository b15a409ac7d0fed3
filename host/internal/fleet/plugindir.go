package fleet

const pluginsDir = "plugins"

// PluginDir returns the folder for what plugins keep in a sandbox. It goes with
// the sandbox, and no snapshot, fork or export has it. It is empty if nothing
// is to be kept on disk.
func (f *Fleet) PluginDir(id string) string {
	var t traits
	f.mu.Lock()
	if m := f.sandboxes[id]; m != nil {
		t = m.traits
	}
	f.mu.Unlock()
	if t.forgetsPlugins {
		return ""
	}
	return f.paths.sandbox(id, pluginsDir, t.project)
}
