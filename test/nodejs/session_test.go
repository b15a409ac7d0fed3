package nodejs_test

import (
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

var sessionTests = map[string]func(*testing.T, server){
	"SessionKeepsDeclarations": func(t *testing.T, s server) {
		first := s.run(t, `let a = 1; const b = await Promise.resolve(2); function f() { return a + b }; class C {}`, J{"stateful": true})
		first.OK(J{"status": "ok", "execution_count": 1, "outputs": []J{}})
		session := session{server: s, id: first.Text("data.session_id")}
		session.gives(t, "f()", "3").OK(J{"execution_count": 2, "session_id": session.id})
		session.gives(t, `let a = 10; const b = 20; class C { n = 1 }; f() + new C().n`, "31")
		session.gives(t, `function f() { return 'again' }; f()`, "'again'")
		throws(t, session.run(t, "b = 1"), "TypeError", "constant")
		s.run(t, "console.log(typeof a)", J{"session_id": "made-up"}).OK(J{"stdout": "undefined\n", "session_id": "made-up"})
	},
	"SessionValues": func(t *testing.T, s server) {
		session := s.session(t)
		for code, want := range map[string]string{
			"null": "null", "0": "0", "-0": "-0", "2n": "2n", "''": "''", "Symbol('s')": "Symbol(s)", "new Map([[1, [2]]])": "Map(1) { 1 => [ 2 ] }",
			"(async () => { await new Promise(r => setTimeout(r, 5)); return 7 })()": "7", "({then() {}})": "{ then: [Function: then] }",
		} {
			session.gives(t, code, want)
		}
		session.run(t, `({[Symbol.for('nodejs.util.inspect.custom')]: () => 'x'.repeat(1e6)})`).Has("data.outputs.0.data.text/plain", "x\n[... truncated ...]")
	},
	"SessionExceptions": func(t *testing.T, s server) {
		session := s.session(t)
		throws(t, session.run(t, "let kept = 1\nfunction f() { null.x }\nawait 0; f()"), "TypeError", "[cell-1]:2:21", "[cell-1]:3:10")
		throws(t, session.run(t, "1\nlet = = 2"), "SyntaxError", "[cell-2]:2:7")
		throws(t, session.run(t, "JSON.parse('{')"), "SyntaxError", "[cell-3]:1:6")
		throws(t, session.run(t, "throw undefined"), "Uncaught", "undefined")
		session.run(t, "throw new Error('plain')").OK(J{"outputs.1.traceback": []string{"Error: plain", "    at [cell-5]:1:7"}})
		session.run(t, "if (kept) {").OK(J{"outputs.1.traceback.1": "    at [cell-6]:1"})
		session.gives(t, "kept", "1")
	},
	"SessionSurvivesStrayErrors": func(t *testing.T, s server) {
		session := s.session(t)
		session.run(t, `let kept = 1; setTimeout(() => { throw new Error('thrown') }); setTimeout(() => Promise.reject(new Error('rejected')))
			await new Promise(r => setTimeout(r, 20))`).OK(J{"status": "ok"}).Has("data.stderr", "thrown", "rejected")
		session.gives(t, "kept", "1")
	},
	"SessionReplyHasAllOutput": func(t *testing.T, s server) {
		session := s.session(t)
		for range 20 {
			session.run(t, `console.log('a'); require('child_process').execSync('echo b; printf c >&2', {stdio: 'inherit'}); void process.stdout.write('d')`).
				OK(J{"stdout": "a\nb\nd", "stderr": "c", "late_stdout": nil, "late_stderr": nil})
		}
	},
	"SessionStdinAndFiles": func(t *testing.T, s server) {
		session := s.session(t)
		for _, text := range []string{"one", "two", ""} {
			in := J{"stdin": text, "files": J{"f.js": fmt.Sprintf("module.exports = %q", text)}}
			for _, read := range []string{
				"require('fs').readFileSync(0)", "await require('stream/consumers').text(process.stdin)",
				"require('child_process').execSync('cat', {stdio: ['inherit']})", "require('./f.js')",
			} {
				session.run(t, "void process.stdout.write("+read+")", in).OK(J{"status": "ok", "stdout": text})
			}
		}
		harness.AwaitFile(t, session.dir, "f.js")
	},
	"SessionProtocolSurvivesCarelessCode": func(t *testing.T, s server) {
		session := s.session(t)
		const marks = "\x1b]>00000000000000000000000000000000\a{\"number\":1}\n"
		session.run(t, strings.ReplaceAll(fmt.Sprintf("void process.stdout.write(%q)", marks), `\a`, `\x07`)).OK(J{"stdout": marks})
		session.gives(t, `console.log = JSON.stringify = JSON.parse = setImmediate = setTimeout = null; JSON = null; 1`, "1")
		session.gives(t, `const Object = 1, Buffer = 2, Promise = 3, process = 4, Atomics = 5, Error = 6, String = 7; 2`, "2")
		session.gives(t, `import {sep} from 'path'; console.info('still'); sep`, "'/'").OK(J{"stdout": "still\n"})
		throws(t, session.run(t, "null.x"), "TypeError", "null")
	},
	"SessionExecutesQueue": func(t *testing.T, s server) {
		session := s.session(t)
		var wg sync.WaitGroup
		for i := range 10 {
			wg.Go(func() {
				session.run(t, fmt.Sprintf(`var n = %d; await new Promise(r => setTimeout(r, 5)); console.log(n)`, i)).OK(J{"stdout": fmt.Sprintln(i)})
			})
		}
		wg.Wait()
		session.run(t, "").OK(J{"execution_count": 11})
	},
	"SessionTimeoutHoldsWhenTheClientLeaves": func(t *testing.T, s server) {
		session := s.session(t)
		harness.InTime(t, "the client leaves before the timeout", func(seconds int) bool {
			ctx, leave := context.WithCancel(t.Context())
			spinning := filepath.Join(session.dir, fmt.Sprint(seconds))
			body := J{"session_id": session.id, "timeout": seconds, "code": "let kept = 1; " + touch(spinning) + "; for (;;);"}
			answered := make(chan bool, 1)
			go func() {
				response, err := http.DefaultClient.Do(s.Request(t, "POST", executePath, body).WithContext(ctx))
				if err == nil {
					response.Body.Close()
				}
				answered <- err == nil
			}()
			harness.Eventually(t, "the code spins", func() bool { return exists(spinning) || len(answered) > 0 })
			leave()
			return !<-answered
		})
		session.gives(t, "kept", "1").OK(J{"late_stdout": nil})
	},
	"AnInterruptKeepsTheVariables": func(t *testing.T, s server) {
		session := s.session(t)
		interrupt := func() harness.Reply { return s.Post(t, sessionsPath+"/"+session.id+"/interrupt", J{}) }
		session.gives(t, "let kept = 1; kept", "1")
		for i, stuck := range []string{"for (;;);", "await new Promise(() => {})", "require('child_process').execSync('sleep 999')"} {
			begun := filepath.Join(session.dir, fmt.Sprint(i))
			var running sync.WaitGroup
			running.Go(func() {
				s.run(t, touch(begun)+"; "+stuck, J{"session_id": session.id, "timeout": 3600}).OK(J{"status": "error", "exit_code": 130})
			})
			harness.AwaitFile(t, begun)
			interrupt().OK(J{"interrupted": true})
			running.Wait()
			session.gives(t, "kept", "1")
		}
	},
	"SessionDirectory": func(t *testing.T, s server) {
		session, other := s.session(t), s.folder(t)
		harness.WriteFile(t, filepath.Join(other, "here.json"), "1")
		session.gives(t, "process.cwd()", "'"+session.dir+"'")
		s.Do(t, "PATCH", sessionsPath+"/"+session.id, J{"cwd": other}).OK(J{"updated": true, "session.cwd": other})
		session.gives(t, "process.cwd() + require('./here.json')", "'"+other+"1'")
		session.run(t, "console.log(process.cwd())", J{"cwd": session.dir}).OK(J{"stdout": session.dir + "\n"})
		s.Get(t, sessionsPath+"/"+session.id).OK(J{"session.cwd": session.dir})
	},
}
