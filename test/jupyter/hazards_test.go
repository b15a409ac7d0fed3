package jupyter_test

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// await is Python that waits for a file, so that a test decides when code goes on.
const await = "import os, time\ndef wait_for(name):\n    while not os.path.exists(name): time.sleep(0.005)\n"

func TestRunningKernelHazards(t *testing.T) {
	server := start(t, "spare = false\ninterrupt_grace = \"60s\"")
	s := session{server, "hazards"}
	t.Run("output just after the start is not lost", func(t *testing.T) {
		s.prints(t, await+"print('first')", "first\n")
	})
	t.Run("a timeout interrupts, and keeps output and variables", func(t *testing.T) {
		s.timesOut(t, "x = 7; print('so far'); BEGUN\nwhile True: pass").OK(J{"outputs.0.text": "so far\n", "outputs.1.ename": "KeyboardInterrupt"})
		s.timesOut(t, "BEGUN; os.system('sleep 999')")
		s.prints(t, "print(x)", "7\n")
	})
	t.Run("a timeout interrupts a cell that awaits", func(t *testing.T) {
		s.timesOut(t, "import asyncio; BEGUN; await asyncio.sleep(999)").OK(J{"outputs.0.ename": "CancelledError"})
		s.timesOut(t, "await asyncio.sleep(0); BEGUN\nwhile True: pass").OK(J{"outputs.0.ename": "KeyboardInterrupt"})
		s.prints(t, "await asyncio.sleep(0); print(x); _ = os.system('echo sh')", "7\nsh\n")
	})
	t.Run("input is an error, not a hang", func(t *testing.T) {
		s.run(t, "input()").OK(J{"status": "error", "outputs.0.ename": "StdinNotImplementedError"})
		s.prints(t, "import sys; print(repr(sys.stdin.read()))", "''\n")
	})
	t.Run("late output is neither lost nor given to another request", func(t *testing.T) {
		first := s.run(t, `import subprocess, threading
def work():
    wait_for('between'); print('one', flush=True); open('printed', 'w').close()
    wait_for('during'); print('two'); display(3)
thread = threading.Thread(target=work); thread.start()
child = subprocess.Popen('until [ -e child ]; do sleep 0.01; done; echo four', shell=True)`).OK(J{"outputs": []J{}}).Text("data.msg_id")
		harness.WriteFile(t, filepath.Join(server.Workspace, "between"), "")
		harness.AwaitFile(t, server.Workspace, "printed")
		s.prints(t, "open('during', 'w').close(); thread.join(); open('child', 'w').close(); child.wait(); print('mine')", "mine\n").OK(J{"late_outputs": []J{
			{"output_type": "stream", "name": "stdout", "text": "one\ntwo\n", "msg_id": first},
			{"output_type": "display_data", "data": J{"text/plain": "3"}, "metadata": J{}, "msg_id": first},
			{"output_type": "stream", "name": "stdout", "text": "four\n", "msg_id": first},
		}})
		s.run(t, "pass").OK(J{"late_outputs": nil})
	})
	t.Run("a descriptor serves the running cell, but an orphan keeps its own", func(t *testing.T) {
		for range 3 {
			s.prints(t, "_ = os.write(1, b'raw')", "raw")
		}
		first := s.run(t, "_ = os.system('(until [ -e orphan ]; do sleep 0.01; done; echo late; : >said) &')").OK().Text("data.msg_id")
		s.run(t, "pass").OK()
		s.prints(t, "open('orphan', 'w').close(); wait_for('said'); _ = os.write(1, b'mine')", "mine").
			OK(J{"late_outputs": []J{{"output_type": "stream", "name": "stdout", "text": "late\n", "msg_id": first}}})
	})
	t.Run("a pool prints for the cell that gave it the work", func(t *testing.T) {
		s.prints(t, "from concurrent.futures import ThreadPoolExecutor\npool = ThreadPoolExecutor(1); pool.submit(print, 'a').result()", "a\n")
		s.prints(t, "pool.submit(print, 'b').result()", "b\n")
	})
	t.Run("executes at once each get their own output", func(t *testing.T) {
		var wg sync.WaitGroup
		for i := range 10 {
			wg.Go(func() { s.prints(t, fmt.Sprintf("print(%d)", i), fmt.Sprintln(i)) })
		}
		wg.Wait()
	})
	t.Run("the timeout holds when the client has left", func(t *testing.T) {
		ctx, leave := context.WithCancel(t.Context())
		request := server.Request(t, "POST", executePath, J{"session_id": s.id, "timeout": 2, "code": "open('spinning', 'w').close()\nwhile True: pass"})
		var wg sync.WaitGroup
		wg.Go(func() {
			if response, err := http.DefaultClient.Do(request.WithContext(ctx)); err == nil {
				response.Body.Close()
			}
		})
		harness.AwaitFile(t, server.Workspace, "spinning")
		leave()
		wg.Wait()
		s.prints(t, "print(x)", "7\n")
	})
	t.Run("a client interrupts", func(t *testing.T) {
		harness.Eventually(t, "the session is idle", func() bool { return server.Get(t, sessionsPath).At("data.sessions.hazards.busy") == false })
		server.Post(t, sessionsPath+"/hazards/interrupt", nil).OK(J{"interrupted": false})
		var wg sync.WaitGroup
		wg.Go(func() {
			s.run(t, "open('asleep', 'w').close(); time.sleep(999)").OK(J{"status": "error", "outputs.0.ename": "KeyboardInterrupt"})
		})
		harness.AwaitFile(t, server.Workspace, "asleep")
		server.Post(t, sessionsPath+"/create", J{"session_id": s.id}).OK()
		server.Post(t, sessionsPath+"/hazards/interrupt", nil).OK(J{"interrupted": true})
		wg.Wait()
	})
}

