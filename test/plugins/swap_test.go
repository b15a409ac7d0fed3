package plugins_test

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/test/harness"
)

var executors = []string{"bash", "shell", "jupyter", "nodejs", "code"}

// installVersion writes each executor to a folder as a module of its own
// version, which differs from the bundled one in a custom section.
func installVersion(t *testing.T, dir string, version int) (config string) {
	for _, name := range executors {
		wasm, _ := os.ReadFile(filepath.Join(harness.BundledDir(name), "plugin.wasm"))
		manifest, _ := os.ReadFile(filepath.Join(harness.BundledDir(name), "plugin.toml"))
		// The host drops debug sections, so the compiled code comes from its cache.
		section := fmt.Sprintf("\x0b.debug_swap%03d", version)
		harness.WriteFile(t, filepath.Join(dir, name, "plugin.wasm"), fmt.Sprintf("%s\x00%c%s", wasm, len(section), section))
		harness.WriteFile(t, filepath.Join(dir, name, "plugin.toml"), string(manifest))
		config += fmt.Sprintf("plugins.%s.path = %q\n", name, filepath.Join(dir, name))
	}
	return config
}

// terminal is a WebSocket on a shell, and all that it has shown.
type terminal struct {
	conn  *websocket.Conn
	shown []byte
}

func (term *terminal) roundTrip(t *testing.T, n int) {
	// The echo of the typed line does not contain what the line prints.
	err := term.conn.WriteJSON(J{"type": "input", "data": "echo \"<$((++typed))>\"\r"})
	for want := fmt.Appendf(nil, "<%d>", n); err == nil && !bytes.Contains(term.shown, want); {
		var message struct {
			Type string
			Data any
		}
		_ = term.conn.SetReadDeadline(time.Now().Add(2 * time.Minute))
		if err = term.conn.ReadJSON(&message); message.Type == "output" {
			term.shown = append(term.shown, message.Data.(string)...)
		}
	}
	if term.shown = nil; err != nil {
		t.Errorf("the WebSocket, at line %d: %v", n, err)
	}
}

// Each client counts in its session, so a request that is lost or run twice,
// or a session that starts afresh, shows as a wrong number.
func TestSwappingEachExecutorTwentyTimesUnderTraffic(t *testing.T) {
	harness.NeedPython(t, "")
	harness.Need(t, "node")
	dir := t.TempDir()
	s := harness.Start(t, harness.Options{Config: installVersion(t, dir, 0), NoRace: true})
	conn, response, err := websocket.DefaultDialer.Dial("ws"+strings.TrimPrefix(s.URL, "http")+"/v1/shell/ws", nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	defer conn.Close()
	term := &terminal{conn: conn}

	// These two commands run from before the first swap until after the last.
	s.Post(t, "/v1/bash/exec", J{"session_id": "cat", "command": "cat", "async_mode": true}).OK()
	s.Post(t, "/v1/shell/exec", J{"id": "long", "command": blocking, "async_mode": true}).OK()
	var waiting sync.WaitGroup
	waiting.Go(func() { s.Post(t, "/v1/bash/exec", J{"command": blocking}).OK(J{"stdout": "finished\n"}) })
	s.AwaitPIDs(t, filepath.Join(s.Workspace, "started"), 2)

	const python, javascript = "n = globals().get('n', 0) + 1; print(n)", "console.log(globalThis.n = (globalThis.n ?? 0) + 1)"
	clients := []func(n int){
		func(n int) {
			s.Post(t, "/v1/bash/exec", J{"session_id": "b", "command": "echo >>tally; grep -c '' tally"}).OK(J{"stdout": fmt.Sprintln(n)})
		},
		func(n int) {
			s.Post(t, "/v1/bash/write", J{"session_id": "cat", "input": "x"}).OK(J{"offset": n})
			s.Post(t, "/v1/bash/output", J{"session_id": "cat", "offset": n - 1, "wait": true}).OK(J{"stdout": "x"})
		},
		func(n int) {
			s.Post(t, "/v1/shell/exec", J{"id": "s", "command": "echo $((++n))"}).OK(J{"output": fmt.Sprintln(n), "exit_code": 0})
		},
		func(n int) { term.roundTrip(t, n) },
		func(n int) {
			s.Post(t, "/v1/jupyter/execute", J{"session_id": "j", "code": python}).OK(J{"outputs.0.text": fmt.Sprintln(n)})
		},
		func(n int) {
			s.Post(t, "/v1/nodejs/execute", J{"session_id": "n", "code": javascript}).OK(J{"stdout": fmt.Sprintln(n)})
		},
		func(n int) { runCode(t, s, "js", javascript, J{"session_id": "c"}).OK(J{"stdout": fmt.Sprintln(n)}) },
	}
	var stop atomic.Bool
	var traffic sync.WaitGroup
	done := make([]atomic.Int64, len(clients))
	for i, request := range clients {
		traffic.Go(func() {
			for n := 1; !stop.Load() && !t.Failed(); n++ {
				began := time.Now()
				request(n)
				done[i].Add(1)
				time.Sleep(min(8*time.Since(began), 200*time.Millisecond)) // or on a busy machine the traffic starves the reloads
			}
		})
	}
	defer func() {
		stop.Store(true)
		traffic.Wait()
		release(t, s)
		waiting.Wait()
	}()

	for version := 1; version <= 20 && !t.Failed(); version++ {
		report := s.Reload(t, installVersion(t, dir, version))
		harness.Contains(t, report, `replaced plugin "bash", plugin "code", plugin "jupyter", plugin "nodejs", plugin "shell"`)
		for i := range clients {
			before := done[i].Load()
			harness.Eventually(t, "each client is served by this version", func() bool { return done[i].Load() > before+1 || t.Failed() })
		}
	}
	release(t, s)
	s.Post(t, "/v1/shell/wait", J{"id": "long", "seconds": 60}).OK(J{"status": "completed"})
	s.Post(t, "/v1/shell/view", J{"id": "long"}).OK(J{"exit_code": 0}).Has("data.output", "finished")
	if log := s.Log(); strings.Contains(log, "level=ERROR") || strings.Count(log, "level=WARN") > 1 { // the one is about isolation
		t.Error("the server logged trouble")
	}
}
