package workspace

import (
	"encoding/json"
	"errors"
	"hash/fnv"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"sync"
)

// ErrWritersClosed is returned for a write that had not finished by [Writers.Close].
var ErrWritersClosed = errors.New("the sandbox was stopped before the write had finished, and the file is unchanged")

// Writers serializes the writes to each file of an [FS], and keeps track
// of their drafts, so that none is left behind. The zero value is ready, but
// cannot clear up after a crash.
type Writers struct {
	stripes [64]sync.Mutex

	// These fields change only while every stripe is locked.
	notesDir string
	closed   bool
}

// Lock locks a resolved path. Hold one lock at a time, and never while
// waiting for a client, as unrelated paths may share a lock.
func (w *Writers) Lock(name string) (unlock func()) {
	hash := fnv.New32a()
	_, _ = io.WriteString(hash, name) // never fails
	mu := &w.stripes[hash.Sum32()%uint32(len(w.stripes))]
	mu.Lock()
	return mu.Unlock
}

// LockAll locks every path. Drafts that already exist can still grow.
func (w *Writers) LockAll() (unlock func()) {
	for i := range w.stripes {
		w.stripes[i].Lock()
	}
	return func() {
		for i := range w.stripes {
			w.stripes[i].Unlock()
		}
	}
}

// Open starts to record each draft in notesDir, a folder of the host, and removes the
// drafts that a crash has left. A draft that was being copied into its file may be
// the only complete copy, so it is renamed instead. Open returns the new names.
func (w *Writers) Open(fsys FS, notesDir string) (recovered []string) {
	defer w.LockAll()()
	w.notesDir = notesDir
	return w.removeDrafts(fsys)
}

// Close removes the drafts of the writes that are under way, which then fail.
func (w *Writers) Close(fsys FS) {
	defer w.LockAll()()
	w.closed = true
	w.removeDrafts(fsys)
}

// noteFormat is the version of a [draftNote].
const noteFormat = 1

// draftNote is a file in the notes folder, which has the base name of its draft.
type draftNote struct {
	Format int `json:"format"`
	// File is the path that the draft will replace. It is bytes because a path need not be UTF-8.
	File []byte `json:"file"`
	// Copying says that the draft is whole, and is being written over the file.
	Copying bool `json:"copying,omitempty"`
}

// Drafts returns the base names of the drafts that a notes folder knows of.
func Drafts(notesDir string) (names []string) {
	entries, _ := os.ReadDir(notesDir) // it is made with the first note
	for _, entry := range entries {
		if isDraft(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names
}

// note records a draft. A full data directory is no reason to refuse a write elsewhere, so a failure is ignored.
func (w *Writers) note(d *draft, copying bool) {
	if w.notesDir == "" {
		return
	}
	text, _ := json.Marshal(draftNote{noteFormat, []byte(d.name), copying}) // cannot fail
	name := filepath.Join(w.notesDir, path.Base(d.temp))
	// Not O_TRUNC, which would leave it empty for a moment. A note only grows.
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o600)
	if errors.Is(err, fs.ErrNotExist) && os.MkdirAll(w.notesDir, 0o700) == nil {
		f, err = os.OpenFile(name, os.O_WRONLY|os.O_CREATE, 0o600)
	}
	if err == nil {
		_, _ = f.Write(text)
		_ = f.Close()
	}
}

// forget removes a note. After Close the draft's removal may have failed unseen,
// so the note is kept for the next Open.
func (w *Writers) forget(draftName string) {
	if w.notesDir != "" && !w.closed {
		_ = os.Remove(filepath.Join(w.notesDir, draftName)) // a stale note names no file
	}
}

func (w *Writers) removeDrafts(fsys FS) (recovered []string) {
	for _, base := range Drafts(w.notesDir) {
		var note draftNote
		text, _ := os.ReadFile(filepath.Join(w.notesDir, base)) // an empty note has no draft yet
		if json.Unmarshal(text, &note) == nil && note.Format != noteFormat {
			continue
		}
		var err error
		d := &draft{fsys: fsys, name: string(note.File), temp: path.Join(path.Dir(string(note.File)), base)}
		if note.Copying {
			if err = fsys.Rename(d.temp, d.recoveredName()); err == nil {
				recovered = append(recovered, d.recoveredName())
			}
		} else if d.name != "" {
			err = fsys.Remove(d.temp)
		}
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			w.forget(base)
		}
	}
	return recovered
}
