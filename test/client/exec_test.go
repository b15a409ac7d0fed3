package client

import (
	"bufio"
	"crypto/rand"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.Read(data) // it never fails
	return string(data)
}

func TestExec(t *testing.T) {
	t.Parallel()
	server := startServer(t, "")

	scenario(t, server, "arguments stay words", func(_ *testing.T, u *user) {
		words := []string{"a b", "", "it's", "$HOME", "*", "two\nlines", "--cwd", `\`, "\xff'\xfe", "é"}
		u.command(append([]string{"exec", "--", "printf", "[%s]"}, words...)...).exits(0).prints("["+strings.Join(words, "][")+"]", "")
		u.command("exec", "-c", `echo "$2" | tr a-z A-Z; echo $# >&2; exit 7`, "x", "y z").exits(7).prints("Y Z\n", "2\n")
		u.command("exec", "--", "A=b").exits(127)
	})

	scenario(t, server, "directory, variables and timeout", func(t *testing.T, u *user) {
		harness.WriteFile(t, u.remote("sub/file"), "")
		u.command("exec", "--cwd", "sub", "--env", "A=b=c", "--env", "B=", "-c", `echo "$A ${B-unset}" *`).exits(0).prints("b=c  file\n", "")
		u.command("exec", "--cwd", "absent", "true").fails("absent")
		u.command("exec", "--timeout", "100ms", "sleep", "600").exits(124)
	})

	scenario(t, server, "streams are apart and exact", func(_ *testing.T, u *user) {
		data := noise(1 << 20)
		p := u.command("exec", "-c", "tee copy; cat copy >&2")
		p.Stdin = strings.NewReader(data)
		p.exits(0).prints(data, data)
	})

	scenario(t, server, "stdin goes as it comes", func(t *testing.T, u *user) {
		p := u.command("exec", "cat")
		stdin, err := p.StdinPipe()
		if err != nil {
			t.Fatal(err)
		}
		p.start()
		for _, text := range []string{"one", "two"} {
			_, _ = io.WriteString(stdin, text)
			p.stdout.await(t, text)
		}
		_ = stdin.Close()
		p.exits(0).prints("onetwo", "")
	})

	scenario(t, server, "a command need not read", func(_ *testing.T, u *user) {
		for _, script := range []string{"echo done", "exec <&-; sleep 0.1; echo done", "sleep 0.1; echo done"} {
			p := u.command("exec", "-c", script)
			p.Stdin = strings.NewReader(noise(2 << 20))
			p.exits(0).prints("done\n", "")
		}
	})

	scenario(t, server, "signals reach the command", func(t *testing.T, u *user) {
		for name, sig := range map[string]syscall.Signal{"TERM": syscall.SIGTERM, "HUP": syscall.SIGHUP} {
			p := u.command("exec", "-c", "trap 'echo got; exit 9' "+name+"; echo ready; while :; do sleep 0.05 & wait; done").start()
			p.stdout.await(t, "ready")
			_ = p.Process.Signal(sig)
			p.exits(9).prints("ready\ngot\n", "")
		}
	})

	scenario(t, server, "Ctrl-C interrupts and a second one kills", func(t *testing.T, u *user) {
		tty := u.onTerminal("exec", "-c", "echo ready; exec sleep 600")
		tty.await("ready")
		tty.press("\x03")
		tty.exits(130)

		tty = u.onTerminal("exec", "-c", `trap 'echo refused' INT; echo "$$ ready"; while :; do sleep 0.05; done`)
		tty.await("ready")
		tty.press("\x03")
		tty.await("refused")
		tty.press("\x03")
		tty.exits(137)
		harness.AwaitEnd(t, u.server.PIDs(t, tty.stdout.String())[0])
	})

	scenario(t, server, "a closed stdout ends the command", func(t *testing.T, u *user) {
		reader, writer, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		p := u.command("exec", "-c", "while :; do echo $$; sleep 0.01; done")
		p.Stdout = writer
		p.start()
		_ = writer.Close()
		first, _ := bufio.NewReader(reader).ReadString('\n')
		_ = reader.Close()
		p.exits(141).prints("", "")
		harness.AwaitEnd(t, u.server.PIDs(t, first)[0])
	})

	scenario(t, server, "lost replies change nothing", func(t *testing.T, u *user) {
		var mu sync.Mutex
		seen := map[string]int{}
		u.through(func(w http.ResponseWriter, r *http.Request, server http.Handler) {
			mu.Lock()
			seen[r.URL.Path]++
			drop := seen[r.URL.Path]%2 == 1 && !strings.HasSuffix(r.URL.Path, "/create")
			mu.Unlock()
			if drop {
				server.ServeHTTP(httptest.NewRecorder(), r)
				panic(http.ErrAbortHandler)
			}
			server.ServeHTTP(w, r)
		})
		data := noise(300 << 10)
		p := u.command("exec", "-c", "echo once >>runs; cat")
		p.Stdin = strings.NewReader(data)
		p.exits(0).prints(data, "")
		wantFile(t, u.remote("runs"), "once\n")
	})

	if left := server.Get(t, "/v1/bash/sessions").OK(); left.Len("data") != 0 {
		t.Errorf("sessions were left open: %s", left.Body)
	}
}

func wantFile(t *testing.T, path, content string) {
	t.Helper()
	if got, err := os.ReadFile(path); err != nil || string(got) != content {
		t.Errorf("%s has %.100q (%v), want %.100q", path, got, err, content)
	}
}
