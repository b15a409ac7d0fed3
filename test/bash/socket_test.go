package bash_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/test/harness"
)

// window is how far a lossless command gets ahead of its client.
const window = 1 << 20

// A socket is a client of /v1/bash/ws, with all that it has been told.
type socket struct {
	t    *testing.T
	conn *websocket.Conn
	// acks makes it acknowledge output as it comes.
	acks bool

	output  [3][]byte // by channel
	next    [3]int64
	taken   int64
	closed  bool
	refusal string
	fault   string
	texts   []J
}

// dial returns the server's refusal if there is no socket.
func dial(t *testing.T, s *harness.Server, fields J) (*websocket.Conn, string) {
	t.Helper()
	query := url.Values{}
	for key, value := range fields {
		query.Set(key, fmt.Sprint(value))
	}
	conn, response, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(s.URL, "http")+"/v1/bash/ws?"+query.Encode(), nil)
	if response == nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return conn, fmt.Sprintf("%d %s", response.StatusCode, body)
}

func attach(t *testing.T, s *harness.Server, fields J) *socket {
	t.Helper()
	conn, refusal := dial(t, s, fields)
	if conn == nil {
		t.Fatal(refusal)
	}
	t.Cleanup(func() { conn.Close() })
	_ = conn.NetConn().SetDeadline(time.Now().Add(2 * time.Minute))
	k := &socket{t: t, conn: conn, taken: -1}
	k.next[abi.ChannelStdout], _ = fields["offset"].(int64)
	k.next[abi.ChannelStderr], _ = fields["stderr_offset"].(int64)
	k.until(func() bool { return k.taken >= 0 })
	return k
}

func launchLossless(t *testing.T, s *harness.Server, command string) J {
	t.Helper()
	r := s.Post(t, execPath, J{"command": command, "async_mode": true, "lossless": true}).OK()
	return J{"session_id": r.Text("data.session_id"), "command_id": r.Text("data.command_id")}
}

func (k *socket) write(kind int, message []byte) {
	k.t.Helper()
	if err := k.conn.WriteMessage(kind, message); err != nil {
		k.t.Fatal(err)
	}
}

func (k *socket) send(channel byte, offset int64, data []byte) {
	k.t.Helper()
	k.write(websocket.BinaryMessage, append(abi.AppendHead(nil, channel, offset), data...))
}

// until reads messages until a condition holds.
func (k *socket) until(holds func() bool) {
	k.t.Helper()
	for !holds() {
		kind, message, err := k.conn.ReadMessage()
		if err != nil {
			k.t.Fatalf("%v; the fault was %q", err, k.fault)
		}
		if kind == websocket.TextMessage {
			var text J
			_ = json.Unmarshal(message, &text)
			k.texts = append(k.texts, text)
			continue
		}
		switch channel, offset, data, _ := abi.CutHead(message); channel {
		case abi.ChannelStdin:
			k.taken = offset
		case abi.ChannelEOF:
			k.closed, k.refusal = true, string(data)
		case abi.ChannelFault:
			k.fault = string(data)
		default:
			if offset != k.next[channel] {
				k.t.Fatalf("channel %d went on at %d, not %d", channel, offset, k.next[channel])
			}
			k.output[channel], k.next[channel] = append(k.output[channel], data...), offset+int64(len(data))
			if k.acks {
				k.send(channel, k.next[channel], nil)
			}
		}
	}
}

// text returns the next text message.
func (k *socket) text() (next J) {
	k.t.Helper()
	k.until(func() bool { return len(k.texts) > 0 })
	next, k.texts = k.texts[0], k.texts[1:]
	return next
}

func (k *socket) exits(status string, code float64, stdout, stderr string) {
	k.t.Helper()
	if got := k.text(); got["type"] != "exit" || got["status"] != status || got["exit_code"] != code {
		k.t.Errorf("got %v, want %s with code %v", got, status, code)
	}
	if out, err := k.output[abi.ChannelStdout], k.output[abi.ChannelStderr]; string(out) != stdout || string(err) != stderr {
		k.t.Errorf("before the exit came %d bytes %.100q and %d bytes %.100q", len(out), out, len(err), err)
	}
}

