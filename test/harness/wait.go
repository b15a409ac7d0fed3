package harness

import (
	"crypto/rand"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"
)

// patience bounds every wait. It only keeps a broken test from hanging; no
// test measures speed.
const patience = 2 * time.Minute

// Eventually waits until a condition holds.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for pause := time.Millisecond; !holds(); pause = min(2*pause, 100*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
		time.Sleep(pause)
	}
}

// InTime is for steps that must come before a time limit of the server's, which
// no fixed limit ensures on a busy machine. It offers one second, and then twice
// as many each time, until try reports that its steps came in time.
func InTime(t testing.TB, what string, try func(seconds int) bool) {
	t.Helper()
	for seconds := 1; !try(seconds); seconds *= 2 {
		if time.Duration(4*seconds)*time.Second > patience {
			t.Fatalf("gave up trying until %s", what)
		}
	}
}

// TimeOut returns the reply to code that has met its timeout where the test means
// it to: after it has made the file begun. An earlier timeout gets another try.
func (s *Server) TimeOut(t testing.TB, run func(begun string, seconds int) Reply) (reply Reply) {
	t.Helper()
	begun := filepath.Join(s.Workspace, "begun-"+rand.Text())
	InTime(t, "the code begins before its timeout", func(seconds int) bool {
		reply = run(begun, seconds)
		return os.Remove(begun) == nil
	})
	return reply
}

// AwaitEnd waits until processes, by the host's ids, have ended.
func AwaitEnd(t testing.TB, pids ...int) {
	t.Helper()
	for _, pid := range pids {
		Eventually(t, "process "+strconv.Itoa(pid)+" has ended", func() bool { return !Alive(pid) })
	}
}

// AwaitFile waits until a file exists.
func AwaitFile(t testing.TB, elem ...string) {
	t.Helper()
	path := filepath.Join(elem...)
	Eventually(t, path+" exists", func() bool {
		_, err := os.Stat(path)
		return err == nil
	})
}
