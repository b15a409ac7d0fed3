package bash_test

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

// noise returns bytes of every value, the same for the same seed.
func noise(seed byte, size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(data) // it never fails
	return data
}

// digest is what sha256sum prints for its stdin.
func digest(data []byte) string { return fmt.Sprintf("%x  -\n", sha256.Sum256(data)) }

func binary(data []byte, offset int) J {
	return J{"input": data, "encoding": "base64", "offset": offset}
}

// gate returns a line of script that waits until open is called.
func gate(t *testing.T, s *harness.Server) (wait string, open func()) {
	t.Helper()
	name := fmt.Sprint("gate-", rand.Uint64())
	s.Post(t, execPath, J{"command": "mkfifo " + name}).OK(J{"exit_code": 0})
	return ": <" + name + "; ", func() { s.Post(t, execPath, J{"command": ": >" + name}).OK(J{"exit_code": 0}) }
}

func wantStdout(t *testing.T, s *harness.Server, id J, want string) {
	t.Helper()
	if got, _ := follow(t, s, id); got != want {
		t.Errorf("stdout = %.200q, want %.200q", got, want)
	}
}

// scenarios runs tests side by side on one server.
func scenarios(t *testing.T, tests map[string]func(*testing.T, *harness.Server)) {
	s := start(t, "")
	for name, test := range tests {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, s)
		})
	}
}

func TestStdin(t *testing.T) {
	scenarios(t, map[string]func(*testing.T, *harness.Server){
		"concurrent writes stay whole and in the order of their offsets": concurrentWrites,
		"concurrent resends write once":                                  concurrentResends,
		"a write that timed out half-way is resent":                      resendAfterTimeout,
		"a write whose connection dropped is resent":                     resendAfterDrop,
		"nothing follows a write that timed out":                         nothingFollowsATimeout,
		"errors name their cause":                                        writeErrors,
		"a process ends with the session that its client left":           abandonedProcess,
	})
}

func concurrentWrites(t *testing.T, s *harness.Server) {
	const size, writers = 100 << 10, 6 // each is more than a pipe holds
	wait, open := gate(t, s)
	id := launch(t, s, wait+"sha256sum")
	whole := make([]byte, size*writers)
	var wg sync.WaitGroup
	for i := range byte(writers) {
		wg.Go(func() {
			data := noise(i, size)
			if end := s.Post(t, writePath, with(id, J{"input": data, "encoding": "base64"})).OK().Int("data.offset"); end >= size {
				copy(whole[end-size:], data)
			}
		})
	}
	open()
	wg.Wait()
	s.Post(t, writePath, with(id, J{"close": true})).OK(J{"offset": len(whole)})
	wantStdout(t, s, id, digest(whole))
}

func concurrentResends(t *testing.T, s *harness.Server) {
	data := noise(1, 200<<10)
	id := launch(t, s, "sha256sum")
	var wg sync.WaitGroup
	for _, step := range []int{30_000, 70_001, len(data)} {
		wg.Go(func() {
			for at := 0; at < len(data); at += step {
				end := min(at+step, len(data))
				s.Post(t, writePath, with(with(id, binary(data[at:end], at)), J{"close": end == len(data)})).OK()
			}
		})
	}
	wg.Wait()
	wantStdout(t, s, id, digest(data))
}

func resendAfterTimeout(t *testing.T, s *harness.Server) {
	data := noise(2, 200<<10)
	wait, open := gate(t, s)
	id := launch(t, s, wait+"sha256sum")
	write := with(with(id, binary(data, 0)), J{"close": true})
	var taken int
	harness.Eventually(t, "a write begins before its timeout", func() bool {
		s.Post(t, writePath, with(write, J{"timeout": 0.1})).Fails(504, "has not read its stdin for 100ms").Has("hint", "offset")
		taken = s.Post(t, writePath, with(id, J{"input": ""})).OK().Int("data.offset")
		return taken > 0 || t.Failed()
	})
	if taken >= len(data) {
		t.Errorf("stdin has taken %d of %d bytes", taken, len(data))
	}
	open()
	s.Post(t, writePath, write).OK(J{"offset": len(data)})
	wantStdout(t, s, id, digest(data))
}

func resendAfterDrop(t *testing.T, s *harness.Server) {
	data := noise(3, 200<<10)
	wait, open := gate(t, s)
	id := launch(t, s, "dd bs=1 count=1 of=/dev/null 2>/dev/null; echo begun >&2; "+wait+"sha256sum")
	write := with(with(id, binary(data, 0)), J{"close": true})
	body, _ := json.Marshal(write)
	var request bytes.Buffer
	if err := s.Request(t, "POST", writePath, string(body)).Write(&request); err != nil {
		t.Fatal(err)
	}
	// The connection drops once within the body, and once while the process has part of the input.
	for _, length := range []int{request.Len() / 2, request.Len()} {
		conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
		if err != nil {
			t.Fatal(err)
		}
		if _, _ = conn.Write(request.Bytes()[:length]); length == request.Len() {
			s.Post(t, outputPath, with(id, J{"wait": true})).OK(J{"stderr": "begun\n"})
		}
		conn.Close()
	}
	open()
	s.Post(t, writePath, write).OK(J{"offset": len(data)})
	wantStdout(t, s, id, digest(data[1:]))
}

