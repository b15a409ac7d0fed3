package authoring_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// faultyREPLs are entries that an operator might get wrong, and one that is no REPL.
const faultyREPLs = `
[runtimes.dies]
command = ["sh", "-c", "echo no licence >&2; exit 9"]
repl = "{file} {marker}"
[runtimes.echoes]
command = ["cat"]
repl = "run {file}; print {marker}"
[runtimes.crlf]
command = ["sh"]
repl = ". '{file}' </dev/null; printf '%s %s\\r\\n' {marker} $?\r\n"
[runtimes.plain]
command = ["sh", "{file}"]
`

// session runs code in one session of a language.
type session struct {
	*harness.Server
	t            *testing.T
	language, id string
}

func (s session) request(code string, more ...J) J {
	request := J{"language": s.language, "session_id": s.id, "code": code, "timeout": 120}
	for _, fields := range more {
		for key, value := range fields {
			request[key] = value
		}
	}
	return request
}

func (s session) run(code string, more ...J) harness.Reply {
	s.t.Helper()
	return s.Post(s.t, "/v1/code/execute", s.request(code, more...))
}

func (s session) prints(code, stdout string) harness.Reply {
	s.t.Helper()
	return s.run(code).OK(J{"status": "ok", "stdout": stdout, "stderr": "", "session_id": s.id})
}

// begin starts code that creates the file at the path in place of BEGUN, and waits for that file.
func (s session) begin(code string) <-chan harness.Reply {
	s.t.Helper()
	begun, reply := filepath.Join(s.Workspace, "begun-"+s.id), make(chan harness.Reply, 1)
	go func() { reply <- s.run(strings.ReplaceAll(code, "BEGUN", begun)) }()
	harness.AwaitFile(s.t, begun)
	return reply
}

func (s session) timeOut(code string) harness.Reply {
	s.t.Helper()
	return s.TimeOut(s.t, func(begun string, seconds int) harness.Reply {
		return s.run(strings.ReplaceAll(code, "BEGUN", begun), J{"timeout": seconds})
	}).OK(J{"status": "timeout", "exit_code": 124})
}

// sessions returns a function that runs a subtest with a session of its own.
func sessions(t *testing.T, s *harness.Server, language string) func(name string, test func(*testing.T, session)) {
	count := 0
	return func(name string, test func(*testing.T, session)) {
		count++
		t.Run(language+": "+name, func(t *testing.T) { test(t, session{s, t, language, fmt.Sprint(language, count)}) })
	}
}

