package shell

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/test/harness"
)

// socket is a WebSocket on a terminal, and the output that it has brought.
type socket struct {
	t       *testing.T
	conn    *websocket.Conn
	session string
	text    string
	// seen is how much of text earlier calls of sees have used up.
	seen int
}

type message struct {
	Type string
	Data any
}

func (s terminal) dial(query string) (*socket, int) {
	s.t.Helper()
	url := "ws" + strings.TrimPrefix(s.URL, "http") + "/v1/shell/ws" + query
	conn, response, err := websocket.DefaultDialer.Dial(url, http.Header{"Authorization": {"Bearer " + token}})
	if response == nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	if err != nil {
		return nil, response.StatusCode
	}
	s.t.Cleanup(func() { conn.Close() })
	_ = conn.SetReadDeadline(time.Now().Add(2 * time.Minute))
	w := &socket{t: s.t, conn: conn}
	first, second := w.next(), w.next()
	if first.Type != "session_id" || second.Type != "ready" {
		s.t.Fatalf("the socket began with %v and %v", first, second)
	}
	w.session, _ = first.Data.(string)
	return w, response.StatusCode
}

func (s terminal) join() *socket {
	s.t.Helper()
	w, status := s.dial("?session_id=" + s.id)
	if w == nil || w.session != s.id {
		s.t.Fatalf("joining gave status %d and %+v", status, w)
	}
	return w
}

func (w *socket) next() (m message) {
	w.t.Helper()
	if err := w.conn.ReadJSON(&m); err != nil {
		w.t.Fatalf("%v, after %q", err, w.text[max(0, len(w.text)-2000):])
	}
	if m.Type == "output" {
		w.text += m.Data.(string)
	}
	return m
}

func (w *socket) sees(text string) {
	w.t.Helper()
	for !strings.Contains(w.text[w.seen:], text) {
		w.next()
	}
	w.seen += strings.Index(w.text[w.seen:], text) + len(text)
}

func (w *socket) send(kind string, data any) {
	w.t.Helper()
	if err := w.conn.WriteJSON(J{"type": kind, "data": data}); err != nil {
		w.t.Fatal(err)
	}
}

var socketCases = map[string]func(*testing.T, terminal){
	"SocketMakesASession": func(t *testing.T, s terminal) {
		w, _ := s.dial("")
		w.send("pong", 1)
		w.send("resize", J{"cols": 91, "rows": 17})
		w.send("input", "kept=yes; stty size\n")
		w.sees("17 91\r\n")
		s.id = w.session
		s.prints("echo $kept", "yes\n")
		w.send("input", "exit\r")
		var err error
		for err == nil {
			_, _, err = w.conn.ReadMessage()
		}
		if !websocket.IsCloseError(err, websocket.CloseNormalClosure) {
			t.Errorf("the socket ended with %v", err)
		}
		w = s.join()
		w.send("input", "echo again-$((1+1))\r")
		w.sees("again-2")
	},
	"KeysKeepTheirOrderAndAreNotedAfterEachExec": func(_ *testing.T, s terminal) {
		w := s.join()
		press := func(keys string) {
			for _, key := range keys {
				// In the form that browsers send.
				if err := w.conn.WriteMessage(websocket.TextMessage, fmt.Appendf(nil, `{"type":"input","data":%q}`, string(key))); err != nil {
					s.t.Fatal(err)
				}
			}
		}
		for range 2 {
			press("echo \"é\"-$((1+1))\r")
			w.sees("é-2\r\n")
			s.prints("echo between", "between\n")
			press("half typed")
			s.sees("half typed")
			s.prints("echo whole", "whole\n")
		}
		press("read kept\r")
		w.sees("read kept\r\n")
		s.exec("true", J{"timeout": 0}).Fails(409)
	},
	"SocketOfAnUnknownSession": func(t *testing.T, s terminal) {
		if _, status := s.dial("?session_id=unknown"); status != http.StatusNotFound {
			t.Errorf("got status %d", status)
		}
	},
	"BadMessagesKeepTheSocketOpen": func(t *testing.T, s terminal) {
		w := s.join()
		for text, want := range map[string]string{
			`ls`: "JSON", `{"type":"dance"}`: "dance", `{"type":"input","data":7}`: "string",
			`{"type":"resize","data":"big"}`: "cols", `{"type":"resize","data":{"cols":0,"rows":5}}`: "columns",
		} {
			if err := w.conn.WriteMessage(websocket.TextMessage, []byte(text)); err != nil {
				t.Fatal(err)
			}
			m := w.next()
			for m.Type != "error" {
				m = w.next()
			}
			if !strings.Contains(m.Data.(string), want) {
				t.Errorf("%s got %q, want %q in it", text, m.Data, want)
			}
		}
		w.send("input", "echo open-$((1+1))\r")
		w.sees("open-2")
	},
	"WatcherSeesTheRealCommand": func(t *testing.T, s terminal) {
		w := s.join()
		w.send("resize", J{"cols": 30, "rows": 20})
		w.send("input", `PS1='\[\e[1m\]prompt>\[\e[0m\] '; history -c; clear; stty size`+"\r")
		w.sees("20 30")
		s.prints("echo $((6*7))", "42\n")
		w.send("input", "\x1b[A\r")
		w.sees("42\r\n")
		w.sees("42\r\n")
		lacks(t, s.exec("history").OK().Has("data.output", "echo $((6*7))").Text("data.output"), "sandhost")

		// Moving the cursor home makes view give the screen as the watcher has it.
		// A slow prompt leaves time in which the terminal itself would echo.
		s.prints("clear; PROMPT_COMMAND='sleep 0.05'", "")
		s.prints("echo hi", "hi\n")
		s.start(`printf '\e7\e[H\e8'; cat`)
		const want = "prompt> echo hi\nhi\nprompt> printf"
		lacks(t, s.sees(want).Text("data.output"), "builtin", "sandhost")
	},
	"JoiningReplaysBoundedScrollback": func(t *testing.T, s terminal) {
		s.exec("seq 100000").OK()
		w := s.join()
		if w.sees("\n100000\r\n"); len(w.text) > 260<<10 || len(w.text) < 100<<10 {
			t.Errorf("the replay has %d bytes", len(w.text))
		}
	},
	"StalledReaderHoldsNobodyUp": func(_ *testing.T, s terminal) {
		stalled := s.join()
		// This is more than the buffers of a connection hold.
		s.exec("head -c 3000000 /dev/zero; echo flood-$((1+1))").OK(done("flood-2\n", 0))
		other := s.join()
		other.send("input", "echo other-$((1+1))\r")
		other.sees("other-2")
		stalled.sees("flood-2")
		stalled.sees("other-2")
	},
	"ProgramsOverTheSocket": func(t *testing.T, s terminal) {
		harness.Need(t, "python3", "vim", "top")
		w := s.join()
		for _, step := range [][2]string{
			{"python3 -q; echo left-$?\r", ">>>"}, {"6 * 7\r", "42"}, {"exit()\r", "left-0"},
			{"vim -u NONE -N note; echo left-$?\r", "\x1b[?1049h"}, {"ihello", "hello"}, {"\x1b:wq\r", "left-0"},
			{"top; echo left-$?\r", "PID"}, {"q", "left-0"},
		} {
			w.send("input", step[0])
			w.sees(step[1])
		}
		s.prints("cat note", "hello\n")
	},
}
