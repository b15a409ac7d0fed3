package nodejs_test

import (
	"maps"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// box is a named sandbox, with one session.
type box struct {
	server
	id string
}

func newBox(t *testing.T, s server, idleStop string) box {
	t.Helper()
	return box{s, s.Post(t, "/v1/sandboxes", J{"idle_stop": idleStop, "files": J{"proj/sub/file": ""}}).Text("data.id")}
}

func (b box) run(t *testing.T, code string, more ...J) harness.Reply {
	t.Helper()
	body := J{"session_id": "s", "code": code}
	for _, fields := range more {
		maps.Copy(body, fields)
	}
	return b.Post(t, "/sandboxes/"+b.id+executePath, body)
}

func (b box) stop(t *testing.T) {
	t.Helper()
	b.Post(t, "/v1/sandboxes/"+b.id+"/stop", nil).OK()
}

func TestPendingWorkKeepsASandboxAwakeUntilItEnds(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{Isolation: harness.Namespace})
	timer := "setTimeout(() => " + touch("saved") + ", 2000)"
	for name, code := range map[string]string{
		"a timer":                    timer,
		"one timer after another":    "setTimeout(() => " + timer + ", 500)",
		"a worker":                   "new (require('worker_threads').Worker)(`" + timer + "`, {eval: true})",
		"but no unreferenced timer":  timer + "; setInterval(() => {}, 50).unref()",
		"and no unreferenced worker": timer + "; new (require('worker_threads').Worker)('setInterval(() => {}, 999)', {eval: true}).unref()",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := newBox(t, s, "300ms")
			b.run(t, code).OK(J{"status": "ok"})
			harness.Eventually(t, "the sandbox stops", func() bool { return b.Get(t, "/v1/sandboxes/"+b.id).Text("data.status") == "stopped" })
			b.Post(t, "/sandboxes/"+b.id+"/v1/file/read", J{"file": "/workspace/saved"}).OK()
		})
	}
}

func TestNodesOwnOutputIsNoWork(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{Isolation: harness.Namespace})
	id := s.Post(t, "/v1/sandboxes", J{
		"idle_stop": "300ms", "files": J{"early.cjs": "process.stdout.write(''); process.stderr.write('')"}, "env": J{"NODE_OPTIONS": "--require /workspace/early.cjs"},
	}).Text("data.id")
	box{s, id}.run(t, "1").OK(J{"status": "ok"})
	harness.Eventually(t, "the sandbox stops", func() bool { return s.Get(t, "/v1/sandboxes/"+id).Text("data.status") == "stopped" })
}

func TestASessionComesBackInItsFolderAndSaysWhatWasLost(t *testing.T) {
	t.Parallel()
	const whereAndWhat = "console.log(process.cwd(), typeof x); var x = 1"
	options := harness.Options{Isolation: harness.Namespace, Args: []string{"--data-dir", harness.TempDir(t)}}
	b := newBox(t, start(t, options), "1h")
	sessions := "/sandboxes/" + b.id + sessionsPath
	b.Post(t, sessions, J{"session_id": "s", "cwd": "proj", "max_idle_time": 1234}).OK()
	b.run(t, whereAndWhat).OK(J{"stdout": "/workspace/proj undefined\n"})

	b.stop(t)
	b.run(t, whereAndWhat).OK(J{"stdout": "/workspace/proj undefined\n"}).Has("hint", "without the earlier variables", "stopped", "/workspace/proj")
	b.Get(t, sessions+"/s").OK(J{"session.cwd": "/workspace/proj", "session.max_idle_time": 1234000})
	if hint := b.run(t, "process.chdir('sub')").OK().At("hint"); hint != nil {
		t.Errorf("the hint is repeated: %v", hint)
	}

	b.Kill(t)
	b.server = start(t, options)
	b.Post(t, "/sandboxes/"+b.id+"/v1/code/execute", J{"language": "js", "session_id": "s", "code": whereAndWhat}).
		OK(J{"stdout": "/workspace/proj/sub undefined\n"}).Has("hint", "without the earlier variables")

	b.run(t, "require('fs').rmSync('/workspace/proj/sub', {recursive: true})").OK()
	b.stop(t)
	for range 2 {
		b.run(t, whereAndWhat).Fails(422, "cwd", "/workspace/proj/sub")
	}
	b.run(t, whereAndWhat, J{"cwd": "."}).OK(J{"stdout": "/workspace undefined\n"}).Has("hint", "without the earlier variables")

	b.stop(t)
	b.Do(t, "DELETE", sessions+"/s", nil).OK()
	if hint := b.run(t, "1").OK().At("hint"); hint != nil {
		t.Errorf("a session that was deleted is told of: %v", hint)
	}
}

