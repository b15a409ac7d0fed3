package memory_test

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/gorilla/websocket"

	"github.com/sandhost/sandhost/test/harness"
)

type object = harness.J

var sessionCases = map[string]sessionCase{
	"a command with its stdin and offsets": commandWithStdin,
	"a command that a request waits for":   commandInFlight,
	"input that a command has not read":    unreadInput,
	"output that waits for its reader":     losslessOutput,
	"a dev server":                         devServer,
	"a shell's functions":                  shellInFlight,
	"an open vim":                          openVim,
	"a terminal with a narrow viewer":      narrowViewer,
	"a kernel in mid-cell":                 kernelInFlight,
	"Node in mid-cell":                     nodeInFlight,
	"a script that its request owns":       ownedScript,
	"a watch":                              fileWatch,
	"an operator's executor":               exampleExecutor,
	"hooks":                                shutdownHook,
}

// launch starts a command in the background, and returns the fields that name it.
func (p place) launch(body object) object {
	p.t.Helper()
	body["async_mode"] = true
	r := p.post("bash/exec", body).OK()
	return object{"session_id": r.Text("data.session_id"), "command_id": r.Text("data.command_id")}
}

func withFields(command, more object) object {
	for name, value := range command {
		more[name] = value
	}
	return more
}

// awaitExit returns all of a command's output once it has ended.
func (p place) awaitExit(command object) (r harness.Reply) {
	p.t.Helper()
	harness.Eventually(p.t, "the command ends", func() bool {
		r = p.post("bash/output", command).OK()
		return r.Text("data.command.status") != "running"
	})
	return r
}

func commandWithStdin(p place) func(place, fate) {
	ended := p.post("bash/exec", object{"session_id": "stdin", "command": "echo earlier; exit 3"}).OK()
	cat := p.launch(object{"session_id": "stdin", "command": "cat"})
	p.post("bash/write", withFields(cat, object{"input": "one\n"})).OK(object{"offset": 4})
	p.post("bash/output", withFields(cat, object{"wait": true})).OK(object{"stdout": "one\n"})
	return func(p place, _ fate) {
		p.post("bash/write", withFields(cat, object{"input": "one\n" + p.id, "offset": 0, "close": true})).OK(object{"offset": 4 + len(p.id)})
		p.awaitExit(cat).OK(object{"stdout": "one\n" + p.id, "command.exit_code": 0})
		p.post("bash/output", withFields(cat, object{"offset": 4})).OK(object{"stdout": p.id})
		p.post("bash/output", object{"session_id": "stdin", "command_id": ended.Text("data.command_id")}).OK(object{"stdout": "earlier\n", "command.exit_code": 3})
	}
}

func commandInFlight(p place) func(place, fate) {
	const g gate = "bash"
	reply := g.request(p, "bash/exec", object{"session_id": "flight", "command": "echo before; " + g.bash() + "; echo after"})
	return func(p place, f fate) {
		wantPaused(f, reply)
		id := p.post("bash/output", object{"session_id": "flight"}).OK(object{"stdout": "before\n", "command.status": "running"}).Text("data.command.command_id")
		g.open(p)
		p.awaitExit(object{"session_id": "flight", "command_id": id}).OK(object{"stdout": "before\nafter\n", "command.exit_code": 0})
		if f == forked {
			(<-reply).OK(object{"stdout": "before\nafter\n", "exit_code": 0})
		}
		g.wantOneRun(p)
	}
}

// numbers returns what seq prints.
func numbers(count int) string {
	var text []byte
	for i := range count {
		text = fmt.Appendln(text, i+1)
	}
	return string(text)
}

func unreadInput(p place) func(place, fate) {
	const g gate = "input"
	input := numbers(500_000) // more than any buffer on its way
	command := p.launch(object{"command": g.bash() + "; sha256sum", "stdin": input})
	return func(p place, _ fate) {
		g.open(p)
		p.awaitExit(command).OK(object{"stdout": fmt.Sprintf("%x  -\n", sha256.Sum256([]byte(input)))})
	}
}

func (p place) attach(command object) *websocket.Conn {
	p.t.Helper()
	return p.dial(fmt.Sprintf("bash/ws?session_id=%s&command_id=%s", command["session_id"], command["command_id"]))
}

func (p place) dial(path string) *websocket.Conn {
	p.t.Helper()
	url := fmt.Sprintf("ws%s/sandboxes/%s/v1/%s", strings.TrimPrefix(p.server.URL, "http"), p.id, path)
	conn, response, err := websocket.DefaultDialer.Dial(url, nil)
	if err != nil {
		p.t.Fatal(err)
	}
	response.Body.Close()
	p.t.Cleanup(func() { conn.Close() })
	return conn
}