func nothingFollowsATimeout(t *testing.T, s *harness.Server) {
	id := launch(t, s, "dd bs=1 count=1 2>/dev/null; sleep 999")
	var first sync.WaitGroup
	first.Go(func() {
		s.Post(t, writePath, with(id, J{"input": strings.Repeat("x", 200<<10), "timeout": 600})).Fails(409, "has ended")
	})
	s.Post(t, outputPath, with(id, J{"wait": true})).OK(J{"stdout": "x"})

	// A patient write fails with whichever impatient one is ahead of it.
	patient := make(chan harness.Reply, 1)
	for len(patient) == 0 && !t.Failed() {
		var ahead sync.WaitGroup
		ahead.Go(func() { s.Post(t, writePath, with(id, J{"input": "a", "timeout": 0.8})).Fails(504) })
		// Waiting for a turn counts as waiting for the process, and an end of stdin waits as input does.
		s.Post(t, writePath, with(id, J{"close": true, "timeout": 0.1})).Fails(504, "has not read")
		first.Go(func() {
			if reply := s.Post(t, writePath, with(id, J{"input": "b", "timeout": 600})); reply.Status == 504 {
				select {
				case patient <- reply.Has("message", "has not read its stdin for", "00ms"):
				default:
				}
			}
		})
		ahead.Wait()
	}
	s.Post(t, killPath, id).OK()
	first.Wait()
}

func writeErrors(t *testing.T, s *harness.Server) {
	closed := launch(t, s, "cat; sleep 999")
	s.Post(t, writePath, with(closed, J{"input": "abc", "offset": 1})).Fails(409, "gap", "taken 0 bytes")
	for range 2 {
		s.Post(t, writePath, with(closed, J{"input": "abc", "offset": 0, "close": true})).OK(J{"offset": 3})
	}
	s.Post(t, writePath, with(closed, J{"input": "d"})).Fails(409, "stdin is closed")

	ended := launch(t, s, "true")
	follow(t, s, ended)
	s.Post(t, writePath, with(ended, J{"input": "a"})).Fails(409, "has ended")

	deaf := launch(t, s, "exec <&-; echo closed; sleep 999")
	s.Post(t, outputPath, with(deaf, J{"wait": true})).OK(J{"stdout": "closed\n"})
	s.Post(t, writePath, with(deaf, J{"input": "a"})).Fails(409, "closed its stdin")

	fed := s.Post(t, execPath, J{"command": "sleep 999", "stdin": "all of it", "async_mode": true}).OK()
	s.Post(t, writePath, J{"session_id": fed.Text("data.session_id"), "input": "a"}).Fails(409, "stdin is closed").Has("hint", "async_mode")
}

func abandonedProcess(t *testing.T, s *harness.Server) {
	harness.InTime(t, "the client attaches before its session is idle", func(seconds int) bool {
		// The FIFO has a writer for as long as the process lives.
		left := fmt.Sprint("left-", seconds)
		s.Post(t, execPath, J{"command": "mkfifo " + left}).OK()
		watcher := launch(t, s, "cat "+left)
		began := time.Now()
		s.Post(t, createPath, J{"session_id": left, "idle_timeout": seconds}).OK()
		s.Post(t, execPath, J{"session_id": left, "command": "exec >" + left + "; echo here; cat; sleep 999", "async_mode": true}).OK()
		conn, refusal := dial(t, s, J{"session_id": left})
		if conn != nil {
			defer conn.Close()
		}
		if time.Since(began).Seconds() >= float64(seconds) {
			return false
		} else if conn == nil {
			t.Fatal(refusal)
		}
		s.Post(t, outputPath, with(watcher, J{"wait": true})).OK(J{"stdout": "here\n"})

		// While the socket is open, the session outlasts one with twice its timeout.
		s.Post(t, createPath, J{"session_id": "clock", "idle_timeout": 2 * seconds}).OK()
		listed := func(name string) bool { return bytes.Contains(s.Get(t, listPath).Body, []byte(`"`+name+`"`)) }
		harness.Eventually(t, "the other session expires", func() bool { return !listed("clock") })
		if !listed(left) {
			t.Error("the session expired with its client attached")
		}
		conn.Close()
		wantStdout(t, s, watcher, "here\n")
		s.Post(t, outputPath, J{"session_id": left}).Fails(404)
		return true
	})
}