func TestAnExpiredSessionSaysSo(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{Config: "[plugins.nodejs.config]\nidle_timeout = \"200ms\""})
	dir := s.folder(t)
	s.run(t, "let x = 1", J{"session_id": "brief", "cwd": dir}).OK()
	harness.Eventually(t, "it expires", func() bool { return s.Get(t, sessionsPath).Len("data.sessions") == 0 })
	s.run(t, "console.log(process.cwd(), typeof x)", J{"session_id": "brief"}).OK(J{"stdout": dir + " undefined\n"}).Has("hint", "expired", "variables")
}

func TestCodeThatOutlivesItsTimeout(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{})
	t.Run("an await is said to run, until it has ended", func(t *testing.T) {
		session := s.session(t)
		session.timesOut(t, "BEGUN; while (!require('fs').existsSync('go')) await new Promise(r => setTimeout(r, 10)); console.log('late'); "+touch("ended")).
			Has("hint", "still runs")
		session.gives(t, "1", "1").Has("hint", "which timed out, still runs")
		harness.WriteFile(t, filepath.Join(session.dir, "go"), "")
		harness.AwaitFile(t, session.dir, "ended")
		session.gives(t, "2", "2").OK(J{"late_stdout": "late\n"}).Has("hint", "has now ended")
		if hint := session.gives(t, "3", "3").At("hint"); hint != nil {
			t.Errorf("the hint is repeated: %v", hint)
		}
	})
	for name, code := range map[string]string{
		"a promise as the value": "BEGUN; new Promise(r => setTimeout(r, 1e6))",
		"a spin in a callback":   "BEGUN; setTimeout(() => { for (;;); }); await new Promise(r => setTimeout(r, 1e6))",
		"a static import":        "import './slow.mjs'",
	} {
		t.Run(name, func(t *testing.T) {
			session := s.session(t)
			s.TimeOut(t, func(begun string, seconds int) harness.Reply {
				slow := "(await import('fs')).writeFileSync(" + strconv.Quote(begun) + ", ''); await new Promise(r => setTimeout(r, 1e6))"
				return session.run(t, strings.Replace(code, "BEGUN", touch(begun), 1), J{"timeout": seconds, "files": J{"slow.mjs": slow}})
			}).OK(J{"status": "timeout"}).Has("hint", "still runs")
		})
	}
	t.Run("a spin is not", func(t *testing.T) {
		if hint := s.session(t).timesOut(t, "BEGUN; for (;;);").At("hint"); hint != nil {
			t.Errorf("code that was terminated has the hint %v", hint)
		}
	})
}

func TestCodeThatAStopEndsSaysWhy(t *testing.T) {
	t.Parallel()
	b := newBox(t, start(t, harness.Options{Isolation: harness.Namespace}), "1h")
	var wg sync.WaitGroup
	for name, fields := range map[string]J{"cell": {"timeout": 300}, "script": {"timeout": 300, "session_id": nil}} {
		wg.Go(func() {
			b.run(t, touch(name)+"; await new Promise(r => setTimeout(r, 1e6))", fields).OK(J{"status": "error"}).Has("hint", "stopped")
		})
		harness.Eventually(t, "the code runs", func() bool {
			return b.Post(t, "/sandboxes/"+b.id+"/v1/file/read", J{"file": "/workspace/" + name}).At("success") == true
		})
	}
	b.stop(t)
	wg.Wait()
}
