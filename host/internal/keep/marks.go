package keep

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
)

// A session that begins while the journal cannot be written would pass for a new one after
// a restart. So its name goes in that of an empty file, a mark, which a full disk mostly still takes.

// markInfix stands between the journal's name and a session's, in the name of a mark.
const markInfix = ".unsaved."

// markNames leaves or removes the marks for changes that were not written.
func (j *journal) markNames(records []record) {
	for _, r := range records {
		mark := j.path + markInfix + base64.RawURLEncoding.EncodeToString([]byte(r.Kind+"\x00"+r.Name))
		// Where these fail too, there is nothing left to try.
		if r.Op == opForget {
			_ = os.Remove(mark)
		} else if r.Op == opSave && !r.Evictable {
			_ = touch(j.path + behindSuffix)
			_ = touch(mark)
		}
	}
}

// touch makes an empty file, and leaves one that exists as it is.
func touch(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return f.Close()
}

// marks returns the encoded names of the sessions that have a mark.
func (j *journal) marks() (encoded []string) {
	entries, _ := os.ReadDir(filepath.Dir(j.path)) // the journal has just been read or written there
	for _, entry := range entries {
		if rest, ok := strings.CutPrefix(entry.Name(), filepath.Base(j.path)+markInfix); ok {
			encoded = append(encoded, rest)
		}
	}
	return encoded
}

func (j *journal) markedNames() (names []Name) {
	for _, encoded := range j.marks() {
		if text, err := base64.RawURLEncoding.DecodeString(encoded); err == nil {
			kind, name, _ := strings.Cut(string(text), "\x00")
			names = append(names, Name{kind, name})
		}
	}
	return names
}

func (j *journal) removeMarks() {
	for _, encoded := range j.marks() {
		_ = os.Remove(j.path + markInfix + encoded) // marks are read only beside an incomplete journal
	}
}
