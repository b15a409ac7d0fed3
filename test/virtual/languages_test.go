package virtual_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// setUp runs "sandhost setup" on a server's settings. Its level is virtual, so that no ipykernel is installed.
func setUp(t *testing.T, s *harness.Server) (string, error) {
	t.Helper()
	cmd := harness.Command(t, s.Dir, "setup", "--config", filepath.Join(s.Dir, "sandbox.toml"), "--data-dir", s.DataDir)
	cmd.Env = append(cmd.Env, "SANDHOST_ISOLATION=virtual")
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// cell runs code in a language's session.
func (b box) cell(language, code string, more ...J) harness.Reply {
	b.t.Helper()
	body := J{"language": language, "code": code, "session_id": "s", "timeout": 120}
	for _, fields := range more {
		for name, value := range fields {
			body[name] = value
		}
	}
	return b.call("code/execute", body)
}

// value asserts the text of a cell's last expression.
func (b box) value(language, code, want string) {
	b.t.Helper()
	r := b.cell(language, code).OK(J{"status": "ok"})
	outputs, _ := r.At("data.outputs").([]any)
	if len(outputs) == 0 || fmt.Sprint(outputs[len(outputs)-1].(J)["data"]) != "map[text/plain:"+want+"]" {
		b.t.Errorf("%s\nwant the value %s in %.2000s", code, want, r.Body)
	}
}

// interrupt starts a cell that writes the file "begun" and then goes on for ever, and interrupts it.
func (b box) interrupt(language, code string) harness.Reply {
	b.t.Helper()
	b.prints("rm -f /tmp/begun", "")
	reply := make(chan harness.Reply, 1)
	go func() { reply <- b.cell(language, code) }()
	b.exec("until [ -e /tmp/begun ]; do sleep 0.05; done").OK()
	b.call("script/sessions/s/interrupt", J{}).OK()
	return <-reply
}

func TestLanguages(t *testing.T) {
	t.Parallel()
	packages := harness.TempDir(t)
	harness.WriteFile(t, filepath.Join(packages, "greeting", "__init__.py"), "word = 'hello'\n")
	s := harness.Start(t, harness.Options{NoRace: true, Isolation: "virtual", Config: fmt.Sprintf(`
[virtual]
%spython_packages = %q
[templates.python-only]
runtimes = ["python"]
`, harness.WASILanguages(t), packages)})
	if out, err := setUp(t, s); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, cases := range []map[string]func(*testing.T, box){pythonCases, javaScriptCases, bashCases} {
		for name, run := range cases {
			t.Run(name, func(t *testing.T) { run(t, create(t, s, J{})) })
		}
	}
	t.Run("a template chooses", func(t *testing.T) {
		b := create(t, s, J{"template": "python-only"})
		b.value("python", "1", "1")
		b.cell("javascript", "1").Fails(422, "bash, python")
	})
	t.Run("MCP", func(t *testing.T) {
		b := create(t, s, J{})
		for language, code := range map[string]string{"python": "6 * 7", "javascript": "6 * 7", "bash": "echo $((6 * 7))"} {
			s.Do(t, "POST", "/sandboxes/"+b.id+"/mcp", J{"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": J{
				"name": "sandbox_execute_code", "arguments": J{"language": language, "code": code},
			}}, "Accept", "application/json, text/event-stream").Has("result.content.0.text", "42")
		}
	})
}

var pythonCases = map[string]func(*testing.T, box){
	"python3 in the shell": func(_ *testing.T, b box) {
		b.prints(`mkdir -p a/pkg && cd a && echo 'import os, sys; print(os.getcwd(), sys.argv, input(), open("f").read())' >s.py && printf text >f &&
			echo line | python3 s.py -x 'b c'`, "/workspace/a ['s.py', '-x', 'b c'] line text")
		b.prints(`cd a; echo 'print(__name__)' >pkg/__main__.py; python -m pkg; python3 pkg; echo '{"a": 1}' | python3 -m json.tool --compact`, "__main__\n__main__\n{\"a\":1}")
		b.prints(`cd a; for flag in -I -E -S -sBu; do python3 $flag -c 'import os; print(os.getcwd())'; done | uniq -c | tr -s ' '`, "4 /workspace/a")
		b.prints("python3 - é <<'END'\nimport sys\nprint(sys.argv)\nEND", "['-', 'é']")
		b.prints(`python3 -c 'raise SystemExit(3)'; echo $?; python3 -c '1/0' 2>&1 | tail -1; python3 missing.py 2>/dev/null; echo $?`, "3\nZeroDivisionError: division by zero\n2")
		b.prints(`printf '#!/usr/bin/env python3\nprint("run")' >t; chmod +x t; ./t`, "run")
		b.prints(`python3 -c 'while True: print("y")' | head -1; timeout 1 python3 -c 'while True: pass'; echo $?`, "y\n124")
	},
	"python3 in odd places": func(_ *testing.T, b box) {
		b.prints(`mkdir -p /tmp/a/b; ln -s /tmp/a/b link; cd link; python3 -c 'import os; print(os.getcwd(), os.listdir(".."))'`, "/tmp/a/b ['b']")
		b.exec(`cd /tmp/a/b; rmdir ../b; python3 -c 'open("f", "w")'`).OK(J{"exit_code": 126}).Has("data.stderr", "working directory")
		b.prints(`python3 -c 'import asyncio; print(asyncio.run(asyncio.wait_for(asyncio.sleep(0.01, "slept"), 100)))'`, "slept")
	},
	"python sees and sets modes": func(_ *testing.T, b box) {
		b.prints(`mkdir d; echo x >d/f; chmod 640 d/f; python3 - <<'END' && stat -c '%n %a' d/f copy tree/f secret private masked
import os, pathlib, shutil, tarfile, tempfile
print(oct(os.stat("d/f").st_mode), os.access("d/f", os.X_OK), os.access("none", os.F_OK))
pathlib.Path("d/f").chmod(os.stat("d/f").st_mode | 0o100)
shutil.copy("d/f", "copy")
shutil.copytree("d", "tree")
os.rename(tempfile.mkstemp(dir=".")[1], "secret")
os.mkdir("private", 0o700)
print(oct(os.umask(0o077)), oct(tarfile.open("t.tar", "w").gettarinfo("copy").mode), list(os.walk("tree")))
open("masked", "w").close()
END`, "0o100640 False False\n0o22 0o100740 [('tree', [], ['f'])]\nd/f 740\ncopy 740\ntree/f 740\nsecret 600\nprivate 700\nmasked 600")
		b.exec(`python3 -c 'import greeting, os; os.chmod(greeting.__file__, 0o777)'`).Has("data.stderr", "Read-only")
		b.prints(`python3 -c "import os; print(os.getuid() == os.stat('copy').st_uid == $(id -u), os.path.expanduser('~') == '$HOME')"`, "True True")
		b.exec(`python3 -c 'import os; os.chmod("none", 0o777)'`).Has("data.stderr", "FileNotFoundError")
	},
	"the sandbox describes its languages": func(t *testing.T, b box) {
		b.prints(`d=~/.local/lib/python3.12/site-packages/one-1.5.dist-info; mkdir -p $d node_modules/two; printf 'Name: one\nVersion: 1.5\n' >$d/METADATA
			echo '{"name": "two", "version": "2.5"}' >node_modules/two/package.json`, "")
		for route, want := range map[string][]string{"": {"Python: 3.12.0", "without pip", "QuickJS"}, "/packages/python": {"one==1.5"}, "/packages/nodejs": {"two@2.5"}} {
			b.Get(t, "/sandboxes/"+b.id+"/v1/sandbox"+route).Has("data", want...)
		}
	},
	"python's packages": func(_ *testing.T, b box) {
		b.prints(`python3 -c 'import greeting; print(greeting.word)'`, "hello")
		b.exec(`python3 -c 'import greeting; open(greeting.__file__, "w")'`).Has("data.stderr", "Read-only")
		b.prints(`own=~/.local/lib/python3.12/site-packages; mkdir -p $own lib; echo x=1 >$own/one.py; echo x=2 >lib/two.py
			PYTHONPATH=lib python3 -c 'import one, two; print(one.x, two.x)'`, "1 2")
	},
	"python's session": func(t *testing.T, b box) {
		b.cell("py", "x = 6\nprint('é')\nimport sys; print('warning', file=sys.stderr)").OK(J{"status": "ok", "stdout": "é\n", "stderr": "warning\n", "language": "python"})
		b.value("python", "\uFEFFy = 7\r\nx * y", "42")
		b.value("python", "import pickle\nclass A: pass\ntype(pickle.loads(pickle.dumps(A()))).__name__", "'A'")
		failed := b.cell("python", "def f():\n    return 1 / 0\nf()").OK(J{"status": "error", "exit_code": 1}).Has("data.outputs.0.ename", "ZeroDivisionError")
		if failed.Has("data.stderr", "return 1 / 0", "division by zero"); strings.Contains(failed.Text("data.stderr"), "driver") {
			t.Errorf("the traceback shows the driver: %s", failed.Body)
		}
		b.value("python", "import asyncio\nz = await asyncio.sleep(0.01, 2)\nawait asyncio.sleep(0, z + x)", "8")
		b.cell("python", "def (").Has("data.outputs.0.ename", "SyntaxError")
		b.cell("python", "input()").Has("data.outputs.0.ename", "EOFError")
		b.cell("python", "sys.exit(3)").OK(J{"status": "error", "exit_code": 3})
		b.cell("python", "import os; print(os.getcwd())", J{"cwd": "/tmp"}).OK(J{"stdout": "/tmp\n"})
		b.cell("python", "import fresh").Has("data.stderr", "ModuleNotFoundError")
		b.prints("echo n = 5 >/tmp/fresh.py", "")
		b.value("python", "import fresh; fresh.n + x", "11")
		b.cell("python", "x", J{"session_id": "other"}).Has("data.stderr", "NameError")
		b.cell("python", "'a' * 3_000_000").OK(J{"status": "ok"}).Has("data.outputs.0.data.text/plain", "characters are left out")
		b.cell("python", "os._exit(5)").OK(J{"exit_code": 5})
		b.cell("python", "x").Has("hint", "new process").Has("data.stderr", "NameError")
	},
	"python without a session": func(_ *testing.T, b box) {
		b.call("code/execute", J{"language": "python", "code": "import os; x = 1; print(os.getcwd())"}).OK(J{"status": "ok", "stdout": "/workspace\n"})
		b.call("code/execute", J{"language": "python", "code": "x"}).OK(J{"status": "error", "exit_code": 1})
		b.call("code/execute", J{"language": "python", "code": "while True: pass", "timeout": 1}).OK(J{"status": "timeout"})
		b.Get(b.t, "/sandboxes/"+b.id+"/v1/code/info").Has("data.languages.0.language", "bash").
			Has("data.languages.1.runtime_version", "0.17.0").Has("data.languages.2.runtime_version", "3.12.0")
		b.call("jupyter/execute", J{"code": "1"}).Has("message", "/v1/code/execute runs python")
	},
	"python keeps its variables when it is interrupted": func(_ *testing.T, b box) {
		b.cell("python", "import time, traceback; x = 1").OK()
		for _, wait := range []string{"while True: pass", "time.sleep(1000)"} {
			b.interrupt("python", "open('/tmp/begun', 'w').close()\n"+wait).Has("data.stderr", "KeyboardInterrupt")
			b.value("python", "x", "1")
		}
		b.cell("python", "while True: pass", J{"timeout": 1}).OK(J{"status": "timeout"})
		b.value("python", "x", "1")
	},
	"python's limits": func(t *testing.T, b box) {
		b.exec(`python3 -c 'bytearray(300 << 20)'`).OK(J{"exit_code": 1}).Has("data.stderr", "MemoryError", "virtual.memory")
		small := create(t, b.Server, J{"limits": J{"memory": "48 MiB", "disk": "1 MiB"}})
		small.exec(`python3 -c 'bytearray(60 << 20)'`).Has("data.stderr", "MemoryError", "limits.memory")
		small.exec(`python3 -c 'open("big", "wb").write(bytes(2 << 20))'`).OK(J{"exit_code": 1}).Has("data.stderr", "OSError")
		small.cell("python", "x = 1; bytearray(60 << 20)").Has("data.stderr", "MemoryError")
		small.value("python", "x", "1")
	},
}

var javaScriptCases = map[string]func(*testing.T, box){
	"node in the shell": func(_ *testing.T, b box) {
		b.prints(`cd /tmp; node -e 'console.log(process.cwd())'; js-exec -c 'console.log(6 * 7)'`, "/tmp\n42")
	},
	"javascript's session": func(_ *testing.T, b box) {
		b.cell("js", "const x = 6; console.log('é')").OK(J{"status": "ok", "stdout": "é\n", "language": "javascript"})
		b.value("javascript", "x * 7", "42")
		b.cell("javascript", "null.y").OK(J{"status": "error"}).Has("data.outputs.0.ename", "TypeError")
		b.interrupt("javascript", "require('fs').writeFileSync('/tmp/begun', ''); for (;;) {}").OK(J{"status": "error"})
		b.value("javascript", "x", "6")
		b.call("nodejs/execute", J{"code": "1"}).Has("message", "/v1/code/execute runs javascript")
	},
	"javascript reports a rejection that nothing awaits": func(_ *testing.T, b box) {
		const code = "(async () => { throw new RangeError('lost') })(); 1"
		b.call("code/execute", J{"language": "javascript", "code": code}).OK(J{"status": "error"}).Has("data.stderr", "RangeError: lost")
		b.cell("javascript", code).OK(J{"status": "error"}).Has("data.stderr", "RangeError: lost")
		b.cell("javascript", "1").OK(J{"status": "ok"}).Has("hint", "new process")
	},
	"javascript without a session": func(_ *testing.T, b box) {
		b.call("code/execute", J{"language": "javascript", "code": "process.exitCode = 4"}).OK(J{"status": "error", "exit_code": 4})
		b.call("code/execute", J{"language": "javascript", "cwd": "/tmp", "code": "import fs from 'fs'\r\nsetTimeout(() => fs.realpath('.', (_, dir) => console.log(dir)), 20)\r\nvoid 0"}).
			OK(J{"status": "ok", "stdout": "/tmp\n"})
		b.call("code/execute", J{"language": "javascript", "code": "setTimeout(() => null.x)"}).OK(J{"status": "error"}).Has("data.outputs.0.ename", "TypeError")
		b.call("code/execute", J{"language": "javascript", "code": "process.exit(3)"}).OK(J{"status": "error", "exit_code": 3})
	},
	"javascript's limits": func(t *testing.T, b box) {
		b.call("code/execute", J{"language": "javascript", "code": "for (;;) {}", "timeout": 1}).OK(J{"status": "timeout"})
		small := create(t, b.Server, J{"limits": J{"memory": "48 MiB"}})
		small.exec(`node -e 'new Uint8Array(60 << 20)'`).Has("data.stderr", "limits.memory")
	},
}

var bashCases = map[string]func(*testing.T, box){
	"bash without a session": func(_ *testing.T, b box) {
		b.call("code/execute", J{"language": "bash", "code": "cat\r\necho $((6 * 7)) $PWD\r\nexit 3", "cwd": "/tmp"}).OK(J{"status": "error", "stdout": "42 /tmp\n", "exit_code": 3})
		b.call("code/execute", J{"language": "shell", "code": "sleep 999", "timeout": 1}).OK(J{"status": "timeout"})
	},
	"bash's session": func(_ *testing.T, b box) {
		b.cell("bash", `x="it's"; f() { echo "$x $PWD"; }; cd /tmp; cat; set -e; false; echo no`).OK(J{"exit_code": 1, "stdout": "", "stderr": ""})
		b.cell("sh", "f").OK(J{"status": "ok", "stdout": "it's /tmp\n"})
		b.cell("bash", "f", J{"cwd": "/"}).OK(J{"stdout": "it's /\n"})
		b.cell("bash", `echo "abc`).OK(J{"status": "error"})
		b.interrupt("bash", "x=later; : >/tmp/begun; while :; do sleep 0.1; done").OK(J{"exit_code": 130})
		b.cell("bash", "f").OK(J{"stdout": "later /\n"})
	},
}

func TestOtherLevelsKeepTheirLanguages(t *testing.T) {
	t.Parallel()
	harness.NeedNamespaces(t)
	harness.Need(t, "node")
	s := harness.Start(t, harness.Options{NoRace: true, Isolation: harness.Namespace, Config: "[virtual]\n" + harness.WASILanguages(t) + "[templates.light]\nisolation = \"virtual\"\n"})
	native, light := create(t, s, J{}), create(t, s, J{"template": "light"})
	native.value("python", "import sys; get_ipython() and sys.platform", "'linux'")
	native.value("javascript", "typeof process.versions.v8", "'string'")
	light.value("python", "import sys; sys.platform", "'wasi'")
	for name, run := range bashCases {
		t.Run(name, func(t *testing.T) { run(t, box{s, t, native.id}) })
	}
}
