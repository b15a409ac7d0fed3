package namespace

import "github.com/sandhost/sandhost/workspace"

// PauseWriters implements [workspace.Pauser].
func (f *file) PauseWriters(do func(workspace.File) error) error {
	// If the sandbox cannot be frozen, the caller still waits for a quiet moment.
	if held, err := f.files.sandbox.Hold(); err == nil {
		defer held.Release()
	}
	uncounted := *f
	uncounted.counted, uncounted.held = false, true
	return do(&uncounted)
}
