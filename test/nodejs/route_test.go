package nodejs_test

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

var routeTests = map[string]func(*testing.T, server){
	"SessionRoutes": func(t *testing.T, s server) {
		const path = sessionsPath + "/routes"
		s.Post(t, sessionsPath, J{"session_id": "routes"}).
			OK(J{"created": true, "session.cwd": s.Workspace, "session.max_idle_time": 86400000, "session.state": "IDLE"})
		s.Post(t, sessionsPath, J{"session_id": "routes", "max_idle_time": 60}).OK(J{"created": false, "session.max_idle_time": 86400000})
		s.Do(t, "PATCH", path, J{"max_idle_time": 60}).OK(J{"updated": true, "session.max_idle_time": 60000})
		s.Do(t, "PATCH", path, J{"max_idle_time": 59}).Fails(422, "max_idle_time")
		s.Do(t, "PATCH", path, J{"cwd": "nowhere"}).Fails(422, "cwd")
		s.Get(t, sessionsPath).OK(J{"sessions.routes.max_idle_time": 60000})
		s.Do(t, "DELETE", path, nil).OK(J{"deleted": true})
		for _, method := range []string{"GET", "PATCH", "DELETE"} {
			s.Do(t, method, path, nil).Fails(404, "routes")
		}
	},
	"DeleteWhileExecuting": func(t *testing.T, s server) {
		session := s.session(t)
		var wg sync.WaitGroup
		defer wg.Wait()
		wg.Go(func() {
			session.run(t, "console.log('so far'); "+awaitGo).OK(J{"status": "error", "stdout": "so far\n"}).Has("hint", "deleted")
		})
		harness.AwaitFile(t, session.dir, "waiting")
		s.Get(t, sessionsPath+"/"+session.id).OK(J{"session.state": "EXECUTING"})
		s.Do(t, "DELETE", sessionsPath+"/"+session.id, nil).OK()
	},
	"Info": func(t *testing.T, s server) {
		harness.Need(t, "npm")
		version := s.run(t, "process.stdout.write(process.version)").Text("data.stdout")
		major, _, _ := strings.Cut(version[1:], ".")
		info := s.Get(t, "/v1/nodejs/info").OK(J{
			"node_version": version, "current_version": "node" + major, "available_versions.0": "node" + major, "error": nil,
			"runtime_directory": s.Workspace, "runtime_packages": []J{{"name": "local-package", "version": "1.2.3"}},
		}).Has("data.npm_version", ".")
		if global := fmt.Sprint(info.At("data.global_packages")); !strings.Contains(global, "name:global-package version:1.2.3") {
			t.Errorf("the global packages are %s", global)
		}
		s.run(t, "process.stdout.write(process.version)", J{"version": major}).OK(J{"stdout": version})
	},
	"ThroughTheCodeRouter": func(t *testing.T, s server) {
		const path = "/v1/code/execute"
		s.Post(t, path, J{"language": "JS", "code": "console.log(6 * 7)"}).OK(J{"language": "javascript", "status": "ok", "stdout": "42\n", "exit_code": 0})
		s.Post(t, path, J{"language": "node", "code": "throw new Error('no')"}).OK(J{"status": "error", "exit_code": 1, "traceback.0": "Error: no"})
		id := s.Post(t, path, J{"language": "javascript", "code": "let shared = 5", "stateful": true}).OK().Text("data.session_id")
		session{server: s, id: id}.gives(t, "shared", "5")
	},
}

func TestVersions(t *testing.T) {
	t.Parallel()
	harness.Need(t, "node")
	node, _ := exec.LookPath("node")
	s := start(t, harness.Options{Config: fmt.Sprintf("[runtimes.node99]\nfamily = \"node\"\ncommand = [%q]\nenv = { WHICH = \"second\" }", node)})
	const which = "console.log(process.env.WHICH)"
	s.run(t, which).OK(J{"stdout": "undefined\n"})
	s.run(t, which, J{"version": "99"}).OK(J{"stdout": "second\n"})
	s.run(t, which, J{"version": "98"}).Fails(422, "node99")
	s.Get(t, sessionsPath+"?version=98").Fails(422, "node99")

	s.Post(t, sessionsPath+"?version=node99", J{"session_id": "second"}).OK(J{"session.version": "node99"})
	s.Post(t, sessionsPath, J{"session_id": "first"}).OK()
	s.run(t, which, J{"session_id": "second"}).OK(J{"stdout": "second\n"})
	s.run(t, which, J{"session_id": "first", "version": "node99"}).Fails(422, "version", "first")
	s.Get(t, sessionsPath+"?version=99").OK(J{"sessions.first": nil, "sessions.second.session_id": "second"})
	s.Get(t, sessionsPath+"/first?version=99").Fails(404, "node99")
}

func TestNoNode(t *testing.T) {
	t.Parallel()
	s := server{harness.Start(t, harness.Options{Env: []string{"PATH=" + t.TempDir(), "NVM_DIR=", "FNM_DIR=", "VOLTA_HOME="}})}
	info := s.Get(t, "/v1/nodejs/info").OK()
	if info.Len("data.available_versions") > 0 {
		t.Skip("Node.js is installed where the server looks whatever its PATH")
	}
	info.Has("data.error", "install")
	s.run(t, "").Fails(503, "install")
	s.run(t, "", J{"version": "22"}).Fails(503, "install")
	s.Post(t, sessionsPath, J{}).Fails(503, "install")
}

func TestReloadKeepsSessionsAndIdleOnesExpire(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{})
	session := s.session(t)
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { session.gives(t, "let kept = 1; "+awaitGo+" kept", "1") })
	harness.AwaitFile(t, session.dir, "waiting")

	harness.WriteFile(t, filepath.Join(s.Dir, "sandbox.toml"), "[plugins.nodejs.config]\nidle_timeout = \"100ms\"\nmax_output = 4")
	s.Signal(t, syscall.SIGHUP)
	harness.Eventually(t, "the new settings hold", func() bool {
		return strings.Contains(s.run(t, "console.log('abcdefgh')").Text("data.stdout"), "truncated")
	})
	harness.WriteFile(t, filepath.Join(session.dir, "go"), "")
	session.gives(t, "kept + 1", "2")

	harness.AwaitEnd(t, s.PIDs(t, s.run(t, "process.pid", J{"session_id": "brief"}).Text("data.outputs.0.data.text/plain"))...)
	s.Get(t, sessionsPath+"/brief").Fails(404)
}