// readSocket returns the stdout that an attached socket brings, and its exit message unless it ends without one.
func readSocket(conn *websocket.Conn, acknowledge bool) (stdout []byte, exit object) {
	const head, stdoutChannel = 9, 1
	for {
		kind, message, err := conn.ReadMessage()
		switch {
		case err != nil:
			return stdout, nil
		case kind == websocket.TextMessage:
			_ = json.Unmarshal(message, &exit)
			return stdout, exit
		case message[0] == stdoutChannel:
			if stdout = append(stdout, message[head:]...); acknowledge {
				_ = conn.WriteMessage(websocket.BinaryMessage, binary.BigEndian.AppendUint64([]byte{stdoutChannel}, uint64(len(stdout))))
			}
		}
	}
}

func losslessOutput(p place) func(place, fate) {
	const count, window = 500_000, 1 << 20
	command := p.launch(object{"command": fmt.Sprint("seq ", count), "lossless": true})
	p.post("bash/output", withFields(command, object{"offset": window - 1, "wait": true})).OK(object{"offset": window})
	first := p.attach(command)
	return func(p place, f fate) {
		conn := first
		if f == paused {
			if _, exit := readSocket(first, false); exit != nil {
				p.t.Errorf("the pause told the socket %v", exit)
			}
		}
		if f != forked {
			conn = p.attach(command)
		}
		if stdout, exit := readSocket(conn, true); string(stdout) != numbers(count) || exit["status"] != "completed" {
			p.t.Errorf("got %d of %d bytes, and %v", len(stdout), len(numbers(count)), exit)
		}
	}
}

func devServer(p place) func(place, fate) {
	const get = `node -e 'fetch("http://127.0.0.1:3000").then(r => r.text()).then(console.log)'`
	p.bash(`node -e 'let n = 0; require("http").createServer((_, r) => r.end(String(++n))).listen(3000, "127.0.0.1")' >/dev/null 2>&1 &`)
	p.bash("until " + get + " 2>/dev/null; do sleep 0.1; done")
	return func(p place, _ fate) {
		if got := p.bash(get); got != "2\n" {
			p.t.Errorf("its second request got %q", got)
		}
	}
}

func shellInFlight(p place) func(place, fate) {
	const g gate = "shell"
	p.post("shell/exec", object{"id": "functions", "command": `greet() { echo "hello $who"; }; who=world`}).OK(object{"exit_code": 0})
	reply := g.request(p, "shell/exec", object{"id": "functions", "command": g.bash() + "; echo after", "no_change_timeout": 900})
	return func(p place, f fate) {
		wantPaused(f, reply)
		g.open(p)
		p.post("shell/wait", object{"id": "functions", "seconds": 60}).OK(object{"status": "completed"})
		p.post("shell/view", object{"id": "functions"}).OK(object{"exit_code": 0}).Has("data.output", "after")
		if f == forked {
			(<-reply).OK(object{"output": "after\n", "exit_code": 0})
		}
		p.post("shell/exec", object{"id": "functions", "command": "greet"}).OK(object{"output": "hello world\n"})
		g.wantOneRun(p)
	}
}

func (p place) awaitScreen(id, text string) {
	p.t.Helper()
	harness.Eventually(p.t, "the screen shows "+text, func() bool {
		return strings.Contains(p.post("shell/view", object{"id": id}).OK().Text("data.output"), text)
	})
}

func openVim(p place) func(place, fate) {
	p.post("shell/exec", object{"id": "vim", "command": "vim -u NONE -N notes", "async_mode": true}).OK()
	p.awaitScreen("vim", "notes")
	p.post("shell/write", object{"id": "vim", "input": "iunsaved", "press_enter": false}).OK()
	p.awaitScreen("vim", "unsaved")
	return func(p place, _ fate) {
		p.post("shell/view", object{"id": "vim"}).OK(object{"status": "running"}).Has("data.output", "unsaved\n~")
		p.post("shell/write", object{"id": "vim", "input": " in " + p.id, "press_enter": false}).OK()
		p.awaitScreen("vim", "unsaved in "+p.id)
		p.post("shell/write", object{"id": "vim", "input": "\x1b:wq", "press_enter": true}).OK()
		p.post("shell/exec", object{"id": "vim", "command": "cat notes"}).OK(object{"output": "unsaved in " + p.id + "\n"})
	}
}

