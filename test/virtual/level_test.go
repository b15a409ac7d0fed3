package virtual_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// TestLevel runs its cases side by side on one server, each in a sandbox of its own.
func TestLevel(t *testing.T) {
	t.Parallel()
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "from the site") }))
	t.Cleanup(site.Close)
	s := start(t, fmt.Sprintf(`
[limits]
kill_grace = "200ms"
[virtual]
sqlite = true
memory = "32 MiB"
[runtimes.sh]
command = ["bash", "{file}"]
[templates.online]
network = { private = [%q] }`, site.Listener.Addr()))
	for _, group := range []map[string]func(*testing.T, box){terminalCases, processCases, sandboxCases} {
		for name, run := range group {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				run(t, create(t, s, J{}))
			})
		}
	}
	t.Run("curl goes through the gate", func(t *testing.T) {
		t.Parallel()
		create(t, s, J{"template": "online"}).prints("curl -sS "+site.URL, "from the site")
		create(t, s, J{}).exec("curl -sS "+site.URL+" 2>&1").Has("data.stdout", "network")
	})
	t.Run("the default sandbox has the workspace and no more of the host", func(t *testing.T) {
		t.Parallel()
		b, outside := box{s, t, "default"}, filepath.Join(s.Dir, "outside")
		harness.WriteFile(t, outside, "of the host")
		harness.WriteFile(t, filepath.Join(s.Workspace, "given"), "given")
		if err := os.Symlink(outside, filepath.Join(s.Workspace, "link")); err != nil {
			t.Fatal(err)
		}
		b.prints("cat given link ../outside "+outside+"; echo made >made; echo changed >link", "given")
		for name, want := range map[string]string{filepath.Join(s.Workspace, "made"): "made\n", outside: "of the host"} {
			if got, err := os.ReadFile(name); string(got) != want {
				t.Errorf("%s has %q (%v)", name, got, err)
			}
		}
		boxOf(t, s, b.manage("/fork")).prints("cat made", "made")
	})
}

var terminalCases = map[string]func(*testing.T, box){
	"exit and set -e": func(_ *testing.T, b box) {
		b.types("echo bye; exit 7", "bye", 7)
		b.types("set -e; (exit 9); echo unreached", "", 9)
		b.types("cd /tmp; x=1", "", 0)
		b.types("echo $PWD $x", "/tmp 1", 0)
	},
	"runs as in a script": func(_ *testing.T, b box) {
		b.types("cat <<EOF\na!b\nEOF", "a!b", 0)
		b.types("echo "+strings.Repeat("x", 20_000)+" | wc -c # why", "20001", 0)
		b.types("sleep 300 & stty size", "40 120", 0)
		b.types("for i in {1..1000}; do (true &); done", "", 0)
		b.types("PS1='> '; PROMPT_COMMAND=:; echo still", "still", 0)
		b.call("shell/exec", J{"id": "main", "command": `echo "abc`}).OK(J{"exit_code": 2}).Has("data.output", "unexpected EOF")
	},
	"ten execs at once": func(_ *testing.T, b box) {
		var wg sync.WaitGroup
		for i := range 10 {
			wg.Go(func() { b.types(fmt.Sprintf("echo %d; (exit %[1]d)", i), strconv.Itoa(i), i) })
		}
		wg.Wait()
	},
	"a hard timeout keeps the shell": func(_ *testing.T, b box) {
		b.types("kept=yes", "", 0)
		for _, command := range []string{"sleep 999", "while :; do :; done", "trap '' INT TERM; sleep 999"} {
			b.call("shell/exec", J{"id": "main", "command": command, "hard_timeout": 0.2}).OK(J{"status": "hard_timeout"})
		}
		b.types("echo $kept", "yes", 0)
	},
	"a program reads what is typed": func(t *testing.T, b box) {
		b.types(":", "", 0)
		b.call("shell/write", J{"id": "main", "input": "cat >typed\rhelx\x7flo\r\x04", "press_enter": false}).OK()
		harness.Eventually(t, "cat has the line", func() bool { return strings.HasSuffix(b.exec("cat typed").Text("data.stdout"), "lo\n") })
		b.types("echo back", "back", 0)
	},
	"a line typed ahead is not taken for ended": func(t *testing.T, b box) {
		b.types("true", "", 0)
		b.call("shell/write", J{"id": "main", "input": "true\recho on >reading; read kept", "press_enter": true}).OK()
		harness.Eventually(t, "the second line runs", func() bool { return b.exec("cat reading").Text("data.stdout") == "on\n" })
		b.call("shell/wait", J{"id": "main", "seconds": 0}).OK(J{"status": "running"})
		b.call("shell/write", J{"id": "main", "input": "typed", "press_enter": true}).OK()
		b.types("echo $kept", "typed", 0)
	},
}

