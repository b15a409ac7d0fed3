package nodejs_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

var scriptTests = map[string]func(*testing.T, server){
	"ScriptRunsUntilTheEventLoopIsEmpty": func(t *testing.T, s server) {
		code := `setTimeout(() => process.stdout.write('é last'), 20); console.log(process.cwd(), require.main === module); console.error('warned')`
		stdout := s.Workspace + " true\né last"
		s.run(t, code).OK(J{
			"language": "javascript", "status": "ok", "exit_code": 0, "code": code, "stdout": stdout, "stderr": "warned\n", "session_id": nil,
			"outputs": []J{{"output_type": "stream", "name": "stdout", "text": stdout}, {"output_type": "stream", "name": "stderr", "text": "warned\n"}},
		})
		s.run(t, "").OK(J{"status": "ok", "outputs": []J{}})
	},
	"ScriptReadsStdin": func(t *testing.T, s server) {
		s.run(t, `process.stdin.pipe(process.stdout)`, J{"stdin": "a\nü"}).OK(J{"stdout": "a\nü"})
		s.run(t, `console.log(require('fs').readFileSync(0).length)`).OK(J{"stdout": "0\n"})
	},
	"ScriptExitKeepsItsCodeAndOutput": func(t *testing.T, s server) {
		s.run(t, `process.stdout.write('x'.repeat(500000)); process.exit(3)`).
			OK(J{"status": "error", "exit_code": 3, "stdout": strings.Repeat("x", 500000), "outputs.1": nil})
		s.run(t, `await null; process.exit(0)`).OK(J{"status": "ok", "stderr": ""})
		s.run(t, `process.kill(process.pid, 'SIGKILL')`).OK(J{"status": "error", "exit_code": 137}).Has("data.outputs.0.evalue", "SIGKILL")
	},
	"ScriptExceptions": func(t *testing.T, s server) {
		r := s.run(t, "import fs\n from 'fs'\nfunction f() { throw new RangeError('too far') }\nf()")
		throws(t, r, "RangeError", "[code].js:3:22", "[code].js:4:1")
		r.OK(J{last(r) + ".evalue": "too far"})
		throws(t, s.run(t, "1\nif (x) {"), "SyntaxError", "[code].js:2", "Unexpected end of input")
		throws(t, s.run(t, `setTimeout(() => null.x)`), "TypeError", "[code].js:1:23")
		throws(t, s.run(t, `Promise.reject(new Error('ignored'))`), "Error", "ignored")
		throws(t, s.run(t, `throw 'text'`), "Uncaught", "text")
		throws(t, s.run(t, `require('absent')`), "Error", "MODULE_NOT_FOUND")
		s.run(t, `process.on('uncaughtException', e => console.log(e)); throw 1`).OK(J{"status": "ok", "stdout": "1\n"})
		s.run(t, `await new Promise(() => {})`).OK(J{"status": "error", "exit_code": 13}).Has("data.stderr", "never settled")
	},
	"ScriptTimeoutKillsTheTree": func(t *testing.T, s server) {
		r := s.timesOut(t, `console.log(require('child_process').spawn('sleep', ['999'], {detached: true}).pid, '' + process.pid); BEGUN; for (;;);`)
		r.OK(J{"outputs.1.ename": "TimeoutError"})
		harness.AwaitEnd(t, s.PIDs(t, r.Text("data.stdout"))...)
	},
	"FilesWithoutCwdArePrivate": func(t *testing.T, s server) {
		code := `import {value} from 'local-package'
			console.log(value, require('./lib/a.js'), require('fs').readdirSync('.')); process.stderr.write(process.cwd())`
		r := s.run(t, code, J{"files": J{"lib/a.js": "module.exports = 7"}}).OK(J{"stdout": "local 7 [ 'lib' ]\n"})
		harness.Eventually(t, "the folder is removed", func() bool { return !exists(r.Text("data.stderr")) })
		if exists(filepath.Join(s.Workspace, "lib")) || !exists(filepath.Join(s.Workspace, "node_modules", "local-package")) {
			t.Error("the run changed the workspace")
		}
	},
	"FilesWithCwdStayAndNothingElseDoes": func(t *testing.T, s server) {
		dir := s.folder(t)
		s.run(t, `import a from './a.mjs'; console.log(a)`, J{"cwd": dir, "files": J{"a.mjs": "export default 1"}}).OK(J{"stdout": "1\n"})
		if entries, _ := os.ReadDir(dir); len(entries) != 1 || entries[0].Name() != "a.mjs" {
			t.Errorf("the directory holds %v, want a.mjs alone", entries)
		}
	},
	"FilesCannotLeadOut": func(t *testing.T, s server) {
		dir, outside := s.folder(t), s.folder(t)
		for name, target := range map[string]string{"link": outside, "dangling": outside + "/new", "inner": "."} {
			if err := os.Symlink(target, filepath.Join(dir, name)); err != nil {
				t.Fatal(err)
			}
		}
		for _, name := range []string{"../x", "a/../../x", outside + "/x", "link/x", "inner/link/x", "dangling", "", "a/"} {
			s.run(t, "", J{"cwd": dir, "files": J{"0first": "", name: ""}}).Fails(422, "files")
		}
		if entries, _ := os.ReadDir(outside); len(entries) > 0 || exists(dir+"/0first") {
			t.Error("a refused request wrote a file")
		}
		s.run(t, "", J{"files": J{"a": "", "a/b": ""}}).Fails(422, `"a/b"`)
		s.run(t, `console.log(require('./ok.json'))`, J{"cwd": dir, "files": J{"inner/ok.json": "1"}}).OK(J{"stdout": "1\n"})
	},
	"BadInput": func(t *testing.T, s server) {
		s.Post(t, executePath, J{}).Fails(422, "code")
		s.run(t, "", J{"timeout": 86401}).Fails(422, "max_timeout")
		s.run(t, "", J{"cwd": "nowhere"}).Fails(422, "cwd", "nowhere")
		s.run(t, "", J{"version": "node3"}).Fails(422, "version", "those present are: node")
	},
	"LongOutputIsCutBetweenCharacters": func(t *testing.T, s server) {
		r := s.run(t, `process.stdout.write('😀'.repeat(1000010))`).OK().Has("data.stdout", "😀\n[... 10 characters truncated ...]\n😀")
		if strings.ContainsRune(r.Text("data.stdout"), '\uFFFD') {
			t.Error("a character was split")
		}
	},
}
