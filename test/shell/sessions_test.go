package shell

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestSessionCap(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, harness.Options{Config: "[plugins.shell.config]\nmax_sessions = 2\nidle_timeout = \"1h\"\n"})
	exec := func(id any) harness.Reply { return server.Post(t, "/v1/shell/exec", J{"id": id, "command": "pwd"}) }
	var madeUp string
	for range 4 {
		madeUp = exec(nil).OK(done(server.Workspace+"\n", 0)).Text("data.session_id")
	}
	exec(madeUp).OK()
	url := server.Get(t, "/v1/shell/terminal-url").OK().Text("data")
	id, ok := strings.CutPrefix(url, server.URL+"/terminal?session_id=")
	if !ok {
		t.Fatalf("the terminal's address is %q", url)
	}
	exec(nil).Fails(429, "limit of 2", "plugins.shell.config.max_sessions")

	server.Post(t, "/v1/shell/exec", J{"id": id, "command": "sleep 999", "async_mode": true}).OK()
	server.Get(t, "/v1/shell/sessions").OK(J{
		"sessions." + id + ".status": "running", "sessions." + id + ".current_command": "sleep 999",
		"sessions." + madeUp + ".working_dir": server.Workspace, "sessions." + madeUp + ".current_command": nil,
	})
	server.Get(t, "/v1/shell/sessions/stats").OK(J{
		"total_sessions": 2, "active_sessions": 2, "idle_sessions": 0, "max_sessions": 2, "session_timeout": 3600, "usage_ratio": 1,
	})
	server.Do(t, "DELETE", "/v1/shell/sessions", nil).OK()
	server.Get(t, "/v1/shell/sessions").OK(J{"sessions": J{}})
	harness.Eventually(t, "no shell is left", func() bool { return len(server.Children(t)) == 0 })
}

func TestIdleSessionExpires(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, harness.Options{Config: "[plugins.shell.config]\nidle_timeout = \"200ms\"\n"})
	shell := server.PIDs(t, server.Post(t, "/v1/shell/exec", J{"id": "idle", "command": "echo $$"}).OK().Text("data.output"))
	harness.AwaitEnd(t, shell...)
	server.Post(t, "/v1/shell/view", J{"id": "idle"}).Fails(404, "idle")
}

func TestReloadKeepsCommandsStreamsAndSockets(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, harness.Options{})
	s := open(t, server, "lasting")
	w := s.join()
	e := s.stream("exec", J{"command": "kept=yes; echo before; " + gate + "; echo after"})
	e.sees("before")

	harness.WriteFile(t, filepath.Join(server.Dir, "sandbox.toml"), "[plugins.shell.config]\nmax_sessions = 7\n")
	server.Signal(t, syscall.SIGHUP)
	harness.Eventually(t, "new instances answer", func() bool {
		return server.Get(t, "/v1/shell/sessions/stats").Int("data.max_sessions") == 7
	})
	s.openGate()
	if output := e.ends("completed"); output != "before\nafter\n" {
		t.Errorf("the stream brought %q", output)
	}
	w.send("input", "echo kept-$kept\r")
	w.sees("kept-yes")
	s.prints("echo $kept", "yes\n")
}

func TestBashrc(t *testing.T) {
	t.Parallel()
	server := harness.Start(t, harness.Options{})
	plain := open(t, server, "plain")
	if home := plain.exec(`printf %s "$HOME"`).OK().Text("data.output"); home != server.Home {
		t.Fatalf("the sandbox's home is %q", home)
	}
	bashrc := func(text string) {
		harness.WriteFile(t, plain.path("bashrc"), text)
		plain.prints("cp bashrc ~/.bashrc", "")
	}
	bashrc(`first=${PATH%%:*}; PATH=/mine:$PATH; alias hi='echo hello'; echo welcome
export PAGER=less; TMOUT=1; HISTFILE=~/.bash_history; PROMPT_COMMAND='history -a'`)
	s := open(t, server, "customised")
	s.prints(`hi $PAGER ${TMOUT-none} ${PATH%%:*}; [[ $PATH == "/mine:$first":* ]]`, "hello cat none /mine\n")
	s.prints(". ~/.bashrc", "welcome\n")
	s.exec("exit").OK()
	plain.prints("test ! -e ~/.bash_history", "")

	// After a reset, the sandbox's entries come back behind the new ones that lead.
	bashrc(`own=$PATH; PATH=/mine:/also:${PATH##*:}:/late`)
	open(t, server, "reset").prints(`echo "${PATH/"$own"/OWN}"`, "/mine:/also:OWN:/late\n")

	bashrc("echo broken; exit 3")
	s.exec("true").Fails(503, "code 3", ".bashrc", "broken")
}
