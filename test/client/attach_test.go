package client

import (
	"net/http"
	"regexp"
	"syscall"
	"testing"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/test/harness"
)

// attach returns once the terminal is raw and the shell answers.
func (u *user) attach(args ...string) *terminal {
	u.t.Helper()
	tty := u.onTerminal(append([]string{"attach"}, args...)...)
	tty.await("\x1b[?2004h") // readline's, at a prompt
	return tty
}

func TestAttach(t *testing.T) {
	t.Parallel()
	server := startServer(t, "")

	scenario(t, server, "type, resize, detach and return", func(t *testing.T, u *user) {
		u.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) { server.ServeHTTP(w, r) })
		tty := u.attach()
		tty.press("kept=$((6 * 7)); stty size\r")
		tty.await("30 90")
		tty.resize(101, 33)
		tty.press("until [[ $(stty size) == '33 101' ]]; do sleep 0.02; done; echo resized-$kept\r")
		tty.await("resized-42")
		tty.press("(echo asleep-$kept; exec sleep 600)\r")
		tty.await("asleep-42")
		tty.press("\x03")
		tty.await("^C")
		tty.press("echo status-$?\r")
		tty.await("status-130")
		tty.press("\x1d")
		tty.exits(0).stdout.await(t, "to return to it")
		tty.wantRestored()

		id := regexp.MustCompile(`attached to session (\S+);`).FindStringSubmatch(tty.stdout.String())[1]
		tty.await("sandhost attach " + id)
		tty = u.attach(id)
		tty.await("resized-42")
		tty.press("echo again-$kept; exit\r")
		tty.exits(0).stdout.await(t, "has ended")
		tty.await("again-42")
		tty.wantRestored()
	})

	scenario(t, server, "a signal restores the terminal", func(_ *testing.T, u *user) {
		tty := u.attach()
		tty.press(`printf '\e[?1049h'` + "\r")
		tty.await("\x1b[?1049h")
		_ = tty.Process.Signal(syscall.SIGTERM)
		tty.exits(143)
		tty.await("\x1b[?1049l")
		tty.wantRestored()
	})

	// The real server's first ping comes after 30 s.
	scenario(t, server, "pings, split characters and a broken socket", func(t *testing.T, u *user) {
		var heard capture
		u.through(func(w http.ResponseWriter, r *http.Request, _ http.Handler) {
			conn, err := (&websocket.Upgrader{}).Upgrade(w, r, nil)
			if err != nil {
				return
			}
			defer conn.Close()
			_ = conn.WriteJSON(harness.J{"type": "session_id", "data": "scripted"})
			_ = conn.WriteJSON(harness.J{"type": "ping", "data": 17})
			for range 4 { // a size, a pong and two inputs
				_, message, _ := conn.ReadMessage()
				_, _ = heard.Write(message)
			}
		})
		tty := u.onTerminal("attach")
		heard.await(t, `{"type":"pong","data":17}`)
		tty.press("a€"[:2])
		heard.await(t, `{"type":"input","data":"a"}`)
		tty.press("a€"[2:])
		heard.await(t, `{"type":"input","data":"€"}`)
		tty.exits(failed)
		tty.await("lost session scripted")
		tty.wantRestored()
	})

	scenario(t, server, "refusals", func(_ *testing.T, u *user) {
		u.command("attach").fails("needs a terminal")
		tty := u.onTerminal("attach", "absent")
		tty.exits(failed)
		tty.await(`"absent"`)
	})
}
