package overload_test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/test/harness"
)

func TestLargeRequestsAreRefusedWithTheCause(t *testing.T) {
	s := start(t, `limits.request_body = "4 MiB"`)
	const limit = 4 << 20
	padded := func(size int) string { return `{"command": "true"}` + strings.Repeat(" ", size-19) }
	chunked := func(body string) string {
		return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n", execPath, len(body), body)
	}
	send(t, s, post(execPath, padded(limit))).expect(200, "")
	send(t, s, chunked(padded(limit))).expect(200, "")
	send(t, s, chunked(padded(limit+1))).expect(413, "limits.request_body")
	send(t, s, head(execPath, limit+1)).expect(413, "limits.request_body")         // before any of it is sent
	send(t, s, post(execPath, padded(4*limit))).expect(413, "limits.request_body") // to a client that reads only when all is

	nested := func(depth int) string {
		return `{"command": "true # \\\" [[[ \\\\", "x": ` + strings.Repeat("[", depth-1) + strings.Repeat("]", depth-1) + "}"
	}
	s.Post(t, execPath, nested(256)).OK()
	s.Post(t, execPath, J{"command": "# " + strings.Repeat(`"[{`, 1000)}).OK()
	for _, path := range []string{execPath, "/v1/bash/write", "/v1/sandboxes", "/mcp"} {
		s.Post(t, path, nested(257)).Fails(413, "more than 256 deep")
	}
	s.Post(t, execPath, `{"x": [`+strings.Repeat("0,", 1_000_000)+"0]}").Fails(413, "more than 1000000 values")

	get := "GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
	send(t, s, get+"X: "+strings.Repeat("x", 63<<10)+"\r\n\r\n").expect(200, "")
	send(t, s, get+"X: "+strings.Repeat("x", 65<<10)+"\r\n\r\n").expect(431, "64 KiB")
	send(t, s, get+strings.Repeat("X: x\r\n", 5000)+"\r\n").expect(431, "256 lines")

	terminal := box(t, s, "a") + "/v1/shell/ws"
	closes(t, socket(t, s, terminal), strings.Repeat(" ", 1<<20+1), websocket.CloseMessageTooBig, "at most 1 MiB")
	conn := socket(t, s, terminal)
	err := conn.WriteMessage(websocket.TextMessage, []byte(`{"type": "resize", "data": `+strings.Repeat("[", 1<<20-100)))
	for message := (struct{ Type string }{}); err == nil && message.Type != "error"; {
		err = conn.ReadJSON(&message)
	}
	if crashes := s.Metrics(t)["sandhost_plugin_crashes_total"]; err != nil || crashes > 0 {
		t.Errorf("a deep message: %v, and %v crashes", err, crashes)
	}
}

func TestSlowRequestsAreRefusedWithTheCause(t *testing.T) {
	t.Parallel()
	// Each limit has a server, so that a late header cannot pass for a late body.
	t.Run("body", func(t *testing.T) {
		send(t, start(t, `limits.body_time = "1s"`), head(execPath, 100)+"{").expect(408, "limits.body_time")
	})
	t.Run("header", func(t *testing.T) {
		s := start(t, `limits.header_time = "1s"`)
		silent, partial := send(t, s, ""), send(t, s, "GET /healthz HTTP/1.1\r\nHo")
		var reused wire
		harness.Eventually(t, "a whole request is read in time", func() bool {
			reused = send(t, s, "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
			status, _ := reused.answer()
			return status == 200
		})
		_, _ = reused.Write([]byte("GET /healthz HTTP/1.1\r\n"))
		for _, w := range []wire{silent, partial, reused} {
			w.expect(408, "limits.header_time")
		}
	})
}

func TestIdleConnectionsGiveWay(t *testing.T) {
	s := start(t, "limits.connections = 8")
	oldest := send(t, s, "GET /hea")
	for range 12 {
		send(t, s, "")
	}
	served(t, s, "")
	oldest.expect(429, "limits.connections")
}

func TestCountsAreRefusedWithTheCause(t *testing.T) {
	s := start(t, "limits.processes = 2\nsandboxes = {max = 2, max_running = 1}")
	box(t, s, "a")
	busy(t, s.Post(t, "/v1/sandboxes", J{}), "sandboxes.max_running")
	s.Post(t, "/v1/sandboxes/a/stop", J{}).OK()
	other := box(t, s, "b")
	s.Post(t, "/v1/sandboxes/b/stop", J{}).OK()
	busy(t, s.Post(t, "/v1/sandboxes", J{}), "sandboxes.max")

	for range 2 {
		s.Post(t, execPath, J{"command": "sleep 600", "async_mode": true}).OK()
	}
	busy(t, s.Post(t, execPath, J{"command": "true"}), "limits.processes")
	served(t, s, other)
}

// A session that a request made up gives way to the next request's, however
// soon that comes. One that was asked for by name does not.
func TestAFullTableOfSessions(t *testing.T) {
	harness.NeedPython(t, "")
	harness.Need(t, "node")
	config := "plugins.jupyter.config.spare = false\n"
	for _, name := range []string{"bash", "shell", "nodejs", "jupyter"} {
		config += fmt.Sprintf("plugins.%s.config.max_sessions = 1\nplugins.%[1]s.limits.requests = 1\n", name)
	}
	s := start(t, config)
	var executors sync.WaitGroup
	defer executors.Wait()
	for _, e := range []struct {
		plugin, run, create string
		body                J
		rounds              int
	}{
		{"bash", "exec", "sessions/create", J{"command": "true"}, 100},
		{"shell", "exec", "sessions/create", J{"command": "true"}, 10},
		{"nodejs", "execute", "sessions", J{"code": "1", "stateful": true}, 3},
		{"jupyter", "execute", "sessions/create", J{"code": "1"}, 1},
	} {
		executors.Go(func() {
			prefix := "/v1/" + e.plugin + "/"
			for range e.rounds {
				s.Post(t, prefix+e.run, e.body).OK()
			}
			s.Post(t, prefix+e.create, J{}).OK()
			busy(t, s.Post(t, prefix+e.run, e.body), "plugins."+e.plugin+".config.max_sessions")
		})
	}
}
