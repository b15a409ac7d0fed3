package nodejs_test

import (
	"net/http"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// during calls end while a cell waits after running code. The cell's reply may never come.
func (b box) during(t *testing.T, code string, end func()) {
	t.Helper()
	request := b.Request(t, "POST", "/sandboxes/"+b.id+executePath,
		J{"session_id": "s", "timeout": 300, "code": code + ";" + touch("/workspace/begun") + "; await new Promise(r => setTimeout(r, 1e6))"})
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

func TestCodeThatIsCutShortLeavesNoWrongFolder(t *testing.T) {
	t.Parallel()
	const where = "console.log(process.cwd())"
	options := harness.Options{Isolation: harness.Namespace, Args: []string{"--data-dir", harness.TempDir(t)}}
	b := newBox(t, start(t, options), "1h")
	crash := func() {
		b.Kill(t)
		b.server = start(t, options)
	}
	b.during(t, "process.chdir('proj')", func() { b.stop(t) })
	b.run(t, where).OK(J{"stdout": "/workspace/proj\n"})

	b.run(t, "import {chdir} from 'node:process'; chdir('sub'); process.kill(process.pid, 9)").OK(J{"exit_code": 137})
	b.run(t, where).OK(J{"stdout": "/workspace/proj/sub\n"})

	b.during(t, "process.chdir('..')", crash)
	b.run(t, where, J{"files": J{"sent": ""}}).Fails(409, "nothing was run", "/workspace/proj/sub")
	b.run(t, "console.log(process.cwd(), require('fs').existsSync('sent'))").OK(J{"stdout": "/workspace/proj/sub false\n"})

	b.during(t, "process.chdir('..')", crash)
	b.run(t, where, J{"cwd": "."}).OK(J{"stdout": "/workspace\n"})
}

func TestExitListenersRun(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{Isolation: harness.Namespace, Config: "limits.kill_grace = \"1m\""})
	const listen = "process.on('exit', code => require('fs').writeFileSync('at-exit', `${code}`))"
	const handle = "; process.once('SIGTERM', () => setTimeout(process.exit, 50, 7))"
	for name, end := range map[string]func(*testing.T, box){
		"deleted": func(t *testing.T, b box) { b.Do(t, "DELETE", "/sandboxes/"+b.id+sessionsPath+"/s", nil).OK() },
		"stopped": func(t *testing.T, b box) { b.stop(t) },
	} {
		t.Run(name, func(t *testing.T) {
			b := newBox(t, s, "1h")
			exited := func(code string) {
				t.Helper()
				b.Post(t, "/sandboxes/"+b.id+"/v1/bash/exec", J{"command": "cat at-exit; rm at-exit"}).OK(J{"stdout": code})
			}
			b.run(t, listen).OK()
			end(t, b)
			exited("143")
			b.during(t, listen, func() { end(t, b) })
			exited("143")
			b.run(t, listen+handle).OK()
			end(t, b)
			exited("7")
		})
	}
}
