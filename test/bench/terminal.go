package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/gorilla/websocket"
)

// homeless starts the server with an empty home, so that no row depends on the
// user's ~/.bashrc or IPython profile.
func (b *bench) homeless(config string) (*server, error) {
	argv, err := b.serveCommand("none", config)
	if err != nil {
		return nil, err
	}
	return b.start(append([]string{"env", "HOME=" + b.dir}, argv...)...)
}

// peer prepares a program that Sandhost is measured beside, with the same home and locale.
func (b *bench) peer(argv ...string) *exec.Cmd {
	cmd := exec.Command(argv[0], argv[1:]...)
	cmd.Dir, cmd.Env = b.dir, append(os.Environ(), "HOME="+b.dir, "LANG=C.UTF-8")
	return cmd
}

// dial opens a WebSocket, given its http URL, until the benchmark ends.
func (b *bench) dial(url string, header http.Header) (*websocket.Conn, error) {
	dialer := websocket.Dialer{ReadBufferSize: 64 << 10, WriteBufferSize: 256 << 10}
	conn, response, err := dialer.Dial("ws"+strings.TrimPrefix(url, "http"), header)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", url, err)
	}
	b.later(func() { _ = conn.Close() })
	return conn, errors.Join(response.Body.Close(), conn.SetReadDeadline(time.Now().Add(5*time.Minute)))
}

func shellExec(b *bench) error {
	ours, err := b.homeless("")
	if err != nil {
		return err
	}
	plain, err := b.plain()
	if err != nil {
		return err
	}
	times, err := interleave(200, 1000, func() error {
		var got struct {
			Output   string `json:"output"`
			ExitCode *int   `json:"exit_code"`
		}
		err := ours.call(context.Background(), http.MethodPost, "/v1/shell/exec", `{"id":"live","command":"echo hi"}`, &got)
		if err == nil && (got.Output != "hi\n" || got.ExitCode == nil || *got.ExitCode != 0) {
			err = fmt.Errorf("/v1/shell/exec: unexpected result %+v", got)
		}
		return err
	}, plain.echo)
	if err == nil {
		atMost(1, "`/v1/shell/exec` of `echo hi` in a live session, median", times[0], plainHandler, times[1]).print()
	}
	return err
}

// terminal is an interactive bash behind a WebSocket, in either protocol.
type terminal struct {
	conn *websocket.Conn
	// encode makes a message of keys, and decode returns a message's output, if it has any.
	encode func(keys string) []byte
	decode func(message []byte) ([]byte, error)

	message bytes.Buffer
	unread  []byte
}

func (b *bench) sandhostTerminal() (*terminal, error) {
	ours, err := b.homeless("")
	if err != nil {
		return nil, err
	}
	conn, err := b.dial(ours.url+"/v1/shell/ws", nil)
	type message struct {
		Type string `json:"type"`
		Data any    `json:"data"`
	}
	return &terminal{
		conn: conn,
		encode: func(keys string) []byte {
			text, _ := json.Marshal(message{"input", keys}) // a string always encodes
			return text
		},
		decode: func(text []byte) ([]byte, error) {
			var m message
			err := json.Unmarshal(text, &m)
			if output, ok := m.Data.(string); ok && m.Type == "output" {
				return []byte(output), nil
			}
			return nil, err
		},
	}, err
}

