package wire

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAMessageWhoseFilesFindNoRoomLeavesTheNextWhole(t *testing.T) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer Close(pair[:]...)
	from, to := Conn(pair[0]), Conn(pair[1])
	var limit unix.Rlimit
	if err := errors.Join(from.Send("first", 0), from.Send("second", 0), unix.Getrlimit(unix.RLIMIT_NOFILE, &limit)); err != nil {
		t.Fatal(err)
	}
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &unix.Rlimit{Cur: 0, Max: limit.Max}); err != nil {
		t.Fatal(err)
	}
	var message string
	_, full := to.Receive(&message)
	if err := unix.Setrlimit(unix.RLIMIT_NOFILE, &limit); err != nil || !errors.Is(full, unix.EMFILE) {
		t.Fatalf("got %v, and then %v", full, err)
	}
	files, err := to.Receive(&message)
	if Close(files...); err != nil || message != "second" || len(files) != 1 {
		t.Errorf("got %q with %v: %v", message, files, err)
	}
}