func TestAKernelThatDiesIsReplaced(t *testing.T) {
	s := session{start(t, "spare = false\ninterrupt_grace = \"500ms\""), "mortal"}
	const isNew = "print('x' in globals()); x = 1"
	t.Run("os._exit", func(t *testing.T) {
		s.run(t, "import os; x = 1; os._exit(1)").OK(J{"status": "error", "outputs.0.ename": "KernelDied"}).Has("data.outputs.0.evalue", "died", "exit code 1")
		s.prints(t, isNew, "False\n").Has("hint", "restarted", "exit code 1")
		if r := s.prints(t, isNew, "True\n"); r.At("hint") != nil {
			t.Errorf("the hint is repeated: %v", r.At("hint"))
		}
	})
	t.Run("killed between executes", func(t *testing.T) {
		s.server.KillInside(t, s.run(t, "import os; print(os.getpid())").Text("data.outputs.0.text"))
		s.server.AwaitExits(t, s.id)
		s.prints(t, isNew, "False\n").Has("hint", "restarted", "SIGKILL")
	})
	t.Run("it ignores the interrupt", func(t *testing.T) {
		var pid int
		r := s.server.TimeOut(t, func(begun string, seconds int) harness.Reply {
			pid = s.pid(t)
			return s.run(t, "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); print('deaf', flush=True); "+touch(begun)+"\nwhile True: pass", J{"timeout": seconds})
		})
		r.OK(J{"status": "timeout", "outputs.0.text": "deaf\n", "outputs.1.ename": "KernelRestarted"}).Has("hint", "restarted", "500ms")
		harness.AwaitEnd(t, pid)
		s.prints(t, isNew, "False\n").Has("hint", "restarted")
	})
	t.Run("exit()", func(t *testing.T) {
		s.run(t, "exit()").OK(J{"status": "ok"}).Has("hint", "restarted")
		s.prints(t, isNew, "False\n")
	})
}

