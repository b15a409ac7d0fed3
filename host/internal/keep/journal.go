package keep

import (
	"bytes"
	"container/list"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/google/renameio/v2"

	"github.com/sandhost/sandhost/abi"
)

const (
	// format is the version of the journal: lines of JSON, a [header] and then each [record].
	format = 1
	// behindSuffix is added to the name of a journal that lacks some changes. A
	// rename works on a full disk.
	behindSuffix = ".behind"
	// slack is how far a journal may grow beyond twice its compacted size.
	slack = 512 << 10
	// retryInterval is the least time between two tries at rewriting a journal for a change that can wait.
	retryInterval = time.Second
)

const crashReason = "the server ended without shutting down"

type header struct {
	Format int `json:"format"`
}

// The kinds of [record].
const (
	opPut    = "put"
	opDelete = "delete"
	opSave   = "save"
	opLose   = "lose"
	opForget = "forget"
)

// record is one change.
type record struct {
	Op        string          `json:"op"`
	Key       string          `json:"key,omitempty"`
	Value     []byte          `json:"value,omitempty"`
	Version   int64           `json:"version,omitempty"`
	Inherit   bool            `json:"inherit,omitempty"`
	Kind      string          `json:"kind,omitempty"`
	Name      string          `json:"name,omitempty"`
	Saved     json.RawMessage `json:"saved,omitempty"`
	Evictable bool            `json:"evictable,omitempty"`
	Cause     abi.Cause       `json:"cause,omitempty"`
	Reason    string          `json:"reason,omitempty"`
}

// journal is the state of the file. It is opened for each change, so that idle
// sandboxes hold no descriptors.
type journal struct {
	path string // empty if there is to be no file
	dir  string // the folder of path, where its replacements are written
	log  *slog.Logger
	// size is 0 if there is no file, and compacted is its size when it was last rewritten or read.
	size, compacted int
	changed         bool // since it was read
	behind          bool
	// failure is why the last rewrite failed, at failedAt.
	failure  error
	failedAt time.Time
}

// Exists reports whether there is a journal at path.
func Exists(path string) bool {
	_, err := os.Stat(path)
	if err != nil {
		_, err = os.Stat(path + behindSuffix)
	}
	return path != "" && err == nil
}

// Open reads the journal at path, if there is one. Sessions that it lists as open
// were lost in a crash. With an empty path the store is in memory alone.
func Open(path string, log *slog.Logger) (*Store, error) {
	s := &Store{journal: journal{path: path, dir: filepath.Dir(path), log: log}, values: map[string]Value{}, sessions: map[Name]*session{}}
	if path == "" {
		return s, nil
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		data, err = os.ReadFile(path + behindSuffix)
		s.journal.behind = err == nil
	}
	if errors.Is(err, fs.ErrNotExist) {
		return s, nil
	} else if err != nil {
		return nil, abi.Errorf(abi.CodeIO, "the saved sessions and keys cannot be read: %v", err)
	}
	first, records, _ := bytes.Cut(data, []byte("\n"))
	var head header
	if json.Unmarshal(first, &head) != nil {
		s.journal.behind = true
	} else if head.Format != format {
		return nil, abi.Errorf(abi.CodeUnavailable, "%s has format %d, and this Sandhost reads format %d; upgrade it, or remove that file", path, head.Format, format)
	}
	// A torn last line can only have changed a session that was open. Any other damage leaves all in doubt.
	torn := false
	for line := range bytes.Lines(records) {
		s.journal.behind = s.journal.behind || torn
		var r record
		if torn = json.Unmarshal(line, &r) != nil || line[len(line)-1] != '\n'; !torn {
			s.apply(r)
		}
	}
	if s.journal.behind || torn {
		// An outdated value would pass for the latest.
		log.Warn("a journal is incomplete, so sessions come back without their saved values", "path", path)
		for _, v := range slices.Collect(maps.Values(s.sessions)) {
			if s.journal.behind || v.cause == "" {
				s.dropSaved(v)
			}
		}
		for _, name := range s.journal.markedNames() {
			s.apply(record{Op: opSave, Kind: name.Kind, Name: name.Name})
		}
		s.journal.behind = true
	}
	s.loseAll(abi.CauseCrashed, crashReason)
	s.journal.size, s.journal.compacted = len(data), len(data)
	return s, nil
}