func TestSocket(t *testing.T) {
	scenarios(t, map[string]func(*testing.T, *harness.Server){
		"it carries stdin, output and the exit":              conversation,
		"lossless output waits for its reader":               outputWaits,
		"a signal passes input that the process never reads": signalPassesInput,
		"it resumes after a cut in mid-message":              resumeAfterCut,
		"it shares stdin with the write route":               sharedStdin,
		"mistakes are named":                                 socketErrors,
		"closing the session frees a stalled command":        closeWhileStalled,
	})
}

func conversation(t *testing.T, s *harness.Server) {
	id := launch(t, s, "cat; echo bye >&2; exit 3")
	k := attach(t, s, id)
	k.acks = true
	k.send(abi.ChannelStdin, 0, []byte("\x00\xff"))
	k.until(func() bool { return k.taken == 2 && k.next[abi.ChannelStdout] == 2 })
	k.send(abi.ChannelEOF, 2, []byte("end"))
	k.exits("completed", 3, "\x00\xffend", "bye\n")
	// Only a lossless command forgets what was acknowledged.
	attach(t, s, id).exits("completed", 3, "\x00\xffend", "bye\n")
	attach(t, s, with(id, J{"offset": int64(2), "stderr_offset": int64(4)})).exits("completed", 3, "end", "")
}

func outputWaits(t *testing.T, s *harness.Server) {
	var numbers strings.Builder
	for i := range 400_000 {
		fmt.Fprintln(&numbers, i+1)
	}
	id := launchLossless(t, s, "seq 400000 & seq 400000 >&2; wait")
	k := attach(t, s, id)
	k.until(func() bool { return k.next[abi.ChannelStdout] == window && k.next[abi.ChannelStderr] == window })
	s.Post(t, outputPath, with(id, J{"offset": window, "stderr_offset": window, "wait": true, "wait_timeout": 0.1})).
		OK(J{"stdout": "", "stderr": "", "command.status": "running"})
	k.acks = true
	k.send(abi.ChannelStdout, window, nil)
	k.send(abi.ChannelStderr, window, nil)
	k.exits("completed", 0, numbers.String(), numbers.String())
}

func signalPassesInput(t *testing.T, s *harness.Server) {
	k := attach(t, s, launchLossless(t, s, "trap 'exit 9' USR1; echo ready; while :; do sleep 0.05 & wait; done"))
	k.until(func() bool { return k.next[abi.ChannelStdout] > 0 })
	for at := int64(0); at < abi.StdinWindow; at += 1 << 10 {
		k.send(abi.ChannelStdin, at, make([]byte, 1<<10))
	}
	k.write(websocket.TextMessage, []byte(`{"type": "signal", "signal": "USR1"}`))
	k.exits("completed", 9, "ready\n", "")
	if k.until(func() bool { return k.closed }); !strings.Contains(k.refusal, "has ended") || k.taken >= abi.StdinWindow {
		t.Errorf("stdin took %d bytes, and then: %s", k.taken, k.refusal)
	}
}

func resumeAfterCut(t *testing.T, s *harness.Server) {
	data := noise(4, 600<<10)
	id := launchLossless(t, s, "cat")
	first := attach(t, s, id)
	message, err := first.conn.NextWriter(websocket.BinaryMessage)
	if err != nil {
		t.Fatal(err)
	}
	_, _ = message.Write(append(abi.AppendHead(nil, abi.ChannelEOF, 0), data[:len(data)/2]...))
	first.until(func() bool { return first.next[abi.ChannelStdout] > 1000 })
	first.conn.Close()

	resumed := first.next[abi.ChannelStdout]
	second := attach(t, s, with(id, J{"offset": resumed}))
	second.send(abi.ChannelEOF, 0, data)
	second.exits("completed", 0, string(data[resumed:]), "")
	if !bytes.Equal(first.output[abi.ChannelStdout], data[:resumed]) {
		t.Error("the first socket's output differs")
	}
}

