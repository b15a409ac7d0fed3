// Package overload_test takes a server past each of its limits. It checks the
// answer, that memory stays bounded, and that other sandboxes are still served.
package overload_test

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

const (
	execPath = "/v1/bash/exec"
	patience = 2 * time.Minute
)

// start runs a server on which a named sandbox is virtual, and so costs little.
func start(t *testing.T, config string) *harness.Server {
	t.Helper()
	t.Parallel()
	return harness.Start(t, harness.Options{Config: "templates.default.isolation = \"virtual\"\n" + config})
}

// box makes a sandbox, and returns the prefix of its routes.
func box(t *testing.T, s *harness.Server, name string) string {
	t.Helper()
	s.Post(t, "/v1/sandboxes", J{"name": name}).OK()
	return "/sandboxes/" + name
}

func served(t *testing.T, s *harness.Server, prefix string) {
	t.Helper()
	s.Post(t, prefix+execPath, J{"command": "echo hi"}).OK(J{"stdout": "hi\n"})
}

func busy(t *testing.T, r harness.Reply, cause string) {
	t.Helper()
	if r.Fails(http.StatusTooManyRequests, cause); r.Header.Get("Retry-After") == "" {
		t.Errorf("no Retry-After with %s", r.Body)
	}
}

// wire is a connection on which a test writes HTTP by hand.
type wire struct {
	net.Conn
	t *testing.T
}

func send(t *testing.T, s *harness.Server, text string) wire {
	t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(s.URL, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetDeadline(time.Now().Add(patience))
	if _, err := io.WriteString(conn, text); err != nil {
		t.Errorf("sending %.60q: %v", text, err)
	}
	return wire{conn, t}
}

func head(path string, length int, headers ...string) string {
	return fmt.Sprintf("POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n%s\r\n", path, length, strings.Join(append(headers, ""), "\r\n"))
}

func post(path, body string) string { return head(path, len(body)) + body }

// answer reads one, and returns its status and message.
func (w wire) answer() (int, string) {
	w.t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(w), nil)
	if err != nil {
		w.t.Errorf("no answer: %v", err)
		return 0, ""
	}
	defer response.Body.Close()
	var reply struct{ Message string }
	body, _ := io.ReadAll(response.Body)
	if _ = json.Unmarshal(body, &reply); response.StatusCode == http.StatusTooManyRequests && response.Header.Get("Retry-After") == "" {
		w.t.Errorf("no Retry-After with %s", body)
	}
	return response.StatusCode, reply.Message
}

func (w wire) expect(status int, cause string) {
	w.t.Helper()
	if got, message := w.answer(); got != status || !strings.Contains(message, cause) {
		w.t.Errorf("got %d %q, want %d with %q", got, message, status, cause)
	}
}

// promise announces a body that it does not send, and returns once the server has room for it.
func promise(t *testing.T, s *harness.Server, path string, length int) wire {
	t.Helper()
	w := send(t, s, head(path, length, "Expect: 100-continue"))
	w.expect(http.StatusContinue, "")
	return w
}

func socket(t *testing.T, s *harness.Server, path string) *websocket.Conn {
	t.Helper()
	conn, response, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(s.URL, "http")+path, nil)
	if err != nil {
		t.Fatal(err)
	}
	_ = response.Body.Close()
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.NetConn().SetDeadline(time.Now().Add(patience))
	return conn
}

func closes(t *testing.T, conn *websocket.Conn, message string, code int, cause string) {
	t.Helper()
	err := conn.WriteMessage(websocket.TextMessage, []byte(message))
	for err == nil {
		_, _, err = conn.ReadMessage()
	}
	if !websocket.IsCloseError(err, code) || !strings.Contains(err.Error(), cause) {
		t.Errorf("the WebSocket ended with %v, want %d with %q", err, code, cause)
	}
}

func awaitInFlight(t *testing.T, s *harness.Server, count int) {
	t.Helper()
	harness.Eventually(t, "the requests are in flight", func() bool { return s.Metrics(t)["sandhost_plugin_requests_in_flight"] == float64(count) })
}
