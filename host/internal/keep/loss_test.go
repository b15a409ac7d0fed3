package keep

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/abi"
)

func TestOnlyDamageBeforeTheLastLineCostsLostSessionsTheirValues(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	write(t, path, formatOne+`{"op":"save","name":"open","sa`)
	open(t, path).Save(Name{Name: "new"}, []byte("5"), false)
	wantLost(t, open(t, path), "old", abi.CauseExpired, "3")
	write(t, path, formatOne+"{\n"+`{"op":"delete","key":"k"}`+"\n")
	wantLost(t, open(t, path), "old", abi.CauseExpired, "")
}

func TestPastTheLimitsASessionKeepsItsName(t *testing.T) {
	for count, saved := range map[int]string{maxLost + 1: "1", 65: strconv.Quote(strings.Repeat("x", maxLostBytes/64-2))} {
		path := filepath.Join(t.TempDir(), "journal")
		s := open(t, path)
		for i := range count {
			s.Save(Name{Name: strconv.Itoa(i)}, []byte(saved), false)
			s.Lose(Name{Name: strconv.Itoa(i)}, abi.CauseExpired, "")
		}
		s = open(t, path)
		wantLost(t, s, "0", abi.CauseExpired, "")
		wantLost(t, s, "1", abi.CauseExpired, saved)
	}
}

func TestASessionThatWasNeverWrittenDoesNotPassForANewOne(t *testing.T) {
	path := filepath.Join(t.TempDir(), "journal")
	s := open(t, path)
	s.journal.dir = filepath.Join(os.DevNull, "folder") // which fails each rewrite
	s.Save(Name{Name: "a/b"}, []byte("1"), false)
	s.Save(Name{Name: "closed"}, []byte("1"), false)
	s.Forget(Name{Name: "closed"})
	after := open(t, path)
	if wantLost(t, after, "a/b", abi.CauseCrashed, ""); after.Lost(Name{Name: "closed"}) != nil {
		t.Error("a closed session is lost")
	}

	// A save does not try again at once.
	s.journal.failedAt = time.Now().Add(time.Hour)
	s.journal.dir = filepath.Dir(path)
	if s.Save(Name{Name: "a/b"}, []byte("2"), false); !s.journal.behind {
		t.Error("the journal was rewritten")
	}
	s.journal.failedAt = time.Now().Add(-retryInterval)
	s.Save(Name{Name: "a/b"}, []byte("3"), false)
	wantLost(t, open(t, path), "a/b", abi.CauseCrashed, "3")
	if entries, err := os.ReadDir(filepath.Dir(path)); err != nil || len(entries) != 1 {
		t.Errorf("left %v: %v", entries, err)
	}
}
