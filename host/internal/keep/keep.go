// Package keep holds what one plugin keeps in one sandbox through a stop, a
// restart or a crash of the server: the saved values of its sessions, and the
// kept keys of its store. They are in memory, and in a journal file.
package keep

import (
	"container/list"
	"encoding/json"
	"iter"
	"maps"

	"github.com/sandhost/sandhost/abi"
)

// The limits on lost sessions. Past maxLost or maxLostBytes the oldest lose their saved
// values but keep their names, so that none passes for a new session. Past the others they are forgotten.
const (
	maxLost          = 4096
	maxLostBytes     = 16 << 20
	maxLostEvictable = 512
	maxLostNames     = 32768
)

// Name identifies a session.
type Name struct{ Kind, Name string }

// Value is that of a kept key.
type Value struct {
	Data    []byte
	Version int64
	// Inherit is [abi.PutArgs.Inherit].
	Inherit bool
}

type session struct {
	Name
	saved     json.RawMessage
	evictable bool
	// cause, reason and place are set once the session is lost.
	cause  abi.Cause
	reason string
	place  *list.Element
}

// Store is not safe for concurrent use.
type Store struct {
	journal  journal
	values   map[string]Value
	sessions map[Name]*session
	// The lost sessions, oldest first, and the size of their saved values.
	// Those in lostNames have none.
	lost, lostEvictable, lostNames list.List
	lostBytes                      int
}

// Values lists the kept keys.
func (s *Store) Values() iter.Seq2[string, Value] { return maps.All(s.values) }

// Put sets a key durably, or fails and changes nothing.
func (s *Store) Put(key string, v Value) error {
	return s.commitOrUndo(record{Op: opPut, Key: key, Value: v.Data, Version: v.Version, Inherit: v.Inherit})
}

// Delete removes a key durably, or fails and changes nothing.
func (s *Store) Delete(key string) error { return s.commitOrUndo(record{Op: opDelete, Key: key}) }

func (s *Store) commitOrUndo(r record) error {
	old, had := s.values[r.Key]
	s.apply(r)
	err := s.write(true, r)
	if err != nil && had {
		s.values[r.Key] = old
	} else if err != nil {
		delete(s.values, r.Key)
	}
	return err
}

// Lost describes the loss of a session, or returns nil if none of that name was lost.
func (s *Store) Lost(name Name) *abi.Lost {
	v := s.sessions[name]
	if v == nil || v.cause == "" {
		return nil
	}
	return &abi.Lost{Cause: v.cause, Reason: v.reason, Saved: v.saved}
}

// Save records a session that is open.
func (s *Store) Save(name Name, saved json.RawMessage, evictable bool) {
	s.commit(record{Op: opSave, Kind: name.Kind, Name: name.Name, Saved: saved, Evictable: evictable})
}

// Lose records why an open session has ended.
func (s *Store) Lose(name Name, cause abi.Cause, reason string) {
	r := record{Op: opLose, Kind: name.Kind, Name: name.Name, Cause: cause, Reason: reason}
	s.apply(r)
	_ = s.write(false, append([]record{r}, s.trim()...)...) // see [Store.commit]
}

// Forget drops all that is known of a session.
func (s *Store) Forget(name Name) { s.commit(record{Op: opForget, Kind: name.Kind, Name: name.Name}) }

// ForgetLost drops the lost session of that name, or with an empty name all of
// the kind. It returns how many there were.
func (s *Store) ForgetLost(name Name) int {
	var records []record
	for _, v := range s.sessions {
		if v.cause != "" && v.Kind == name.Kind && (name.Name == "" || v.Name == name) {
			records = append(records, record{Op: opForget, Kind: v.Kind, Name: v.Name.Name})
		}
	}
	if len(records) > 0 {
		s.commit(records...)
	}
	return len(records)
}

// Close records that all open sessions have ended, and compacts the journal. It
// reports whether the journal is complete; if not, only this Store knows the truth.
func (s *Store) Close(cause abi.Cause, reason string) (written bool) {
	s.loseAll(cause, reason)
	return s.flush()
}

func (s *Store) loseAll(cause abi.Cause, reason string) {
	for _, v := range s.sessions {
		if v.cause == "" {
			s.apply(record{Op: opLose, Kind: v.Kind, Name: v.Name.Name, Cause: cause, Reason: reason})
		}
	}
	s.trim()
}

// commit makes changes that hold even if the disk is full, since sessions must
// go on working then. The journal is marked as behind until it can be rewritten.
func (s *Store) commit(records ...record) {
	for _, r := range records {
		s.apply(r)
	}
	if s.write(false, records...) != nil {
		s.journal.markNames(records)
	}
}

// apply makes a change in memory.
func (s *Store) apply(r record) {
	name := Name{r.Kind, r.Name}
	switch r.Op {
	case opPut:
		s.values[r.Key] = Value{r.Value, r.Version, r.Inherit}
	case opDelete:
		delete(s.values, r.Key)
	case opSave:
		s.remove(name)
		s.sessions[name] = &session{Name: name, saved: r.Saved, evictable: r.Evictable}
	case opForget:
		s.remove(name)
	case opLose:
		if v := s.sessions[name]; v != nil && v.cause == "" && r.Cause != "" {
			v.cause, v.reason, v.place = r.Cause, r.Reason, s.queueOf(v).PushBack(v)
			s.lostBytes += len(v.saved)
		}
	}
}

func (s *Store) queueOf(v *session) *list.List {
	if v.saved == nil {
		return &s.lostNames
	} else if v.evictable {
		return &s.lostEvictable
	}
	return &s.lost
}

func (s *Store) remove(name Name) {
	if v := s.sessions[name]; v != nil && v.place != nil {
		s.queueOf(v).Remove(v.place)
		s.lostBytes -= len(v.saved)
	}
	delete(s.sessions, name)
}

// dropSaved leaves only the name of a session, and why it was lost. It returns the records of that.
func (s *Store) dropSaved(v *session) []record {
	records := []record{
		{Op: opSave, Kind: v.Kind, Name: v.Name.Name},
		{Op: opLose, Kind: v.Kind, Name: v.Name.Name, Cause: v.cause, Reason: v.reason},
	}
	for _, r := range records {
		s.apply(r)
	}
	return records
}

// trim enforces the limits on lost sessions, and returns the records of what it did.
func (s *Store) trim() (records []record) {
	oldest := func(queue *list.List) *session { return queue.Front().Value.(*session) }
	forget := func(v *session) {
		s.remove(v.Name)
		records = append(records, record{Op: opForget, Kind: v.Kind, Name: v.Name.Name})
	}
	for {
		switch tooLarge := s.lostBytes > maxLostBytes; {
		case s.lostEvictable.Len() > maxLostEvictable:
			forget(oldest(&s.lostEvictable))
		case tooLarge && s.lostEvictable.Len() > 0:
			records = append(records, s.dropSaved(oldest(&s.lostEvictable))...)
		case tooLarge, s.lost.Len() > maxLost:
			records = append(records, s.dropSaved(oldest(&s.lost))...)
		case s.lostNames.Len() > maxLostNames:
			forget(oldest(&s.lostNames))
		default:
			return records
		}
	}
}