var processCases = map[string]func(*testing.T, box){
	"a child outlives its command": func(_ *testing.T, b box) {
		b.call("bash/sessions/create", J{"session_id": "s"}).OK()
		pid := b.call("bash/exec", J{"session_id": "s", "command": "sleep 300 & echo -n $!"}).OK(J{"exit_code": 0}).Text("data.stdout")
		b.prints("kill -0 "+pid+" && echo alive", "alive")
		b.call("bash/sessions/s/close", J{}).OK()
		b.prints("kill -0 "+pid+" || echo gone", "gone")
	},
	"stdin": func(t *testing.T, b box) {
		b.exec("cat").OK(J{"status": "completed", "exit_code": 0})
		b.call("bash/exec", J{"command": "wc -c", "stdin": strings.Repeat("x", 300_000)}).OK(J{"stdout": "300000\n"})
		var deaf harness.Reply
		harness.InTime(t, "the trap is set before the timeout", func(seconds int) bool {
			deaf = b.call("bash/exec", J{"command": "trap '' TERM; echo set; sleep 999", "stdin": strings.Repeat("x", 300_000), "hard_timeout": 0.2 * float64(seconds)})
			return deaf.Text("data.stdout") != ""
		})
		deaf.OK(J{"status": "timed_out", "exit_code": 137})
	},
	"bytes": func(_ *testing.T, b box) {
		session := b.exec(`printf '\377\0é'`).Text("data.session_id")
		b.call("bash/output", J{"session_id": session, "encoding": "base64"}).OK(J{"stdout": "/wDDqQ=="})
		b.exec("printf last").OK(J{"stdout": "last"})
	},
	"no limit of a single script ends a command": func(_ *testing.T, b box) {
		b.exec("head -c 70000000 /dev/zero").OK(J{"exit_code": 0})
	},
	"hostile scripts meet a limit": func(t *testing.T, b box) {
		for script, setting := range map[string]string{
			"x=a; while :; do x=$x$x; done": "virtual.memory", "echo {1..9999999999}": "virtual.memory", "f() { f; }; f": "virtual.call_depth", "while :; do sleep 9 & done": "virtual.jobs",
		} {
			b.exec(script).Has("data.stderr", setting)
		}
		small := create(t, b.Server, J{"limits": J{"disk": "1 MiB", "memory": "16 MiB", "processes": 8, "cpu": 1}})
		small.exec("cat /dev/zero >big").Has("data.stderr", "No space left")
		small.prints("rm big; echo fits >file; cat file", "fits")
		small.exec("x=a; while :; do x=$x$x; done").Has("data.stderr", "limits.memory")
		small.exec("while :; do sleep 9 & done").Has("data.stderr", "limits.processes")
		b.Get(t, "/v1/sandboxes/"+small.id).Has("data.unenforced.cpu", "virtual")
		b.prints("echo well", "well")
	},
}

var sandboxCases = map[string]func(*testing.T, box){
	"the file API sees what commands do": func(_ *testing.T, b box) {
		b.call("file/write", J{"file": "/workspace/dir/a.txt", "content": "one\n"}).OK()
		b.prints("echo two >>dir/a.txt; ls dir", "a.txt")
		b.call("file/read", J{"file": "/workspace/dir/a.txt"}).OK(J{"content": "one\ntwo\n"})
	},
	"sandhost exec and cp": func(t *testing.T, b box) {
		harness.WriteFile(t, filepath.Join(b.Dir, "local.txt"), "copied")
		url := b.URL + "/sandboxes/" + b.id
		if out, err := harness.Command(t, b.Dir, "cp", "--url", url, "local.txt", ":/workspace/there.txt").CombinedOutput(); err != nil {
			t.Errorf("cp gave %q, %v", out, err)
		}
		cmd := harness.Command(t, b.Dir, "exec", "--url", url, "--", "cat", "there.txt")
		if out, err := cmd.Output(); err != nil || string(out) != "copied" {
			t.Errorf("exec gave %q, %v", out, err)
		}
	},
	"code": func(t *testing.T, b box) {
		b.call("code/execute", J{"language": "sh", "code": "sqlite3 :memory: 'select 6*7'"}).OK(J{"stdout": "42\n"})
		for route, body := range map[string]J{"jupyter/execute": {"code": "1"}, "nodejs/execute": {"code": "1"}, "code/execute": {"language": "python", "code": "1"}} {
			if r := b.call(route, body); !strings.Contains(string(r.Body), `isolation = \"namespace\"`) {
				t.Errorf("%s does not name the setting: %s", route, r.Body)
			}
		}
	},
	"its description": func(t *testing.T, b box) {
		r := b.Get(t, "/sandboxes/"+b.id+"/v1/sandbox").Has("data", "Isolation: virtual", "/home/user", "jq", "git", "sqlite3")
		if text := r.Text("data"); strings.Contains(text, "Python") || strings.Contains(text, "gcc") {
			t.Errorf("it claims what it lacks:\n%s", text)
		}
	},
	"its own API": func(_ *testing.T, b box) {
		b.prints(`curl -sS $SANDBOX_BASE_URL/v1/bash/exec -d '{"command": "echo $SANDBOX_ID"}' | jq -j .data.stdout`, b.id)
		b.prints(`curl -fs $SANDBOX_BASE_URL/v1/sandboxes || echo refused`, "refused")
	},
}
