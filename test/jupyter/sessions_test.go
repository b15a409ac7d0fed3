package jupyter_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func awaitSpare(t *testing.T, s *harness.Server) {
	t.Helper()
	harness.Eventually(t, "the spare is ready", func() bool { return s.Get(t, "/v1/jupyter/info").At("data.spare_ready") == true })
}

func TestSessions(t *testing.T) {
	server := start(t, "spare = false\nmax_sessions = 2")
	a := session{server, "a"}
	t.Run("create is idempotent", func(t *testing.T) {
		server.Post(t, sessionsPath+"/create", J{"session_id": "a"}).OK(J{"session_id": "a", "kernel_name": "python3"})
		a.run(t, "x = 1").OK()
		server.Post(t, sessionsPath+"/create", J{"session_id": "a"}).OK().Has("data.message", "exists")
		a.prints(t, "import os; print(x, os.getcwd())", "1 "+server.Workspace+"\n")
		server.Get(t, sessionsPath).OK(J{"sessions.a.kernel_name": "python3"})
		server.Get(t, "/v1/jupyter/info").OK(J{"default_kernel": "python3", "active_sessions": 1, "max_sessions": 2, "session_timeout_seconds": 1800})
	})
	t.Run("bad requests name their field", func(t *testing.T) {
		a.run(t, "1", J{"cwd": "missing"}).Fails(422, "cwd", "missing")
		a.run(t, "1", J{"timeout": 0}).Fails(422, "timeout")
		server.Post(t, executePath, J{"code": "1", "kernel_name": "cobol"}).Fails(422, "kernel_name", "cobol", "python3")
		server.Do(t, "DELETE", sessionsPath+"/nobody", nil).Fails(404, "nobody")
	})
	t.Run("the cap names its key", func(t *testing.T) {
		server.Post(t, sessionsPath+"/create", nil).OK()
		server.Post(t, executePath, J{"code": "1"}).Fails(429, "2", "max_sessions")
	})
	t.Run("closing a session ends its cell", func(t *testing.T) {
		pid := a.pid(t)
		var wg sync.WaitGroup
		wg.Go(func() {
			a.run(t, "import time; open('asleep', 'w').close(); time.sleep(999)").OK(J{"status": "error", "outputs.0.ename": "SessionClosed"})
		})
		harness.AwaitFile(t, server.Workspace, "asleep")
		server.Do(t, "DELETE", sessionsPath+"/a", nil).OK()
		wg.Wait()
		harness.AwaitEnd(t, pid)
	})
	t.Run("closing all leaves no kernel", func(t *testing.T) {
		server.Do(t, "DELETE", sessionsPath, nil).OK()
		server.Get(t, sessionsPath).OK(J{"sessions": J{}})
		if left := kernels(t, server); len(left) > 0 {
			t.Errorf("kernels %v still run", left)
		}
	})
}

func TestAnIdleSessionExpires(t *testing.T) {
	server := start(t, "spare = false\nidle_timeout = \"200ms\"")
	harness.AwaitEnd(t, session{server, "brief"}.pid(t))
	server.Get(t, sessionsPath).OK(J{"sessions": J{}})
}

func TestTheSpareIsAdoptedMovedAndRefilled(t *testing.T) {
	server := start(t, "")
	awaitSpare(t, server)
	spare := kernels(t, server)
	dir := filepath.Join(server.Workspace, `it's "é" \ 😀 {x}`)
	harness.WriteFile(t, filepath.Join(dir, "local.py"), "value = 4")
	s := session{server, "adopter"}
	s.prints(t, "import os, local; print(os.getcwd(), local.value)", dir+" 4\n", J{"cwd": dir}).OK(J{"execution_count": 1})
	if pid := s.pid(t); !slices.Equal(spare, []int{pid}) {
		t.Errorf("the session has kernel %d, and the spares were %v", pid, spare)
	}
	s.prints(t, "print(os.getcwd())", server.Workspace+"\n", J{"cwd": "."})
	awaitSpare(t, server)
	if all := kernels(t, server); len(all) != 2 {
		t.Errorf("want the session's kernel and one spare, have %v", all)
	}
}

func TestPythonVersions(t *testing.T) {
	server := start(t, "spare = false")
	for _, version := range []string{"3.10", "3.12"} {
		t.Run(version, func(t *testing.T) {
			harness.NeedPython(t, version)
			s, name := session{server, version}, "python"+version
			s.prints(t, "import os, sys; print('%d.%d' % sys.version_info[:2]); _ = os.system('echo sh')", version+"\nsh\n", J{"kernel_name": name})
			s.run(t, "import threading; go = threading.Event(); t = threading.Thread(target=lambda: go.wait() and print('late')); t.start()").OK(J{"kernel_name": name})
			s.run(t, "go.set(); t.join()").OK(J{"outputs": []J{}, "late_outputs.0.text": "late\n"})
		})
	}
	t.Run("a session keeps its kernel", func(t *testing.T) {
		harness.NeedPython(t, "3.10")
		harness.NeedPython(t, "3.12")
		session{server, "3.10"}.run(t, "1", J{"kernel_name": "python3.12"}).Fails(422, "kernel_name", "python3.10")
		server.Post(t, "/v1/code/execute", J{"language": "python", "session_id": "3.10", "code": "print(sys.version_info[1])"}).OK(J{"stdout": "10\n"})
	})
}