// narrowViewer checks that a viewer's size holds only where its socket is still open.
func narrowViewer(p place) func(place, fate) {
	awaitSize := func(p place, size string) {
		p.t.Helper()
		harness.Eventually(p.t, "the terminal's size is "+size, func() bool {
			return p.post("shell/exec", object{"id": "viewed", "command": "stty size"}).OK().Text("data.output") == size+"\n"
		})
	}
	awaitSize(p, "40 120")
	if err := p.dial("shell/ws?screen=true&session_id=viewed").WriteJSON(object{"type": "resize", "data": object{"cols": 30, "rows": 10}}); err != nil {
		p.t.Fatal(err)
	}
	awaitSize(p, "10 30")
	return func(p place, f fate) {
		if f == forked {
			awaitSize(p, "10 30")
		} else {
			awaitSize(p, "40 120")
		}
	}
}

func kernelInFlight(p place) func(place, fate) {
	const g gate = "cell"
	run := func(p place, session, code string) harness.Reply {
		p.t.Helper()
		return p.post("jupyter/execute", object{"session_id": session, "code": code, "timeout": 120}).OK(object{"status": "ok"})
	}
	run(p, "busy", "import os; x = 40")
	reply := g.request(p, "jupyter/execute", object{"session_id": "busy", "timeout": 300, "code": fmt.Sprintf("os.system(%q); x += 2; print('late')", g.bash())})
	return func(p place, f fate) {
		wantPaused(f, reply)
		p.bash("sleep 3") // longer than the rescue after a crash would let the cell run
		g.open(p)
		next := run(p, "busy", "print(x)").OK(object{"outputs.0.text": "42\n", "execution_count": 3})
		if f == forked {
			(<-reply).OK(object{"status": "ok", "outputs.0.text": "late\n"})
		} else {
			next.OK(object{"late_outputs.0.text": "late\n"})
		}
		g.wantOneRun(p)
	}
}

func nodeInFlight(p place) func(place, fate) {
	const g gate = "node"
	p.post("nodejs/execute", object{"session_id": "n", "code": "let x = 40", "timeout": 120}).OK(object{"status": "ok"})
	code := fmt.Sprintf("require('child_process').execSync(%q); x += 2; console.log('late')", g.bash())
	reply := g.request(p, "nodejs/execute", object{"session_id": "n", "code": code, "timeout": 300})
	return func(p place, f fate) {
		wantPaused(f, reply)
		g.open(p)
		p.post("nodejs/execute", object{"session_id": "n", "code": "console.log(x)", "timeout": 120}).OK(object{"stdout": "42\n"})
		if f == forked {
			(<-reply).OK(object{"stdout": "late\n"})
		}
		g.wantOneRun(p)
	}
}

func ownedScript(p place) func(place, fate) {
	const g gate = "script"
	code := fmt.Sprintf("require('child_process').execSync(%q); require('fs').writeFileSync('script.done', '')", g.bash())
	reply := g.request(p, "nodejs/execute", object{"code": code, "timeout": 300})
	return func(p place, f fate) {
		wantPaused(f, reply)
		g.open(p)
		p.bash("until [ -e script.done ]; do sleep 0.1; done")
		if f == forked {
			(<-reply).OK(object{"status": "ok"})
		}
		g.wantOneRun(p)
	}
}

func fileWatch(p place) func(place, fate) {
	p.bash("mkdir watched; touch watched/old")
	poll := "file/watch/" + p.post("file/watch", object{"path": "watched"}).OK().Text("data.watcher_id") + "/poll"
	next := func(p place, cursor int, want string) {
		p.t.Helper()
		p.post(poll, object{"cursor": cursor, "timeout": 60, "limit": 1}).OK(object{"cursor": cursor + 1, "events.0.type": "create"}).Has("data.events.0.path", want)
	}
	p.bash("mkdir watched/before")
	next(p, 0, "before")
	return func(p place, _ fate) {
		p.bash("mkdir watched/after")
		next(p, 0, "before")
		next(p, 1, "after")
	}
}

func exampleExecutor(p place) func(place, fate) {
	p.post("sql/execute", object{"session_id": "db", "code": "create table t(n); insert into t values (1)"}).OK(object{"status": "ok"})
	return func(p place, _ fate) {
		p.post("sql/execute", object{"session_id": "db", "code": "insert into t values (2); select sum(n) as sum from t"}).OK(object{"stdout": "sum\n3\n"})
	}
}

func shutdownHook(p place) func(place, fate) {
	p.post("sandbox/hooks", object{"name": "mine", "event": "shutdown", "command": "touch hook.ran"}).OK()
	return func(p place, f fate) {
		p.bash("test ! -e hook.ran")
		hooks := p.server.Get(p.t, "/sandboxes/"+p.id+"/v1/sandbox/hooks").OK()
		if has := hooks.Len("data") > 0; has == (f == copied) {
			p.t.Errorf("it has the hooks %v", hooks.At("data"))
		}
	}
}
