package jupyter_test

import (
	"maps"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// box is a named sandbox, with one session.
type box struct {
	*harness.Server
	id string
}

func startConfined(t *testing.T, args ...string) *harness.Server {
	t.Helper()
	return harness.Start(t, harness.Options{Isolation: harness.Namespace, Config: "[plugins.jupyter.config]\nspare = false", Args: args})
}

func newBox(t *testing.T, s *harness.Server, idleStop string) box {
	t.Helper()
	return box{s, s.Post(t, "/v1/sandboxes", J{"idle_stop": idleStop, "files": J{"proj/sub/file": ""}}).Text("data.id")}
}

func (b box) run(t *testing.T, code string, more ...J) harness.Reply {
	t.Helper()
	body := J{"session_id": "s", "code": code, "timeout": 100}
	for _, fields := range more {
		maps.Copy(body, fields)
	}
	return b.Post(t, "/sandboxes/"+b.id+executePath, body)
}

func (b box) stop(t *testing.T) {
	t.Helper()
	b.Post(t, "/v1/sandboxes/"+b.id+"/stop", nil).OK()
}

func (b box) awaitIdleStop(t *testing.T) {
	t.Helper()
	harness.Eventually(t, "the sandbox stops", func() bool { return b.Get(t, "/v1/sandboxes/"+b.id).Text("data.status") == "stopped" })
}

func TestPendingWorkKeepsASandboxAwakeUntilItEnds(t *testing.T) {
	harness.NeedPython(t, "")
	t.Parallel()
	s := startConfined(t)
	const prelude = `import asyncio, concurrent.futures, multiprocessing.pool, threading, time
def save(): open('saved', 'w').close()
def work(): time.sleep(3); save()
async def task(): await asyncio.sleep(3); save()
`
	for name, code := range map[string]string{
		"a thread":                "threading.Thread(target=work).start()",
		"a daemon timer":          "timer = threading.Timer(3, save); timer.daemon = True; timer.start()",
		"a job of a lasting pool": "pool = concurrent.futures.ThreadPoolExecutor(); pool.submit(work)",
		"a library's daemons":     "pool = multiprocessing.pool.ThreadPool(1); pool.apply_async(work); time.sleep(0.5)",
		"a task":                  "pending = asyncio.create_task(task())",
		"a callback":              "asyncio.get_running_loop().call_later(3, save)",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBox(t, s, "300ms")
			b.run(t, prelude+code).OK(J{"status": "ok"})
			b.awaitIdleStop(t)
			b.Post(t, "/sandboxes/"+b.id+"/v1/file/read", J{"file": "/workspace/saved"}).OK()
		})
	}
}

const whereAndWhat = "import os; print(os.getcwd(), 'x' in globals()); x = 1"

func TestASessionComesBackInItsFolderAndSaysWhatWasLost(t *testing.T) {
	harness.NeedPython(t, "")
	t.Parallel()
	data := harness.TempDir(t)
	if err := os.Symlink(harness.Tools("data", "python"), filepath.Join(data, "python")); err != nil {
		t.Fatal(err)
	}
	b := newBox(t, startConfined(t, "--data-dir", data), "1h")
	b.run(t, whereAndWhat, J{"cwd": "proj"}).OK(J{"outputs.0.text": "/workspace/proj False\n"})

	b.stop(t)
	b.run(t, whereAndWhat).OK(J{"outputs.0.text": "/workspace/proj False\n"}).Has("hint", "variables are gone", "stopped", "/workspace/proj")
	if hint := b.run(t, "os.chdir('sub'); 1/0").OK().At("hint"); hint != nil {
		t.Errorf("the hint is repeated: %v", hint)
	}

	b.Kill(t)
	b.Server = startConfined(t, "--data-dir", data)
	b.Post(t, "/sandboxes/"+b.id+"/v1/code/execute", J{"language": "python", "session_id": "s", "code": whereAndWhat}).
		OK(J{"stdout": "/workspace/proj/sub False\n"}).Has("hint", "variables are gone")

	b.run(t, "import shutil; shutil.rmtree('/workspace/proj')").OK()
	b.stop(t)
	for range 2 {
		b.run(t, whereAndWhat).Fails(422, "cwd", "/workspace/proj/sub", "variables")
	}
	b.run(t, whereAndWhat, J{"cwd": "."}).OK(J{"outputs.0.text": "/workspace False\n"}).Has("hint", "variables are gone")

	b.stop(t)
	b.Do(t, "DELETE", "/sandboxes/"+b.id+sessionsPath+"/s", nil).OK()
	if hint := b.run(t, "1").OK().At("hint"); hint != nil {
		t.Errorf("a session that was deleted is told of: %v", hint)
	}
}

func TestAnExpiredSessionComesBackOnItsKernel(t *testing.T) {
	harness.NeedPython(t, "3.10")
	server := start(t, "spare = false\nidle_timeout = \"200ms\"")
	harness.WriteFile(t, filepath.Join(server.Workspace, "proj", "file"), "")
	s := session{server, "brief"}
	s.run(t, "%cd proj", J{"kernel_name": "python3.10"}).OK()
	harness.Eventually(t, "it expires", func() bool { return server.Get(t, sessionsPath).Len("data.sessions") == 0 })
	s.prints(t, whereAndWhat, server.Workspace+"/proj False\n").OK(J{"kernel_name": "python3.10"}).Has("hint", "variables are gone", "expired")
}

func TestUnnamedSessionsGiveWayOnlyWhenIdleAndSaySo(t *testing.T) {
	server := start(t, "spare = false")
	unnamed := func(code string) session {
		return session{server, server.Post(t, executePath, J{"code": code, "timeout": 100}).OK(J{"status": "ok"}).Text("data.session_id")}
	}
	working := unnamed("import threading; x = 1; threading.Thread(target=threading.Event().wait).start()")
	idle := unnamed("x = 1")
	unnamed("1")
	unnamed("2")
	harness.Eventually(t, "the idle one gives way", func() bool { return server.Get(t, sessionsPath).At("data.sessions."+idle.id) == nil })
	idle.prints(t, "print('x' in globals())", "False\n").Has("hint", "variables are gone")
	working.prints(t, "print(x)", "1\n")
}

func TestACellThatAStopEndsSaysWhy(t *testing.T) {
	harness.NeedPython(t, "")
	t.Parallel()
	b := newBox(t, startConfined(t), "1h")
	var wg sync.WaitGroup
	wg.Go(func() {
		b.run(t, "import time; print('so far'); "+touch("begun")+"; time.sleep(999)").
			OK(J{"status": "error", "outputs.0.text": "so far\n"}).Has("hint", "variables are gone", "stopped")
	})
	harness.Eventually(t, "the cell runs", func() bool {
		return b.Post(t, "/sandboxes/"+b.id+"/v1/file/read", J{"file": "/workspace/begun"}).At("success") == true
	})
	b.stop(t)
	wg.Wait()
}
