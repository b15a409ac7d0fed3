package harness

import (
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