func TestAPackageInstalledAfterTheStartImports(t *testing.T) {
	server := start(t, "")
	s := session{server, "packages"}
	awaitSpare(t, server)
	site := strings.TrimSpace(s.run(t, "import site, sys; print(site.USER_SITE)").OK().Text("data.outputs.0.text"))
	if !strings.HasPrefix(site, server.Home) {
		t.Fatalf("the user's site-packages is %q, outside the sandbox's home", site)
	}
	s.run(t, "import fresh").OK(J{"outputs.0.ename": "ModuleNotFoundError"})
	awaitSpare(t, server)

	server.Put(t, filepath.Join(site, "fresh.py"), "value = 1")
	s.prints(t, "import fresh; print(fresh.value)", "1\n")
	server.Put(t, filepath.Join(server.Home, "src", "editable.py"), "value = 2")
	server.Put(t, filepath.Join(site, "editable.pth"), filepath.Join(server.Home, "src")+"\n")
	s.prints(t, "import editable; print(editable.value)", "2\n")
	// A folder whose time has not changed is one that Python would not list again.
	s.prints(t, `import os
before = os.stat(site.USER_SITE)
with open(site.USER_SITE + '/quick.py', 'w') as f: f.write('value = 3')
os.utime(site.USER_SITE, ns=(before.st_atime_ns, before.st_mtime_ns))
import quick; print(quick.value)`, "3\n")
	session{server, "from the spare"}.prints(t, "import fresh, editable; print(fresh.value, editable.value)", "1 2\n")
}

func TestKernelsWithoutASessionDoNotPileUp(t *testing.T) {
	server := start(t, "spare = false")
	unnamed := func() string {
		return server.Post(t, executePath, J{"code": "x = 5", "timeout": 100}).OK(J{"status": "ok"}).Text("data.session_id")
	}
	reused := session{server, unnamed()}
	reused.prints(t, "print(x)", "5\n")
	var wg sync.WaitGroup
	for range 3 {
		wg.Go(func() { unnamed() })
	}
	wg.Wait()
	latest := session{server, unnamed()}
	harness.Eventually(t, "two unnamed kernels are left, and the named one", func() bool {
		return server.Get(t, sessionsPath).Len("data.sessions") == 3 && len(kernels(t, server)) == 3
	})
	reused.prints(t, "print(x)", "5\n")
	latest.prints(t, "print(x)", "5\n")
}

func TestASessionOutlivesItsPluginInstance(t *testing.T) {
	server := start(t, "spare = false\ninterrupt_grace = \"60s\"\n[plugins.jupyter.limits]\ninstances = 1\nmemory = \"32MiB\"")
	s := session{server, "survivor"}
	s.run(t, await+"x = 9").OK()
	t.Run("a crash in mid-execute", func(t *testing.T) {
		var wg sync.WaitGroup
		wg.Go(func() {
			s.run(t, "open('spinning', 'w').close()\ntry:\n    while True: time.sleep(1)\nfinally: print('orphan')").Has("message", "crashed")
		})
		harness.AwaitFile(t, server.Workspace, "spinning")
		// More than the instance has memory for.
		s.run(t, strings.Repeat("#", 15<<20)).Has("message", "crashed")
		wg.Wait()
		s.prints(t, "print(x)", "9\n").OK(J{"late_outputs.0.text": "orphan\n"})
	})
	t.Run("a swap in mid-execute", func(t *testing.T) {
		var wg sync.WaitGroup
		wg.Go(func() {
			s.prints(t, "open('waiting', 'w').close(); wait_for('swapped'); x += 1; print('old')", "old\n")
		})
		harness.AwaitFile(t, server.Workspace, "waiting")
		harness.WriteFile(t, filepath.Join(server.Dir, "sandbox.toml"), "[plugins.jupyter.config]\nspare = false\nmax_sessions = 7")
		server.Signal(t, syscall.SIGHUP)
		harness.Eventually(t, "the new plugin serves", func() bool { return server.Get(t, "/v1/jupyter/info").Int("data.max_sessions") == 7 })
		wg.Go(func() { s.prints(t, "print(x)", "10\n") })
		harness.WriteFile(t, filepath.Join(server.Workspace, "swapped"), "")
		wg.Wait()
	})
}