// write adds changes, which have been applied, to the journal.
func (s *Store) write(sync bool, records ...record) error {
	j := &s.journal
	if j.changed = true; j.path == "" {
		return nil
	}
	if j.size > 0 && !j.behind && j.size <= 2*j.compacted+slack {
		data := encode(nil, records)
		if j.append(data, sync) == nil {
			j.size += len(data)
			return nil
		}
	}
	if !sync && j.failure != nil && time.Since(j.failedAt) < retryInterval {
		return j.failure
	}
	return s.rewrite()
}

// flush compacts a journal that has changed, and reports whether it is complete.
func (s *Store) flush() bool {
	if s.journal.path == "" {
		return len(s.values)+len(s.sessions) == 0
	}
	return !s.journal.changed || s.rewrite() == nil
}

// rewrite replaces the journal with the least that gives the present state.
func (s *Store) rewrite() error {
	j := &s.journal
	data := encode(fmt.Appendf(nil, "{\"format\":%d}\n", format), s.records())
	err := j.replace(data, len(s.values) > 0)
	if j.failure, j.failedAt = err, time.Now(); err != nil {
		_ = os.Rename(j.path, j.path+behindSuffix) // or it has that name already, or there is none
		if !j.behind {
			j.log.Warn("a journal cannot be written; its content stays in memory", "path", j.path, "error", err)
		}
		j.behind = true
		return err
	}
	if j.behind {
		_ = os.Remove(j.path + behindSuffix) // the complete journal is read in preference
		j.removeMarks()
	}
	j.size, j.compacted, j.behind = len(data), len(data), false
	return nil
}

// records returns the present state as changes.
func (s *Store) records() (records []record) {
	for key, v := range s.values {
		records = append(records, record{Op: opPut, Key: key, Value: v.Data, Version: v.Version, Inherit: v.Inherit})
	}
	save := func(v *session) record {
		return record{Op: opSave, Kind: v.Kind, Name: v.Name.Name, Saved: v.saved, Evictable: v.evictable}
	}
	for _, queue := range []*list.List{&s.lostNames, &s.lost, &s.lostEvictable} {
		for e := queue.Front(); e != nil; e = e.Next() {
			v := e.Value.(*session)
			records = append(records, save(v), record{Op: opLose, Kind: v.Kind, Name: v.Name.Name, Cause: v.cause, Reason: v.reason})
		}
	}
	for _, v := range s.sessions {
		if v.cause == "" {
			records = append(records, save(v))
		}
	}
	return records
}

func encode(before []byte, records []record) []byte {
	buffer := bytes.NewBuffer(before)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	for i := range records {
		_ = encoder.Encode(&records[i]) // a saved value has been parsed, so nothing can fail
	}
	return buffer.Bytes()
}

// replace puts a new file in the journal's place, in one step.
func (j *journal) replace(data []byte, sync bool) error {
	if err := os.MkdirAll(j.dir, 0o700); err != nil {
		return err
	}
	file, err := renameio.TempFile(j.dir, j.path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Cleanup() }() // the first error says more
	if _, err := file.Write(data); err != nil {
		return err
	}
	if sync {
		return file.CloseAtomicallyReplace()
	}
	// renameio always flushes, which would delay every sandbox's first command and its stop.
	if err := file.Close(); err != nil {
		return err
	}
	return os.Rename(file.Name(), j.path)
}

func (j *journal) append(data []byte, sync bool) error {
	f, err := os.OpenFile(j.path, os.O_WRONLY|os.O_APPEND, 0)
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil && sync {
		err = f.Sync()
	}
	return errors.Join(err, f.Close())
}
