package fleet

import "github.com/sandhost/sandhost/workspace"

// notesDir is the folder, beside a sandbox's record, with a note of each draft of an unfinished write.
const notesDir = "writes"

// openWriters has writers keep notes for a sandbox, and clears away the drafts that a crash has left in files.
func (f *Fleet) openWriters(id string, writers *workspace.Writers, files workspace.FS) {
	for _, name := range writers.Open(files, f.paths.sandbox(id, notesDir)) {
		f.opts.Log.Warn("a crash may have left a file half written; its new content is kept beside it", "sandbox", id, "path", name)
	}
}

// clearDrafts clears away the drafts of a sandbox that is stopped, and may never wake again.
func (f *Fleet) clearDrafts(r *record) {
	id := r.ID
	if len(workspace.Drafts(f.paths.sandbox(id, notesDir))) == 0 {
		return
	}
	if files, err := workspace.OpenFolder(f.paths.files(r)); err == nil { // or else its next start does it
		f.openWriters(id, new(workspace.Writers), files)
		_ = files.Close() // it is a folder
	}
}