func sharedStdin(t *testing.T, s *harness.Server) {
	data := noise(5, 3*abi.StdinWindow)
	id := launch(t, s, "sha256sum")
	k := attach(t, s, id)
	s.Post(t, writePath, with(id, binary(data[:10], 0))).OK()
	// A client that ignores the window is slowed, and loses nothing.
	for at := 10; at < len(data); at += 700_001 {
		k.send(abi.ChannelStdin, int64(at), data[at:min(at+700_001, len(data))])
	}
	k.send(abi.ChannelEOF, int64(len(data)), nil)
	k.exits("completed", 0, digest(data), "")
}

func socketErrors(t *testing.T, s *harness.Server) {
	s.Post(t, execPath, J{"command": "true", "lossless": true}).Fails(422, "lossless", "async_mode")
	s.Post(t, createPath, J{"session_id": "empty"}).OK()
	id := launch(t, s, "cat; sleep 999")
	for want, fields := range map[string]J{
		"404 no session":      {"session_id": "absent"},
		"409 no command":      {"session_id": "empty"},
		"422 stdout has only": with(id, J{"offset": 1}),
		"422 stderr has only": with(id, J{"stderr_offset": 1}),
		"404 has no command":  with(id, J{"command_id": "absent"}),
	} {
		if _, got := dial(t, s, fields); !strings.HasPrefix(got, want[:4]) || !strings.Contains(got, want[4:]) {
			t.Errorf("%v gave %s, want %s", fields, got, want)
		}
	}
	for want, message := range map[string][]byte{
		"would leave a gap": append(abi.AppendHead(nil, abi.ChannelStdin, 1), 'x'),
		"channel 7":         abi.AppendHead(nil, 7, 0),
		"channel byte":      {0},
	} {
		k := attach(t, s, id)
		k.write(websocket.BinaryMessage, message)
		k.until(func() bool { return k.fault != "" })
		if _, _, err := k.conn.ReadMessage(); !strings.Contains(k.fault, want) || err == nil {
			t.Errorf("%q gave %q and then %v", message, k.fault, err)
		}
	}
	k := attach(t, s, id)
	for message, want := range map[string]string{"hello": "binary messages", `{"type": "signal", "signal": "nonsense"}`: "not a signal"} {
		k.write(websocket.TextMessage, []byte(message))
		if got := k.text(); got["type"] != "error" || !strings.Contains(fmt.Sprint(got["message"]), want) {
			t.Errorf("%s gave %v", message, got)
		}
	}
	k.send(abi.ChannelEOF, 0, nil)
	k.until(func() bool { return k.closed })
	k.send(abi.ChannelStdin, 0, []byte("late"))
	k.until(func() bool { return k.refusal == "stdin is closed" })
	k.write(websocket.TextMessage, []byte(`{"type": "signal", "signal": "SIGTERM"}`))
	k.exits("killed", 143, "", "")
}

func closeWhileStalled(t *testing.T, s *harness.Server) {
	id := launchLossless(t, s, "yes & yes >&2")
	k := attach(t, s, id)
	k.until(func() bool { return k.next[abi.ChannelStdout] == window && k.next[abi.ChannelStderr] == window })
	s.Post(t, fmt.Sprintf("%s/%s/close", listPath, id["session_id"]), J{}).OK()
	var err error
	for err == nil {
		_, _, err = k.conn.ReadMessage()
	}
	if !websocket.IsCloseError(err, websocket.CloseNormalClosure) {
		t.Error(err)
	}
}

func TestSocketOutlastsASwapOfItsPlugin(t *testing.T) {
	s := start(t, "")
	k := attach(t, s, launchLossless(t, s, "cat"))
	k.send(abi.ChannelStdin, 0, []byte("before "))
	s.Reload(t, "[plugins.bash.config]\nmax_sessions = 7\n")
	k.send(abi.ChannelEOF, 7, []byte("after"))
	k.exits("completed", 0, "before after", "")
}
