package overload_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/test/harness"
)

// In each test one sandbox takes all that it can of something, and another must still get some.

func TestRequestsInFlightAreShared(t *testing.T) {
	for cause, config := range map[string]string{"plugins.bash.limits.requests": "plugins.bash.limits.requests = 21", "limits.connections": "limits.connections = 32"} {
		t.Run(cause, func(t *testing.T) {
			s := start(t, config)
			hog := box(t, s, "hog")
			for range 21 {
				send(t, s, post(hog+execPath, `{"command": "sleep 600"}`))
			}
			awaitInFlight(t, s, 21)
			busy(t, s.Post(t, hog+execPath, J{"command": "true"}), cause)
			served(t, s, "")
			s.Post(t, "/v1/sandboxes/hog/stop", J{}).OK()
			awaitInFlight(t, s, 0)
		})
	}
}

func TestMemoryForRequestsIsShared(t *testing.T) {
	s := start(t, "limits.request_body = \"1 MiB\"\nlimits.request_memory = \"8 MiB\"")
	hog, large := box(t, s, "hog"), J{"command": "wc -c", "stdin": strings.Repeat("x", 1_000_000)}
	var slow []wire
	for range 6 {
		slow = append(slow, promise(t, s, hog+execPath, 1<<20))
	}
	refused := send(t, s, head(hog+execPath, 1<<20))
	closes(t, socket(t, s, hog+"/v1/shell/ws"), strings.Repeat(" ", 100_000), websocket.CloseTryAgainLater, "limits.request_memory")
	refused.expect(429, "limits.request_memory")
	served(t, s, hog) // small requests always get through
	s.Post(t, execPath, large).OK(J{"stdout": "1000000\n"})
	for _, w := range slow {
		_ = w.Close()
	}

	// Input that outlasts its request is counted too.
	unread := J{"session_id": "unread", "command": "sleep 600", "stdin": large["stdin"], "async_mode": true}
	harness.Eventually(t, "the slow bodies are given up", func() bool { return s.Post(t, hog+execPath, unread).Status == 200 })
	for range 5 {
		s.Post(t, hog+execPath, unread).OK()
	}
	busy(t, s.Post(t, hog+execPath, unread), "limits.request_memory")
	s.Post(t, execPath, large).OK(J{"stdout": "1000000\n"})
	s.Post(t, hog+"/v1/bash/sessions/unread/close", nil).OK()
	harness.Eventually(t, "the input is freed", func() bool { return s.Metrics(t)["sandhost_input_bytes"] == 0 })
}

func TestRoomForOutputIsShared(t *testing.T) {
	s := start(t, "limits.output_memory_total = \"2 MiB\"\nlimits.output_disk_total = \"8 MiB\"")
	hog := box(t, s, "hog")
	flood := func(size int) J { return J{"command": fmt.Sprintf("yes | head -c %d", size), "max_output_length": 0} }
	for range 20 {
		s.Post(t, hog+execPath, flood(500_000)).OK()
	}
	if dropped := s.Post(t, hog+execPath, flood(500_000)).OK().Int("data.dropped"); dropped < 400_000 {
		t.Errorf("with its shares spent, a sandbox was told of %d dropped bytes", dropped)
	}
	s.Post(t, execPath, flood(500_000)).OK(J{"stdout": strings.Repeat("y\n", 250_000)})
	if m := s.Metrics(t); m["sandhost_output_memory_bytes"] > 2<<20 || m["sandhost_output_disk_bytes"] > 8<<20 {
		t.Errorf("output takes %v of memory and %v of disk", m["sandhost_output_memory_bytes"], m["sandhost_output_disk_bytes"])
	}
}

// The two sandboxes' loops count their rounds over the same time. Shared by
// goroutine, the processors would give the lone loop a two-hundredth of them.
func TestProcessorsAreSharedByVirtualSandboxes(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Config: `templates.default.isolation = "virtual"`, Env: []string{"GOMAXPROCS=2"}})
	hog, other := box(t, s, "hog"), box(t, s, "other")
	const spin = `for j in {1..200}; do while :; do for ((i = 0; i < 1000; i++)); do :; done; echo >>rounds; done & done; echo started; wait`
	session := s.Post(t, hog+execPath, J{"command": ": >rounds; " + spin, "async_mode": true}).OK().Text("data.session_id")
	s.Post(t, hog+"/v1/bash/output", J{"session_id": session, "wait": true, "wait_timeout": 100}).OK(J{"stdout": "started\n"})
	rounds := func() int { return len(s.Get(t, hog+"/v1/file/download?path=rounds").Body) }
	rounds() // loads the plugin
	const own = 60
	// A delay between these requests only adds to the hog's count, so the least one tells.
	for range 5 {
		before := rounds()
		s.Post(t, other+execPath, J{"command": fmt.Sprintf("for ((i = 0; i < %d000; i++)); do :; done", own)}).OK()
		hogs := rounds() - before
		if t.Logf("%d rounds beside the hog's %d", own, hogs); hogs <= 25*own {
			return
		}
	}
	t.Error("the hog had most of the processors")
}
