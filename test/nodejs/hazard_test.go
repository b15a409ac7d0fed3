package nodejs_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// timeoutKeepsVariables tests code that never ends by itself.
func timeoutKeepsVariables(code string) func(*testing.T, server) {
	return func(t *testing.T, s server) {
		session := s.session(t)
		session.run(t, "let kept = 0").OK()
		for _, want := range []string{"1", "2"} {
			session.timesOut(t, "kept = "+want+"; console.log('so far'); BEGUN; "+code).OK(J{"stdout": "so far\n", "stderr": ""})
			session.gives(t, "await new Promise(r => setTimeout(r, 1)); await new Promise(setImmediate); kept", want).OK(J{"stderr": ""})
		}
		session.run(t, "process.exit(2)").OK(J{"exit_code": 2, "stderr": ""})
	}
}

var hazardTests = map[string]func(*testing.T, server){
	"TimeoutKeepsVariables/Spin":            timeoutKeepsVariables("for (;;);"),
	"TimeoutKeepsVariables/SpinAfterAwait":  timeoutKeepsVariables("await require('fs/promises').stat('.'); for (;;);"),
	"TimeoutKeepsVariables/SpinAfterTimer":  timeoutKeepsVariables("await new Promise(r => setTimeout(r, 1)); for (;;);"),
	"TimeoutKeepsVariables/SpinOfAwaits":    timeoutKeepsVariables("for (;;) await null"),
	"TimeoutKeepsVariables/SpinInTimer":     timeoutKeepsVariables("await new Promise(() => setTimeout(() => { for (;;); }))"),
	"TimeoutKeepsVariables/SpinInImmediate": timeoutKeepsVariables("await new Promise(() => setImmediate(() => { for (;;); }))"),
	"TimeoutKeepsVariables/NeverSettles":    timeoutKeepsVariables("await new Promise(() => {})"),
	"TimeoutKeepsVariables/ExecSync":        timeoutKeepsVariables("require('child_process').execSync('sleep 999'); kept = -1"),
	"TimeoutKillsOnlyTheCellsChildren": func(t *testing.T, s server) {
		session := s.session(t)
		const spawn = "console.log(require('child_process').spawn('sleep', ['999']).pid);"
		earlier := s.PIDs(t, session.run(t, spawn).Text("data.stdout"))
		harness.AwaitEnd(t, s.PIDs(t, session.timesOut(t, spawn+"BEGUN; await new Promise(() => {})").Text("data.stdout"))...)
		if !harness.Alive(earlier[0]) {
			t.Error("the child of an earlier cell was killed")
		}
		s.Do(t, "DELETE", sessionsPath+"/"+session.id, nil).OK()
		harness.AwaitEnd(t, earlier...)
	},
	"KernelThatCannotBeInterruptedIsReplaced": func(t *testing.T, s server) {
		session := s.session(t)
		session.timesOut(t, "let lost = 1; console.log('so far'); BEGUN; process.kill(process.pid, 'SIGSTOP')").
			OK(J{"stdout": "so far\n"}).Has("hint", "could not be interrupted", "variables are lost")
		session.gives(t, "typeof lost", "'undefined'").Has("hint", "new one")
	},
	"KernelDeathIsToldAndANewOneStarts": func(t *testing.T, s server) {
		session := s.session(t)
		for code, exit := range map[string]int{"process.exit(3)": 3, "process.exit(0)": 0, "process.kill(process.pid, 'SIGKILL')": 137} {
			session.run(t, "let lost = 1; console.log('bye'); "+code).
				OK(J{"status": "error", "exit_code": exit, "stdout": "bye\n", "outputs.1.ename": "ProcessDied"}).Has("hint", "starts afresh")
			session.gives(t, "typeof lost", "'undefined'").Has("hint", "new one")
		}
		if hint := session.run(t, "").OK().At("hint"); hint != nil {
			t.Errorf("the hint is repeated: %v", hint)
		}
	},
	"KernelDeathBetweenExecutes": func(t *testing.T, s server) {
		session := s.session(t)
		s.KillInside(t, session.run(t, "let lost = 1; console.log(process.pid)").Text("data.stdout"))
		s.AwaitExits(t, session.id)
		session.gives(t, "typeof lost", "'undefined'").Has("hint", "SIGKILL", "new one")
	},
	"ReadingInputDoesNotHang": func(t *testing.T, s server) {
		s.session(t).gives(t, `let lines = 0; for await (const line of require('readline').createInterface({input: process.stdin})) lines++; lines`, "0")
	},
	"PackageInstalledAfterTheKernelStarted": func(t *testing.T, s server) {
		session := s.session(t)
		writePackage(t, session.dir, "other", "")
		throws(t, session.run(t, "require('fresh')"), "Error", "Cannot find module 'fresh'")
		throws(t, session.run(t, "import 'fresh'"), "Error", "Cannot find package 'fresh'")
		writePackage(t, session.dir, "fresh", "new")
		session.gives(t, "import {value} from 'fresh'; value + require('fresh').value", "'newnew'")
	},
	"LateOutputIsNeitherLostNorAnothersOwn": func(t *testing.T, s server) {
		session := s.session(t)
		session.run(t, `void (async () => { `+awaitGo+` console.log('late'); console.error('later'); require('fs').writeFileSync('done', '') })()`).
			OK(J{"stdout": ""})
		harness.WriteFile(t, filepath.Join(session.dir, "go"), "")
		harness.AwaitFile(t, session.dir, "done")
		session.run(t, "console.log('own')").OK(J{"stdout": "own\n", "stderr": "", "late_stdout": "late\n", "late_stderr": "later\n"})
		session.run(t, "").OK(J{"late_stdout": nil, "late_stderr": nil})
	},
	"FloodKeepsMemoryBounded": func(t *testing.T, s server) {
		// 200 MB is more than the log holds, and far more than the heap may grow by.
		const flood = `var line = 'x'.repeat(999), before = process.memoryUsage().heapUsed; for (let i = 0; i < 2e5; i++) console.log(line + i)
			console.error(process.memoryUsage().heapUsed - before < 1e8)`
		session := s.session(t)
		for _, r := range []harness.Reply{s.run(t, flood, J{"timeout": 100}), session.run(t, flood, J{"timeout": 100})} {
			r.OK(J{"status": "ok", "stderr": "true\n"}).Has("data.stdout", "bytes dropped", "characters truncated")
			if stdout := r.Text("data.stdout"); len(stdout) > 1000100 || !strings.HasSuffix(stdout, "x199999\n") {
				t.Errorf("stdout has %d bytes, and ends in %q", len(stdout), stdout[max(0, len(stdout)-20):])
			}
		}
		session.timesOut(t, "for (let i = 0; ; i++) { console.log(1); if (i == 1) BEGUN }").Has("data.stdout", "1\n1\n")
		session.run(t, "console.log(line.length)").OK(J{"stdout": "999\n", "late_stdout": nil})
	},
}

func TestKernelsDoNotPileUp(t *testing.T) {
	t.Parallel()
	s := start(t, harness.Options{Config: "[plugins.nodejs.config]\nmax_sessions = 2"})
	named := session{server: s, id: s.run(t, "let kept = 1", J{"stateful": true}).OK().Text("data.session_id")}
	named.gives(t, "kept", "1")
	var pids []int
	for range 3 {
		pids = append(pids, s.PIDs(t, s.run(t, "console.log(process.pid)", J{"stateful": true}).Text("data.stdout"))...)
	}
	harness.AwaitEnd(t, pids[:2]...)
	named.gives(t, "kept", "1")
	s.Post(t, sessionsPath, J{}).OK()
	s.run(t, "", J{"stateful": true}).Fails(429, "2", "plugins.nodejs.config.max_sessions")
}
