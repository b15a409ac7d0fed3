package harness

import (
	"bufio"
	"encoding/json"
	"io"
	"strings"
	"testing"
)

// Events is a reply of server-sent events, which is read as it comes.
type Events struct {
	t     testing.TB
	body  io.Closer
	lines *bufio.Reader
}

// Events sends a POST that asks for server-sent events, and ends the test unless they begin.
func (s *Server) Events(t testing.TB, path string, body any) *Events {
	t.Helper()
	reply, err := client.Do(s.Request(t, "POST", path, body, "Accept", "text/event-stream")) //nolint:bodyclose // the cleanup does
	if err != nil {
		t.Fatal(err)
	}
	e := &Events{t: t, body: reply.Body, lines: bufio.NewReader(reply.Body)}
	t.Cleanup(e.Close)
	if reply.Header.Get("Content-Type") != "text/event-stream" {
		text, _ := io.ReadAll(reply.Body) // it is only for the message
		t.Fatalf("POST %s answered %d %s, want events", path, reply.StatusCode, text)
	}
	return e
}

// Next returns the next event's name and data. The name is "" at the stream's end.
func (e *Events) Next() (name string, data Reply) {
	e.t.Helper()
	for {
		line, err := e.lines.ReadString('\n')
		if err != nil {
			return "", Reply{t: e.t}
		} else if rest, ok := strings.CutPrefix(line, "event: "); ok {
			name = strings.TrimSpace(rest)
		} else if rest, ok := strings.CutPrefix(line, "data: "); ok {
			data = Reply{Status: 200, Body: []byte(rest), t: e.t, what: "the event " + name}
			if err := json.Unmarshal(data.Body, &data.json); err != nil {
				e.t.Fatalf("the event %s is not JSON: %.200s", name, rest)
			}
			return name, data
		}
	}
}

// Close disconnects.
func (e *Events) Close() { _ = e.body.Close() } // it was only read