func TestREPLsFromTheConfiguration(t *testing.T) {
	t.Parallel()
	harness.Need(t, "ruby", "sqlite3")
	config := harness.ReadFile(t, harness.Root(), "examples", "repl", "sandbox.toml") + faultyREPLs + "[limits]\noutput_disk = \"1MiB\"\n"
	s := harness.Start(t, harness.Options{Config: config})
	testSQLite(t, s, "/v1/script/sessions/")

	ruby := sessions(t, s, "ruby")
	ruby("variables last, and each session has its own", func(_ *testing.T, s session) {
		s.prints("x = 6; def twice(n) = n * 2", "")
		s.prints("print 'é', twice(x) # and no newline", "é12").OK(J{"outputs.0.text": "é12"})
		s.run("p x", J{"session_id": "another"}).OK(J{"status": "error", "exit_code": 1}).Has("data.stderr", "NameError")
		s.run("warn 'careful'").OK(J{"status": "ok", "stderr": "careful\n"})
		s.run("select 1", J{"language": "sqlite"}).OK(J{"stdout": "1\n"})
		s.prints("p x", "6\n")
		made := s.run("y = 1", J{"session_id": nil, "stateful": true}).OK().Text("data.session_id")
		s.run("p y", J{"session_id": made}).OK(J{"stdout": "1\n"})
	})
	ruby("with no session, the process ends in order", func(t *testing.T, s session) {
		s.run("at_exit { puts 'last' }; File.open('unflushed', 'w').write('kept'); puts 'first'", J{"session_id": nil}).OK(J{"status": "ok", "stdout": "first\nlast\n"})
		if got := harness.ReadFile(t, s.Workspace, "unflushed"); got != "kept" {
			t.Errorf("the file holds %q", got)
		}
		s.run("raise 'no'", J{"session_id": nil}).OK(J{"status": "error", "exit_code": 1})
		s.run("sleep", J{"session_id": nil, "timeout": 1}).OK(J{"status": "timeout"})
	})
	ruby("text like the marker", func(_ *testing.T, s session) {
		const fake = "__end_0123456789abcdef0123456789abcdef 0\n{marker} {file}\n__end_"
		s.prints("print '"+fake+"'", fake)
		s.prints("$stdout = File.open(File::NULL, 'w'); puts 1", "")
	})
	ruby("unfinished input", func(_ *testing.T, s session) {
		for _, code := range []string{`puts "abc`, "def f", "<<END\ntext"} {
			s.run(code).OK(J{"status": "error"}).Has("data.stderr", "SyntaxError")
		}
		s.prints("p gets", "nil\n")
	})
	ruby("a long line, a BOM and CRLF", func(_ *testing.T, s session) {
		s.prints("p '"+strings.Repeat("x", 200_000)+"'.size", "200000\n")
		s.prints("\uFEFFprint <<END\r\na\r\nEND\r\n", "a\n")
	})
	ruby("a REPL that exits", func(t *testing.T, s session) {
		s.run("x = 1; puts 'bye'; exit 7").OK(J{"status": "error", "stdout": "bye\n", "exit_code": 7}).Has("hint", "exited with code 7")
		s.prints("p defined?(x)", "nil\n").Has("hint", "new process")
		s.run("Process.kill(:KILL, $$)").OK(J{"status": "error", "exit_code": 137}).Has("hint", "SIGKILL")
		pids := s.PIDs(t, s.run("p $$; Thread.new { sleep 0.01 until File.exist?('leave'); warn 'going'; exit! 3 }").OK().Text("data.stdout"))
		harness.WriteFile(t, filepath.Join(s.Workspace, "leave"), "")
		harness.AwaitEnd(t, pids...)
		harness.Eventually(t, "a new process runs the code", func() bool { return s.run("p 2").Text("data.stdout") == "2\n" })
	})
	ruby("a timeout keeps the output and the variables", func(_ *testing.T, s session) {
		s.timeOut("x = 5; puts 'so far'; File.write('BEGUN', ''); sleep").OK(J{"stdout": "so far\n"})
		s.prints("p x", "5\n")
	})
	ruby("code that ignores signals is killed, with its children", func(t *testing.T, s session) {
		reply := s.timeOut("%w[INT TERM].each { trap(_1, 'IGNORE') }; spawn('setsid sleep 987'); File.write('BEGUN', ''); sleep").Has("hint", "was stopped")
		s.prints("print `cat /proc/[0-9]*/cmdline 2>/dev/null`.scan(/sleep.98[7]/).size", "0").Has("hint", "new process")
		if reply.Text("data.stdout") != "" {
			t.Errorf("it printed %q", reply.Text("data.stdout"))
		}
	})
	ruby("an interrupt", func(t *testing.T, s session) {
		running := s.begin("x = 5; File.write('BEGUN', ''); sleep")
		s.run("1", J{"timeout": 1}).Fails(409, "busy with earlier code")
		for range 2 { // the second finds nothing to stop
			s.Post(t, "/v1/script/sessions/"+s.id+"/interrupt", nil).OK()
			if running != nil {
				(<-running).OK(J{"status": "error", "exit_code": 130})
			}
			running = nil
			s.prints("p x", "5\n")
		}
		s.Post(t, "/v1/script/sessions/unknown/interrupt", nil).Fails(404, "no session")
	})
	ruby("closing ends running code", func(t *testing.T, s session) {
		pids := s.PIDs(t, s.run("p $$, spawn('sleep 300')").OK().Text("data.stdout"))
		running := s.begin("File.write('BEGUN', ''); sleep")
		s.Do(t, "DELETE", "/v1/script/sessions/"+s.id, nil).OK()
		if reply := <-running; reply.Status != 409 && reply.Text("data.status") != "error" {
			t.Errorf("the running code got %d: %s", reply.Status, reply.Text("message"))
		}
		harness.AwaitEnd(t, pids...)
	})
	ruby("ten requests at once", func(_ *testing.T, s session) {
		var wg sync.WaitGroup
		for i := range 10 {
			wg.Go(func() {
				s.run(fmt.Sprintf("$n = $n.to_i + 1; puts %d; sleep 0.01; warn %[1]d; raise if %[1]d.odd?", i)).
					OK(J{"stdout": fmt.Sprintln(i), "exit_code": i % 2}).Has("data.stderr", fmt.Sprintln(i))
			})
		}
		wg.Wait()
		s.prints("p $n", "10\n")
	})
	ruby("late output is no other request's", func(t *testing.T, s session) {
		// The padding is more than a pipe and the host's read buffer hold. So once it is written, the host has logged the line before it.
		const padding = 400_000
		s.prints(fmt.Sprintf("Thread.new { sleep 0.01 until File.exist?('speak'); puts 'late'; print '.' * %d; File.write('spoken', '') }", padding), "")
		harness.WriteFile(t, filepath.Join(s.Workspace, "speak"), "")
		harness.AwaitFile(t, s.Workspace, "spoken")
		reply := s.run("puts 'own'").OK()
		late, own := reply.Text("data.late_stdout"), reply.Text("data.stdout")
		if strings.TrimRight(late, ".") != "late\n" || strings.TrimLeft(own, ".") != "own\n" || strings.Count(late+own, ".") != padding {
			t.Errorf("late_stdout has %d bytes, %.20q, and stdout %d, %.20q", len(late), late, len(own), own)
		}
	})
	ruby("a flood", func(t *testing.T, s session) {
		stdout := s.run("x = 1; line = 'y' * 1023 + \"\\n\"; 20_000.times { print line }; puts 'end'").OK(J{"status": "ok"}).Text("data.stdout")
		if len(stdout) > 4<<20 || !strings.Contains(stdout[:200], "dropped") || !strings.HasSuffix(stdout, "y\nend\n") {
			t.Errorf("got %d bytes, from %.200q to %q", len(stdout), stdout, stdout[len(stdout)-20:])
		}
		s.prints("p x", "1\n")
	})
	ruby("output is streamed, without the marker", func(t *testing.T, s session) {
		events := s.Events(t, "/v1/code/execute", s.request(`print "one__e"; sleep 0.01 until File.exist?('more'); print "x\xC3"; sleep 0.1; print "\xA9"`))
		var name string
		_, data := events.Next()
		streamed := data.Text("text")
		harness.WriteFile(t, filepath.Join(s.Workspace, "more"), "")
		for name, data = events.Next(); name == "output"; name, data = events.Next() {
			streamed += data.Text("text")
		}
		if name != "result" || streamed != "one__exé" || data.Text("data.stdout") != streamed {
			t.Errorf("the events had %q, and the last is %s with %q", streamed, name, data.Text("data.stdout"))
		}
	})
	ruby("the working directory", func(_ *testing.T, s session) {
		s.run("", J{"cwd": "no-such-folder"}).Fails(422, "cwd")
		s.run("puts Dir.pwd", J{"cwd": "/usr"}).OK(J{"stdout": "/usr\n"})
		s.prints("puts Dir.pwd", "/usr\n")
		s.run("", J{"cwd": "/"}).Fails(422, "was started in /usr")
	})
	ruby("MCP", func(t *testing.T, s session) {
		call := func(code string) harness.Reply {
			return s.Do(t, "POST", "/mcp", J{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": J{"name": "sandbox_execute_code", "arguments": s.request(code)}},
				"Accept", "application/json, text/event-stream")
		}
		call("x = 4321")
		call("p x + 1").Has("result.content.0.text", "4322")
	})
	ruby("sandhost run", func(t *testing.T, s session) {
		for language, code := range map[string]string{"ruby": "puts 42", "plain": "echo 42"} {
			harness.WriteFile(t, filepath.Join(s.Dir, "program"), code)
			if got := succeeds(t, harness.Command(t, s.Dir, "run", "--url", s.URL, "--language", language, "program")); got != "42\n" {
				t.Errorf("%s printed %q", language, got)
			}
		}
	})
	ruby("a stopped sandbox", func(t *testing.T, s session) {
		harness.NeedNamespaces(t)
		s.Post(t, "/v1/sandboxes", J{"name": "box"}).OK()
		s.Post(t, "/sandboxes/box/v1/code/execute", s.request("x = 1", J{"cwd": "/usr"})).OK()
		s.Post(t, "/v1/sandboxes/box/stop", nil).OK()
		s.Post(t, "/sandboxes/box/v1/code/execute", s.request("p defined?(x), Dir.pwd")).OK(J{"stdout": "nil\n\"/usr\"\n"}).Has("hint", "stopped")
	})
	ruby("a swap, and the cap", func(t *testing.T, s session) {
		s.prints("x = 1", "")
		s.Reload(t, strings.Replace(config, `repl = "{marker} {file}"`, `repl = "changed {marker} {file}"`, 1)+"[plugins.script.config]\nmax_sessions = 1\n")
		s.prints("p x", "1\n")
		s.run("", J{"session_id": "one more"}).Fails(429, "plugins.script.config.max_sessions")
	})

	t.Run("faulty entries", func(t *testing.T) {
		run := func(language, code string) harness.Reply {
			return s.Post(t, "/v1/code/execute", J{"language": language, "code": code})
		}
		run("dies", "").Fails(503, "exited with code 9", "no licence")
		run("echoes", "").Fails(503, "echoes its input")
		run("crlf", "echo hi\r\n(exit 4)\r\n").OK(J{"stdout": "hi\n", "exit_code": 4})
		for entry, want := range map[string]string{
			`command = ["sh"]` + "\n" + `repl = ". {file}"`:                       "{marker}",
			`command = ["sh", "{file}"]` + "\n" + `repl = "{file} {marker}"`:      "command without {file}",
			"command = [\"sh\"]\ncompile = [\"cc\"]\nrepl = \"{file} {marker}\"":  "cannot go with compile",
			"command = [\"node\"]\nfamily = \"node\"\nrepl = \"{file} {marker}\"": "its own sessions",
		} {
			path := filepath.Join(t.TempDir(), "sandbox.toml")
			harness.WriteFile(t, path, "[runtimes.bad]\n"+entry)
			if output, err := offline(harness.Command(t, s.Dir, "check", "--config", path)); err == nil || !strings.Contains(output, "runtimes.bad.repl") || !strings.Contains(output, want) {
				t.Errorf("%q gave %v: %s", entry, err, output)
			}
		}
	})
}

func TestTheManualsREPL(t *testing.T) {
	t.Parallel()
	harness.Need(t, "sqlite3")
	const header = "[runtimes.sqlite]\n"
	_, rest, _ := strings.Cut(harness.ReadFile(t, harness.Root(), "docs", "plugins.md"), header)
	entry, _, _ := strings.Cut(rest, "```")
	testSQLite(t, harness.Start(t, harness.Options{Config: header + entry}), "/v1/script/sessions/")
}

func TestTheREPLPlugin(t *testing.T) {
	t.Parallel()
	harness.Need(t, "go", "sqlite3")
	home := t.TempDir()
	dir := filepath.Join(home, "sqlite")
	succeeds(t, harness.Command(t, home, "plugin", "new", "sqlite"))
	for _, file := range []string{"main.go", "plugin.toml"} {
		harness.CopyFile(t, filepath.Join(harness.Root(), "examples", "repl", file), filepath.Join(dir, file))
	}
	if err := os.Remove(filepath.Join(dir, "main_test.go")); err != nil {
		t.Fatal(err)
	}
	succeeds(t, harness.Command(t, home, "plugin", "build", "sqlite"))
	succeeds(t, harness.Command(t, home, "plugin", "test", "sqlite"))
	testSQLite(t, installElsewhere(t, home, "sqlite"), "/v1/sqlite/sessions/")
}

func testSQLite(t *testing.T, s *harness.Server, sessionsPath string) {
	const endless = "\n.shell touch BEGUN\nwith recursive n(i) as (select 1 union all select i from n) select count(*) from n;"
	sqlite := sessions(t, s, "sqlite")
	sqlite("one process serves a session", func(t *testing.T, s session) {
		s.prints("create temp table t(n); begin; insert into t values (1)", "")
		s.prints("\uFEFF.mode list\r\n.headers on\r\nselect n from t;\r\nrollback;\r\n", "n\n1\n")
		s.prints("select count(*) as n from t -- a comment", "n\n0\n")
		s.Do(t, "DELETE", sessionsPath+s.id, nil).OK()
		s.run("select * from t").OK(J{"status": "error", "exit_code": 1}).Has("data.stderr", "no such table")
		s.run("select 1", J{"session_id": nil, "cwd": "/usr"}).OK(J{"status": "ok", "stdout": "1\n"})
	})
	sqlite("unfinished input", func(_ *testing.T, s session) {
		for _, code := range []string{"select 'abc", "select (", "create trigger x after insert on t begin select 1;"} {
			s.run(code).OK(J{"status": "error"})
		}
		s.prints("select 1 /* open", "1\n")
	})
	sqlite("settings that would hide the marker", func(_ *testing.T, s session) {
		s.prints(".output /dev/null\nselect 1;", "")
		s.run(".echo on").OK(J{"status": "ok"})
		s.prints("select 2", "2\n")
	})
	sqlite("tables outlast a timeout, an interrupt and an exit", func(t *testing.T, s session) {
		s.prints("create table t(n); insert into t values (42)", "")
		s.timeOut("select 'so far';" + endless).OK(J{"stdout": "so far\n"})
		running := s.begin(endless)
		s.Post(t, sessionsPath+s.id+"/interrupt", nil).OK()
		(<-running).OK(J{"status": "error", "exit_code": 130})
		s.run(".exit 7").OK(J{"exit_code": 7})
		s.prints("select n from t", "42\n")
	})
}
