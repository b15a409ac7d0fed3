package keep

import (
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/abi"
)

func open(t *testing.T, path string) *Store {
	t.Helper()
	s, err := Open(path, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func wantLost(t *testing.T, s *Store, name string, cause abi.Cause, saved string) {
	t.Helper()
	if lost := s.Lost(Name{Name: name}); lost == nil || lost.Cause != cause || string(lost.Saved) != saved {
		t.Errorf("session %s is %+v, want %s with %s", name, lost, cause, saved)
	}
}

const formatOne = `{"format":1}
{"op":"put","key":"k","value":"dg==","version":3}
{"op":"put","key":"deleted"}
{"op":"delete","key":"deleted"}
{"op":"save","name":"open","saved":1}
{"op":"save","name":"open","saved":2}
{"op":"save","name":"old","saved":3,"evictable":true}
{"op":"lose","name":"old","cause":"expired","reason":"it expired"}
{"op":"save","name":"closed","saved":4}
{"op":"forget","name":"closed"}
`

func TestFormatOneIsRead(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	write(t, path, formatOne)
	s := open(t, path)
	wantLost(t, s, "open", abi.CauseCrashed, "2")
	wantLost(t, s, "old", abi.CauseExpired, "3")
	if values := maps.Collect(s.Values()); len(values) != 1 || string(values["k"].Data) != "v" || values["k"].Version != 3 || s.Lost(Name{Name: "closed"}) != nil {
		t.Errorf("got %v, and %v", values, s.sessions)
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	write(t, path, "{\"format\":2}\n")
	if _, err := Open(path, nil); err == nil || !strings.Contains(err.Error(), "format 2") {
		t.Errorf("got %v", err)
	}
}

func TestACutJournalGivesNoOutdatedValue(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	write(t, path, formatOne+`{"op":"save","name":"open","sa`)
	s := open(t, path)
	wantLost(t, s, "open", abi.CauseCrashed, "")
	s.Save(Name{Name: "new"}, []byte("5"), false)
	wantLost(t, open(t, path), "new", abi.CauseCrashed, "5")
}

func TestAJournalThatCannotBeWrittenGivesNoOutdatedValue(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	s := open(t, path)
	s.Save(Name{Name: "a"}, []byte("1"), false)
	// A folder that cannot be made fails each rewrite, and a journal of this size is due for one.
	s.journal.dir = filepath.Join(os.DevNull, "folder")
	s.journal.size += 2 * slack
	s.Save(Name{Name: "a"}, []byte("2"), false)
	if err := s.Put("k", Value{}); err == nil || len(s.values) > 0 {
		t.Errorf("a put gave %v, and left %v", err, s.values)
	}
	if s.Close(abi.CauseStopped, "") {
		t.Error("the journal counts as complete")
	}
	wantLost(t, s, "a", abi.CauseStopped, "2")
	wantLost(t, open(t, path), "a", abi.CauseCrashed, "")

	s.journal.dir = filepath.Dir(path)
	if !s.Close(abi.CauseStopped, "") {
		t.Error("the journal is still incomplete")
	}
	wantLost(t, open(t, path), "a", abi.CauseStopped, "2")
}

func TestUnnamedSessionsNeitherGrowTheJournalNorDisplaceNamedOnes(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	s := open(t, path)
	s.Save(Name{Name: "named"}, []byte("1"), false)
	s.Lose(Name{Name: "named"}, abi.CauseExpired, "")
	saved := strconv.Quote(strings.Repeat("x", 200))
	for i := range 2 * maxLost {
		name := Name{Name: strconv.Itoa(i)}
		s.Save(name, []byte(saved), true)
		s.Lose(name, abi.CauseEvicted, "")
	}
	s = open(t, path)
	wantLost(t, s, "named", abi.CauseExpired, "1")
	wantLost(t, s, strconv.Itoa(2*maxLost-1), abi.CauseEvicted, saved)
	if len(s.sessions) != maxLostEvictable+1 || s.journal.size > 2*slack {
		t.Errorf("%d sessions take %d bytes", len(s.sessions), s.journal.size)
	}
}