func TestKernelspecs(t *testing.T) {
	harness.NeedPython(t, "")
	pythons, _ := filepath.Glob(harness.Tools("data", "python", "3*", "bin", "python"))
	script, err := filepath.Abs("testdata/shout_kernel.py")
	if err != nil {
		t.Fatal(err)
	}
	dir := t.TempDir()
	for name, spec := range map[string]J{
		"shout":  {"argv": []string{pythons[0], script, "-f", "{connection_file}"}, "language": "Shout", "interrupt_mode": "message"},
		"broken": {"argv": []string{"sh", "-c", "echo no licence found >&2; exit 3"}, "language": "broken"},
	} {
		data, _ := json.Marshal(spec)
		harness.WriteFile(t, filepath.Join(dir, "kernels", name, "kernel.json"), string(data))
	}
	server := start(t, "spare = false\ninterrupt_grace = \"60s\"", "JUPYTER_PATH="+dir)
	s := session{server, "loud"}
	t.Run("another language gets no Python set-up", func(t *testing.T) {
		s.prints(t, "hello", "1: HELLO", J{"kernel_name": "shout", "cwd": "."})
		s.run(t, "hello", J{"cwd": dir}).Fails(422, "cwd", "new session")
	})
	t.Run("it is interrupted by message", func(t *testing.T) {
		s.run(t, "wait", J{"timeout": 1}).OK(J{"status": "timeout", "outputs.0.text": "2: WAIT"})
	})
	t.Run("it adds a language", func(t *testing.T) {
		server.Post(t, "/v1/code/execute", J{"language": "shout", "code": "hi", "session_id": s.id}).OK(J{"stdout": "3: HI"})
		server.Post(t, "/v1/code/execute", J{"language": "python", "code": "1", "session_id": s.id}).Fails(422, "language", "shout")
	})
	t.Run("one that fails to start gives its stderr, and leaves no session", func(t *testing.T) {
		session{server, "doomed"}.run(t, "1", J{"kernel_name": "broken"}).Fails(503, "exit code 3", "no licence found")
		harness.Eventually(t, "the session is gone", func() bool { return server.Get(t, sessionsPath).At("data.sessions.doomed") == nil })
	})
}

func TestWithNoKernelTheErrorSaysWhatToInstall(t *testing.T) {
	t.Parallel()
	empty := t.TempDir()
	if harness.Isolation() == harness.GVisor {
		if err := os.Symlink(harness.Runsc(t), empty+"/runsc"); err != nil {
			t.Fatal(err)
		}
	}
	server := harness.Start(t, harness.Options{OwnPythons: true, Env: []string{"PATH=" + empty, "PYENV_ROOT=" + empty}})
	if server.Get(t, "/v1/jupyter/info").OK().Len("data.available_kernels") > 0 {
		t.Skip("this machine has a system-wide kernel")
	}
	server.Post(t, executePath, J{"code": "1"}).Fails(503, "sandhost setup")
}

func TestThroughTheCodeRouter(t *testing.T) {
	server := start(t, "spare = false\ninterrupt_grace = \"60s\"")
	run := func(t *testing.T, body J) harness.Reply {
		t.Helper()
		body["language"] = "py"
		return server.Post(t, "/v1/code/execute", body)
	}
	t.Run("a stateless kernel is closed", func(t *testing.T) {
		r := run(t, J{"code": "import os, sys; print(os.getpid()); print('oh', file=sys.stderr)"}).OK(J{"status": "ok", "stderr": "oh\n", "exit_code": 0, "session_id": nil})
		harness.AwaitEnd(t, server.PIDs(t, r.Text("data.stdout"))[0])
		server.Get(t, sessionsPath).OK(J{"sessions": J{}})
	})
	t.Run("a stateful one is a Jupyter session", func(t *testing.T) {
		if err := os.Mkdir(filepath.Join(server.Workspace, "sub"), 0o755); err != nil {
			t.Fatal(err)
		}
		id := run(t, J{"code": "import os; x = 3", "stateful": true, "cwd": "sub"}).OK().Text("data.session_id")
		session{server, id}.prints(t, "print(x, os.path.basename(os.getcwd()))", "3 sub\n")
		r := run(t, J{"code": "1/0", "session_id": id}).OK(J{"status": "error", "exit_code": 1, "session_id": id}).Has("data.stderr", "ZeroDivisionError: division by zero")
		if lines, _ := json.Marshal(r.At("data.traceback")); !strings.Contains(string(lines), "ZeroDivisionError") || strings.Contains(string(lines), `\u001b`) {
			t.Errorf("want a plain traceback, have %s", lines)
		}
		server.TimeOut(t, func(begun string, seconds int) harness.Reply {
			return run(t, J{"code": "print('a'); " + touch(begun) + "\nwhile True: pass", "session_id": id, "timeout": seconds})
		}).OK(J{"status": "timeout", "exit_code": 124, "stdout": "a\n"})
	})
}
