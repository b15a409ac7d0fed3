package jupyter_test

import (
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// during calls end while a cell sleeps after running code. The cell's reply may never come.
func (b box) during(t *testing.T, code string, end func()) {
	t.Helper()
	request := b.Request(t, "POST", "/sandboxes/"+b.id+executePath,
		J{"session_id": "s", "timeout": 300, "code": code + "\nopen('/workspace/begun', 'w').close(); __import__('time').sleep(999)"})
	var wg sync.WaitGroup
	wg.Go(func() {
		if response, err := http.DefaultClient.Do(request); err == nil {
			response.Body.Close()
		}
	})
	b.Post(t, "/sandboxes/"+b.id+"/v1/bash/exec", J{"command": "until rm begun; do sleep 0.05; done", "timeout": 100}).OK(J{"exit_code": 0})
	end()
	wg.Wait()
}

func TestACellThatIsCutShortLeavesNoWrongFolder(t *testing.T) {
	harness.NeedPython(t, "")
	t.Parallel()
	data := harness.TempDir(t)
	if err := os.Symlink(harness.Tools("data", "python"), filepath.Join(data, "python")); err != nil {
		t.Fatal(err)
	}
	b := newBox(t, startConfined(t, "--data-dir", data), "1h")
	crash := func() {
		b.Kill(t)
		b.Server = startConfined(t, "--data-dir", data)
	}
	b.during(t, "import os; os.chdir('proj')", func() { b.stop(t) })
	b.run(t, whereAndWhat).OK(J{"outputs.0.text": "/workspace/proj False\n"})

	b.run(t, "os.chdir('sub'); os.kill(os.getpid(), 9)").OK(J{"outputs.0.ename": "KernelDied"})
	b.run(t, whereAndWhat).OK(J{"outputs.0.text": "/workspace/proj/sub False\n"})

	b.during(t, "os.chdir('..')", crash)
	b.run(t, "x = 1").Fails(409, "nothing was run", "/workspace/proj/sub")
	b.run(t, whereAndWhat).OK(J{"outputs.0.text": "/workspace/proj/sub False\n"})

	b.during(t, "os.chdir('..')", crash)
	b.run(t, whereAndWhat, J{"cwd": "."}).OK(J{"outputs.0.text": "/workspace False\n"})
}

func TestAKernelExitsNormally(t *testing.T) {
	harness.NeedPython(t, "")
	t.Parallel()
	s := harness.Start(t, harness.Options{Isolation: harness.Namespace, Config: "limits.kill_grace = \"1m\"\nplugins.jupyter.config.spare = false"})
	const unsaved = `import atexit, gzip, threading
atexit.register(lambda: open('at-exit', 'w').write('a'))
f = open('buffered', 'w'); f.write('b')
z = gzip.open('zipped.gz', 'wt'); z.write('c')
threading.Thread(target=threading.Event().wait).start()`
	for name, end := range map[string]func(*testing.T, box){
		"closed":     func(t *testing.T, b box) { b.Do(t, "DELETE", "/sandboxes/"+b.id+sessionsPath+"/s", nil).OK() },
		"all closed": func(t *testing.T, b box) { b.Do(t, "DELETE", "/sandboxes/"+b.id+sessionsPath, nil).OK() },
		"stopped":    func(t *testing.T, b box) { b.stop(t) },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBox(t, s, "1h")
			saved := func() {
				t.Helper()
				b.Post(t, "/sandboxes/"+b.id+"/v1/bash/exec", J{"command": "cat at-exit buffered; zcat zipped.gz; rm at-exit"}).OK(J{"stdout": "abc"})
			}
			b.run(t, unsaved).OK(J{"status": "ok"})
			end(t, b)
			saved()
			b.during(t, unsaved, func() { end(t, b) })
			saved()
		})
	}
	t.Run("after a run with no session", func(t *testing.T) {
		api := "/sandboxes/" + newBox(t, s, "1h").id
		s.Post(t, api+"/v1/code/execute", J{"language": "python", "code": unsaved}).OK()
		harness.Eventually(t, "the file is flushed", func() bool { return s.Post(t, api+"/v1/file/read", J{"file": "buffered"}).At("data.content") == "b" })
	})
	t.Run("but SIGTERM ends a forked child at once", func(t *testing.T) {
		const code = "import multiprocessing, time\np = multiprocessing.get_context('fork').Process(target=time.sleep, args=[999])\np.start(); p.terminate(); p.join(); p.exitcode"
		newBox(t, s, "1h").run(t, code).OK(J{"status": "ok"}).Has("data.outputs.0.data.text/plain", "-15")
	})
}
