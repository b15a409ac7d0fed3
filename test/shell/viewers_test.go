package shell

import (
	"fmt"
	"strings"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/test/harness"
)

// hasSize waits until the session's terminal has a size. It asks through w, since an exec may change the size.
func (w *socket) hasSize(size string) {
	w.t.Helper()
	w.send("input", fmt.Sprintf("until [[ $(stty size) == '%s' ]]; do sleep 0.05; done; echo sized-$((1+1))\r", size))
	w.sees("sized-2")
}

var viewerCases = map[string]func(*testing.T, terminal){
	"TheSmallestViewerSetsTheSizeUntilItGoes": func(_ *testing.T, s terminal) {
		first, second := s.join(), s.join()
		first.send("resize", J{"cols": 100, "rows": 20})
		second.send("resize", J{"cols": 50, "rows": 30})
		first.hasSize("20 50")
		second.conn.Close()
		first.hasSize("20 100")
		first.conn.Close()
		for s.exec("stty size").OK().Text("data.output") != "40 120\n" {
			s.exec("sleep 0.05") // the server has yet to see the socket close
		}
	},
	"ALargeSizeOutlastsItsSocket": func(_ *testing.T, s terminal) {
		w := s.join()
		w.send("resize", J{"cols": 300, "rows": 20})
		w.hasSize("20 300")
		w.conn.Close()
		for s.exec("stty size").OK().Text("data.output") == "20 300\n" {
			s.exec("sleep 0.05") // the server has yet to see the socket close
		}
		s.prints("stty size", "40 300\n")
	},
	"AnExecLosesNothingBesideANarrowViewer": func(_ *testing.T, s terminal) {
		w, _ := s.dial("?screen=true&session_id=" + s.id)
		for _, cols := range []int{1, 2, 3, 4, 7} {
			// A resize that comes just as the last command ends may not have taken effect, so it is sent until it has.
			for size := ""; size != fmt.Sprintf("1 %d\n", max(cols, 3)); size = s.exec("stty size").OK().Text("data.output") {
				w.send("resize", J{"cols": cols, "rows": 2})
				w.send("resize", J{"cols": cols, "rows": 1})
				w.send("ping", 0)
				for m := w.next(); m.Type != "pong"; {
					m = w.next()
				}
			}
			s.prints("printf '%0300d 日本\\n' 7; stty size", fmt.Sprintf("%0300d 日本\n1 %d\n", 7, max(cols, 3)))
		}
	},
	"TheLineThatAnExecTypesIsNeverSent": func(t *testing.T, s terminal) {
		hidesTypedLine(t, s, "PS1='$ '", "set -o vi", "set +o vi +o emacs", "set -o emacs; bind 'set horizontal-scroll-mode on'", "stty -echo")
	},
	"AFloodIsSkippedForAViewerThatIsBehind": func(t *testing.T, s terminal) {
		w, _ := s.dial("?screen=true&session_id=" + s.id)
		if m := w.next(); m.Type != "screen" {
			t.Fatalf("the first message is %v", m)
		}
		s.exec("seq 500000; echo END").OK()
		// Nothing has been answered so far. A repaint follows, and then the end.
		for !strings.Contains(w.text, "500000\r\nEND\r\n") {
			switch m := w.next(); m.Type {
			case "sync":
				if err := w.conn.WriteMessage(websocket.TextMessage, []byte(`{"type":"synced"}`)); err != nil {
					t.Fatal(err)
				}
			case "screen":
				w.text += m.Data.(map[string]any)["text"].(string)
			}
		}
		if len(w.text) > 1<<20 {
			t.Errorf("the viewer was sent %d bytes", len(w.text))
		}
	},
	"ViewHasWhatWasDrawnLongAgo": func(t *testing.T, s terminal) {
		s.start(`printf '\e[?1049h\e[Hheader\e[3;9r\e[9H'; seq 200000; cat`)
		if screen := s.sees("\n200000").Text("data.output"); !strings.HasPrefix(screen, "header\n\n199995\n") {
			t.Errorf("the screen is %q", screen)
		}
	},
}

// hidesTypedLine runs execs at many widths after each of the settings, and looks at all that a socket is sent.
func hidesTypedLine(t *testing.T, s terminal, settings ...string) {
	t.Helper()
	w := s.join()
	for _, setting := range settings {
		s.exec(setting).OK()
		// With a prompt of 2 characters, the line ends at the margin of 13 and of 39 columns.
		for _, cols := range []int{13, 20, 38, 39, 40, 200} {
			w.send("resize", J{"cols": cols, "rows": 20})
			w.send("ping", 0)
			for m := w.next(); m.Type != "pong"; {
				m = w.next()
			}
			s.prints("echo $((6*7))", "42\n")
			w.sees("echo $((6*7))\r\n")
			w.sees("42\r\n")
		}
	}
	lacks(t, strings.NewReplacer("\r", "", " ", "").Replace(w.text), `\b`, "builtin", "sandhost/run", "((1))")
}

func TestTheVirtualShellHidesTheLineThatAnExecTypes(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, harness.Options{Token: token, Isolation: "virtual"})
	s := terminal{Server: server, t: t, id: "virtual"}
	s.post("sessions/create").OK()
	hidesTypedLine(t, s, "PS1='$ '")
}