// ttydTerminal starts ttyd for one client, which needs a password.
func (b *bench) ttydTerminal(program string) (*terminal, error) {
	credential := "bench:" + rand.Text()
	cmd := b.peer(program, "--interface", "127.0.0.1", "--port", "0", "--credential", credential, "--once", "--writable", "bash", "--norc", "-i")
	log, err := cmd.StderrPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	b.later(func() { kill(cmd) })
	var port string
	for lines := bufio.NewScanner(log); port == "" && lines.Scan(); {
		_, port, _ = strings.Cut(lines.Text(), "Listening on port: ")
	}
	if port == "" {
		return nil, errors.New("ttyd did not start")
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
	token := base64.StdEncoding.EncodeToString([]byte(credential))
	conn, err := b.dial("http://127.0.0.1:"+port+"/ws", http.Header{"Authorization": {"Basic " + token}, "Sec-WebSocket-Protocol": {"tty"}})
	if err != nil {
		return nil, err
	}
	// A message's first byte is its type, and "0" is for the terminal's bytes.
	return &terminal{
		conn:   conn,
		encode: func(keys string) []byte { return []byte("0" + keys) },
		decode: func(message []byte) ([]byte, error) {
			if output, ok := bytes.CutPrefix(message, []byte("0")); ok {
				return output, nil
			}
			return nil, nil
		},
	}, conn.WriteMessage(websocket.TextMessage, []byte(`{"AuthToken":"`+token+`","columns":120,"rows":40}`))
}

func kill(cmd *exec.Cmd) {
	_ = cmd.Process.Kill()
	_ = cmd.Wait()
}

func (t *terminal) press(keys string) error {
	return t.conn.WriteMessage(websocket.TextMessage, t.encode(keys))
}

// fill waits until there is unread output.
func (t *terminal) fill() error {
	for len(t.unread) == 0 {
		_, message, err := t.conn.NextReader()
		if t.message.Reset(); err == nil {
			_, err = t.message.ReadFrom(message)
		}
		if err == nil {
			t.unread, err = t.decode(t.message.Bytes())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// skipPast reads up to the end of a text.
func (t *terminal) skipPast(text string) error {
	for seen := []byte{}; !bytes.HasSuffix(seen, []byte(text)); t.unread = t.unread[1:] {
		if err := t.fill(); err != nil {
			return fmt.Errorf("waiting for %q after %.500q: %w", text, seen, err)
		}
		seen = append(seen, t.unread[0])
	}
	return nil
}

// expect fails unless exactly these bytes come next.
func (t *terminal) expect(want []byte) error {
	for len(want) > 0 {
		if err := t.fill(); err != nil {
			return err
		}
		n := min(len(want), len(t.unread))
		if !bytes.Equal(t.unread[:n], want[:n]) {
			return fmt.Errorf("the terminal showed %.200q in place of %.200q", t.unread, want)
		}
		t.unread, want = t.unread[n:], want[n:]
	}
	return nil
}

const (
	prompt = "ready> "
	// setPrompt does not itself show the prompt.
	setPrompt = "PS1=ready'> '\r"
)

// keystroke times a letter's echo at the prompt, and then erases the letter.
func (t *terminal) keystroke() (time.Duration, error) {
	began := time.Now()
	if err := errors.Join(t.press("x"), t.expect([]byte("x"))); err != nil {
		return 0, err
	}
	took := time.Since(began)
	return took, errors.Join(t.press("\x7f"), t.skipPast("\x1b[K"))
}

// flood is lines like a build's log: a file of 1 MB, many times.
type flood struct {
	file  string
	shown []byte // one block, with a terminal's line ends
}

// 100 MB are printed in turns, so that both sides see the same noise within the time that there is.
const floodTurns, floodBlocks = 10, 10

func newFlood(dir string) (flood, error) {
	var block []byte
	for i := 0; len(block) < 1e6; i++ {
		block = fmt.Appendf(block, "[%6d] \x1b[32mok\x1b[0m compiling \"src/module_%d/source_file.c\" into build/%x.o\n", i, i%977, i*7919)
	}
	f := flood{file: filepath.Join(dir, "block"), shown: bytes.ReplaceAll(block, []byte("\n"), []byte("\r\n"))}
	return f, os.WriteFile(f.file, block, 0o600)
}

func (f flood) on(t *terminal) func() error {
	return func() error {
		err := t.press(fmt.Sprintf("f='%s'; echo be''gin; cat $(for i in {1..%d}; do echo $f; done)\r", filepath.Base(f.file), floodBlocks))
		if err == nil {
			err = t.skipPast("begin\r\n")
		}
		for i := 0; i < floodBlocks && err == nil; i++ {
			err = t.expect(f.shown)
		}
		if err != nil {
			return err
		}
		return t.skipPast(prompt)
	}
}

func terminalSocket(b *bench) error {
	const echoWork, floodWork = "Keystroke echo over the shell WebSocket, median", "100 MB of output over the shell WebSocket"
	program := filepath.Join(b.tools, "ttyd", "bin", "ttyd")
	if _, err := os.Stat(program); err != nil {
		const why = "ttyd is absent; `make bench` installs it where there is micromamba"
		skipped(echoWork, why).print()
		skipped(floodWork, why).print()
		return nil
	}
	ours, err := b.sandhostTerminal()
	if err != nil {
		return err
	}
	ttyd, err := b.ttydTerminal(program)
	if err != nil {
		return err
	}
	for _, t := range []*terminal{ours, ttyd} {
		if err := errors.Join(t.press("cd; "+setPrompt), t.skipPast(prompt)); err != nil {
			return err
		}
	}
	times, err := interleaveTimed(300, 2000, ours.keystroke, ttyd.keystroke)
	if err != nil {
		return err
	}
	atMost(1.25, echoWork, times[0], "ttyd", times[1]).print()

	lines, err := newFlood(b.dir)
	if err != nil {
		return err
	}
	var totals [2]time.Duration
	for range floodTurns {
		if times, err = interleave(0, 1, lines.on(ours), lines.on(ttyd)); err != nil {
			return err
		}
		totals[0], totals[1] = totals[0]+times[0], totals[1]+times[1]
	}
	atMost(1.25, floodWork, totals[0], "ttyd", totals[1]).print()
	return nil
}
