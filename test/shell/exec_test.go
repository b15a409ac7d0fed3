package shell

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

var execCases = map[string]func(*testing.T, terminal){
	"OutputIsWhatWasPrinted": func(_ *testing.T, s terminal) {
		s.prints("echo hi", "hi\n").OK(J{"command": "echo hi", "session_id": s.id, "console": []J{{"ps1": s.dir + "$ ", "command": "echo hi", "output": "hi\n"}}})
		s.prints(`printf '\033[31mred\033[0m\n10%%\r99%%\n'; echo err >&2`, "red\n99%\nerr\n")
		s.prints("", "")
		s.prints("[ -t 0 ] && echo $TERM", "xterm-256color\n")
		s.exec("(exit 42)").OK(done("", 42))
	},
	// A request concludes a command of up to 25 ms itself, and a subscription any other.
	"CommandsThatEndAroundTheHandOver": func(_ *testing.T, s terminal) {
		for ms := 16; ms < 30; ms++ {
			s.exec(fmt.Sprintf("read -t 0.0%d; echo %[1]d; (exit %[1]d)", ms)).OK(done(fmt.Sprintln(ms), ms))
		}
		s.post("view").OK(done("29\n", 29), J{"console.0.output": "20\n", "console.8.output": "28\n"})
	},
	"StateLasts": func(_ *testing.T, s terminal) {
		s.prints("mkdir sub; cd sub; declare -a list=(a b); f() { echo f$1; }; alias hi='echo hello'; set -- p q", "")
		s.prints("pwd; f ${list[1]}; hi $2", s.path("sub")+"\nfb\nhello q\n")
		s.exec("(exit 3)").OK(done("", 3))
		s.prints("echo $?", "3\n")
	},
	"OptionsAndShadows": func(t *testing.T, s terminal) {
		s.prints("set -u -C -a", "")
		s.exec("echo $missing").OK(J{"status": "completed", "exit_code": 1}).Has("data.output", "unbound variable")
		s.prints("set -x", "")
		lacks(t, s.exec("echo traced").OK().Has("data.output", "+ echo traced\ntraced\n").Text("data.output"), "sandhost", "builtin", "((")
		s.exec("set +x; set -v").OK()
		s.prints("set +v", "set +v\n")
		s.prints("stty -echo; IFS=x; printf() { :; }; cd() { :; }; .() { :; }; :() { false; }; alias builtin=false local=false", "")
		s.exec("pwd", J{"exec_dir": "/"}).OK(done("/\n", 0))
		s.exec("exec >out 2>&1", J{"exec_dir": s.dir}).OK(done("", 0))
		s.exec("echo redirected; (exit 5)").OK(done("", 5))
		if !strings.Contains(s.file("out"), "redirected\n") {
			t.Errorf("the file holds %q", s.file("out"))
		}
	},
	"ReturnEndsTheCommand": func(_ *testing.T, s terminal) {
		s.exec("echo a; return 4; echo b").OK(done("a\n", 4))
	},
	"ScratchFolderIsRemoved": func(_ *testing.T, s terminal) {
		s.prints(`kept=yes; rm -r "${__sandhost:?}"`, "")
		s.prints("echo $kept", "yes\n")
	},
	"ExecDir": func(t *testing.T, s terminal) {
		odd := s.path("it's \"$(odd)\";\n100%41 \a目录")
		harness.WriteFile(t, odd+"/file", "")
		s.exec("ls", J{"exec_dir": odd}).OK(done("file\n", 0))
		s.post("sessions/create").OK(J{"working_dir": odd})
		s.exec("ls", J{"exec_dir": s.path("missing"), "strict": false}).OK(done("file\n", 0)).Has("hint", "does not exist")
		for _, strict := range []J{{}, {"strict": nil}, {"strict": true}} {
			strict["exec_dir"] = s.path("missing")
			s.exec("rm file", strict).Fails(422, "exec_dir", "does not exist")
		}
		s.exec("pwd", J{"exec_dir": s.id}).OK(done(s.dir+"\n", 0))
	},
	"PreserveSymlinks": func(t *testing.T, s terminal) {
		link := s.path("link")
		if err := os.Symlink(s.dir, link); err != nil {
			t.Fatal(err)
		}
		s.exec("pwd", J{"exec_dir": link, "preserve_symlinks": true}).OK(done(link+"\n", 0))
		s.exec("pwd", J{"exec_dir": link}).OK(done(s.dir+"\n", 0))
		s.id += "-kept"
		s.post("sessions/create", J{"exec_dir": link, "preserve_symlinks": true}).OK(J{"working_dir": link})
		s.exec("pwd", J{"exec_dir": link + "/link"}).OK(done(link+"/link\n", 0))
	},
	"Truncate": func(t *testing.T, s terminal) {
		const command = "printf 'é%.0s' {1..40000}"
		half := strings.Repeat("é", 15000)
		s.prints(command, half+"\n[... 10000 characters truncated ...]\n"+half)
		whole := s.exec(command, J{"truncate": false}).OK(done(strings.Repeat("é", 40000), 0))
		lacks(t, whole.Has("data.console.0.output", "truncated").Text("data.console.0.output"), "\ufffd")
	},
	"Timeout": func(_ *testing.T, s terminal) {
		s.exec("echo one; "+gate+"; echo two", J{"timeout": 0.1}).OK(J{"status": "running", "exit_code": nil})
		s.sees("one\n").OK(J{"status": "running", "output": "one\n"})
		s.post("wait", J{"seconds": 0}).OK(J{"status": "running"})
		s.post("wait", J{"seconds": 600, "max_wait_seconds": 0}).OK(J{"status": "running"})
		s.openGate()
		s.ends()
		s.post("view").OK(done("one\ntwo\n", 0))
	},
	"NoChangeTimeout": func(_ *testing.T, s terminal) {
		s.exec("sleep 999", J{"no_change_timeout": 1}).OK(J{"status": "no_change_timeout", "exit_code": nil})
		s.post("kill").OK(J{"status": "terminated"})
		s.post("sessions/update", J{"no_change_timeout": 1}).OK()
		s.exec(gate).OK(J{"status": "no_change_timeout"})
		s.openGate()
		s.ends()
		s.exec("sleep 1.2", J{"no_change_timeout": 0}).OK(done("", 0))
	},
	"ExecBehindARunningCommand": func(t *testing.T, s terminal) {
		s.start("echo started; cat > typed")
		s.sees("started")
		s.exec("echo next", J{"timeout": 0}).Fails(409, "cat > typed", "write", "wait", "kill")
		queued := make(chan harness.Reply)
		go func() { queued <- s.exec("echo queued") }()
		s.keys("\x04")
		(<-queued).OK(done("queued\n", 0))
		if text := s.file("typed"); text != "" {
			t.Errorf("the program was sent %q", text)
		}
	},
	"ConsoleIsBounded": func(t *testing.T, s terminal) {
		s.post("view").OK(J{"output": "", "status": "completed", "command": nil, "console": []J{}})
		for i := range 12 {
			s.prints(fmt.Sprint("echo ", i), fmt.Sprintln(i))
		}
		view := s.post("view").OK(done("11\n", 0), J{"command": "echo 11", "console.0.output": "2\n", "console.9.command": "echo 11"})
		if n := view.Len("data.console"); n != 10 {
			t.Errorf("the console has %d records", n)
		}
	},
	"BadInput": func(t *testing.T, s terminal) {
		s.exec("a\x00b").Fails(422, "command", "NUL")
		s.exec("true", J{"hard_timeout": -1}).Fails(422, "hard_timeout")
		s.post("write", J{"input": "x"}).Fails(422, "press_enter")
		s.id = "no-such-session"
		s.post("sessions/create", J{"exec_dir": s.path("missing")}).Fails(422, "exec_dir")
		for _, route := range []string{"view", "wait", "write", "kill", "sessions/update"} {
			s.post(route, J{"input": "", "press_enter": false}).Fails(404, s.id)
		}
		s.Do(t, "DELETE", "/v1/shell/sessions/"+s.id, nil).Fails(404, s.id)
	},
}
