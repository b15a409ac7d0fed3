package client

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// A cutter is a gateway's side of a WebSocket, which breaks after some bytes.
type cutter struct {
	http.ResponseWriter
	after int64
}

func (c cutter) Unwrap() http.ResponseWriter { return c.ResponseWriter }

func (c cutter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffered, err := http.NewResponseController(c.ResponseWriter).Hijack()
	cut := &cutConn{Conn: conn}
	cut.left.Store(c.after)
	return cut, buffered, err
}

type cutConn struct {
	net.Conn
	left atomic.Int64
}

func (c *cutConn) Read(p []byte) (int, error)  { return c.count(c.Conn.Read(p)) }
func (c *cutConn) Write(p []byte) (int, error) { return c.count(c.Conn.Write(p)) }

func (c *cutConn) count(n int, err error) (int, error) {
	if c.left.Add(-int64(n)) < 0 {
		c.Close()
		return n / 2, net.ErrClosed
	}
	return n, err
}

func TestExecStreams(t *testing.T) {
	t.Parallel()
	server := startServer(t, "[limits]\noutput_disk = \"1 MiB\"\n")

	scenario(t, server, "50 MB go through cat although the connection is cut", func(t *testing.T, u *user) {
		var sockets atomic.Int64
		u.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			if r.URL.Path == "/v1/bash/ws" && sockets.Add(1) == 3 {
				w.WriteHeader(http.StatusBadGateway)
				return
			}
			server.ServeHTTP(cutter{w, 17_000_000}, r)
		})
		sent, received := sha256.New(), sha256.New()
		p := u.command("exec", "cat")
		p.Stdin, p.Stdout = io.TeeReader(io.LimitReader(rand.NewChaCha8([32]byte{}), 50_000_000), sent), received
		p.exits(0).prints("", "")
		if !bytes.Equal(sent.Sum(nil), received.Sum(nil)) || sockets.Load() < 6 {
			t.Errorf("%x went in and %x came out, over %d sockets", sent.Sum(nil), received.Sum(nil), sockets.Load())
		}
	})

	scenario(t, server, "a slow reader slows the command and loses nothing", func(t *testing.T, u *user) {
		p := u.command("exec", "-c", "head -c 8000000 /dev/zero; touch written")
		p.Stdout = nil
		stdout, err := p.StdoutPipe()
		if err != nil {
			t.Fatal(err)
		}
		p.start()
		first, _ := io.CopyN(io.Discard, stdout, 1)
		u.command("exec", "-c", "sleep 0.3; test -e written").exits(1)
		if rest, _ := io.Copy(io.Discard, stdout); first+rest != 8_000_000 {
			t.Errorf("got %d bytes", first+rest)
		}
		p.exits(0)
	})

	scenario(t, server, "a gateway without WebSockets is named", func(_ *testing.T, u *user) {
		u.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			r.Header.Del("Upgrade")
			server.ServeHTTP(w, r)
		})
		u.command("exec", "true").fails("does not pass WebSockets")
	})

	scenario(t, server, "a session that is closed under it is named", func(t *testing.T, u *user) {
		p := u.command("exec", "-c", "echo ready; sleep 600")
		u.through(func(w http.ResponseWriter, r *http.Request, next http.Handler) {
			if r.URL.Path == "/v1/bash/ws" {
				server.Post(t, "/v1/bash/sessions/"+r.URL.Query().Get("session_id")+"/close", harness.J{}).OK()
			}
			next.ServeHTTP(w, r)
		})
		p.Env = append(p.Env, "SANDBOX_BASE_URL="+u.url)
		p.fails("session was closed")
	})
}

func TestTheCommandOfAKilledClientEnds(t *testing.T) {
	t.Parallel()
	u := newUser(t, startServer(t, ""))
	// The FIFO has a writer for as long as the command lives.
	u.command("exec", "mkfifo", "alive").exits(0)
	watcher := u.command("exec", "-c", "echo watching; cat alive").start()
	watcher.stdout.await(t, "watching")
	u.server.Reload(t, `plugins.bash.config.idle_timeout = "2s"`)
	doomed := u.command("exec", "-c", "exec >alive; echo here; sleep 600")
	doomed.Stdin = strings.NewReader(noise(3 << 20))
	doomed.start()
	watcher.stdout.await(t, "here")
	_ = doomed.Process.Kill()
	watcher.exits(0).prints("watching\nhere\n", "")
}
