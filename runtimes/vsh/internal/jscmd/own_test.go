package jscmd_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh"
	"github.com/sandhost/sandhost/runtimes/vsh/command"
)

func TestJSExec(t *testing.T) {
	got := run(t, vsh.Options{Files: map[string]string{"f": "text", "a.js": "console.log(await 1, process.argv.slice(2)); return", "a.ts": "let a: number"}}, `
		js-exec -c 'console.log(await fs.promises.readFile("f", "utf8"), require("path").sep, process.argv.slice(1)); return 1' -m
		js-exec -m -c 'import { readFileSync } from "fs"; console.log(readFileSync("f").length)'
		js-exec a.js x; echo 'console.log("in")' | js-exec
		js-exec -c 'await 1; throw new Error("late")'; echo $?; js-exec -x; echo $?; js-exec a.ts; echo $?`)
	if want := "text / [ '-m' ]\n4\n1 [ 'x' ]\nin\n1\n2\n1\n"; got.Stdout != want || !strings.Contains(got.Stderr, "Error: late") || !strings.Contains(got.Stderr, "a.ts, which is not plain JavaScript") {
		t.Errorf("%+v", got)
	}
}

func TestWhatIsLackingSaysSo(t *testing.T) {
	for code, name := range map[string]string{
		`require("http")`: "'http' (use fetch)", `import "node:net"`: "'node:net'", `import { watch } from "fs"; watch(".")`: "fs.watch",
		`child_process.spawn("ls")`: "child_process.spawn", `new Intl.Collator()`: "Intl", `(1).toLocaleString("de")`: "locale de",
	} {
		got := run(t, vsh.Options{Env: map[string]string{"CODE": code}}, `node -e "$CODE"`)
		if got.ExitCode != 1 || !strings.Contains(got.Stderr, name+" is not available") || !strings.Contains(got.Stderr, "namespace, gvisor and none") {
			t.Errorf("%s: %+v", code, got)
		}
	}
}

func TestFetchKeepsToTheNetworkRules(t *testing.T) {
	site := newSite(t)
	only := func(path string) *vsh.Network {
		return &vsh.Network{Allow: []vsh.Rule{{Prefix: site + path}}, MaxResponseBytes: 10}
	}
	for _, c := range []struct {
		network         *vsh.Network
		arguments, want string
	}{
		{nil, `"/bytes"`, "the network is off"},
		{only("/bytes"), `"/echo"`, "is not allowed"},
		{only("/bytes"), `"/bytes", {method: "DELETE"}`, "DELETE"},
		{only("/moved"), `"/moved"`, "/echo is not allowed"},
		{only("/echo"), `"/echo"`, "MaxResponseBytes"},
	} {
		got := run(t, vsh.Options{Network: c.network}, fmt.Sprintf(`node -e 'await fetch(%q + %s)'`, site, c.arguments))
		if got.ExitCode != 1 || !strings.Contains(got.Stderr, "TypeError: fetch failed") || !strings.Contains(got.Stderr, c.want) {
			t.Errorf("%s: %+v", c.arguments, got)
		}
	}
}

func TestLimitsHold(t *testing.T) {
	const memory = 32 << 20
	for _, c := range []struct {
		limits     command.Limits
		code, want string
	}{
		{command.Limits{Time: time.Second}, `for (;;);`, "Time"},
		{command.Limits{Time: time.Second}, `setTimeout(() => {}, 1e9)`, "Time"},
		{command.Limits{Time: time.Second}, `/(a+)+b/.test("a".repeat(99))`, "Time"},
		{command.Limits{Output: 1000}, `for (;;) console.log("y")`, "Output"},
		{command.Limits{Memory: memory}, `const all = []; for (;;) all.push(new Uint8Array(1e6))`, "Memory"},
		{command.Limits{Memory: memory}, `for (globalThis.list = null; ; ) list = { list }`, "Memory"},
		{command.Limits{Memory: memory}, `await 0; for (globalThis.all = []; ; ) all.push("x".repeat(9999))`, "Memory"},
		{command.Limits{Memory: memory}, `fs.readFileSync("/dev/zero")`, "Memory"},
		{command.Limits{Memory: memory}, `child_process.execSync("cat /dev/zero", { maxBuffer: Infinity })`, "Memory"},
		{command.Limits{FileBytes: 1 << 20}, `fs.writeFileSync("f", "x".repeat(2e6))`, "FileBytes"},
		{command.Limits{}, `for (;;) fs.openSync("/")`, "EMFILE"},
		{command.Limits{}, `(function f() { f() })()`, "RangeError"},
		{command.Limits{}, `JSON.parse("[".repeat(1e6))`, "Error"},
		{command.Limits{}, `eval("(".repeat(1e6))`, "Error"},
	} {
		got := run(t, vsh.Options{Limits: c.limits, Env: map[string]string{"CODE": c.code}}, `node -e "$CODE"`)
		if got.ExitCode == 0 || !strings.Contains(got.Stderr, c.want) {
			t.Errorf("%s: %d %.300s", c.code, got.ExitCode, got.Stderr)
		}
	}
	if got := run(t, vsh.Options{}, `node -e 'for (;;) console.log("y")' | head -1`); got.Stdout != "y\n" || got.Stderr != "" {
		t.Errorf("%+v", got)
	}
}

func TestASessionKeepsItsVariables(t *testing.T) {
	cells := []struct{ code, want string }{
		{`const a = 1; let b = 2; class C { x = a }` + "\n" + `function f() { return b }`, ""},
		{`const a = 10; class C { y = a } [a, f(), new C]`, "[ 10, 2, C { y: 10 } ]"},
		{`let b; for (let b = 0; b < 2; b++); for (const b of [1]); b`, ""},
		{`const late = await new Promise(r => setTimeout(r, 1, "s")); late`, "'s'"},
		{"import path, { sep as s } from 'node:path'\nimport * as os from 'os'; export const e = 1; [path.sep, s, os.EOL, e]", `[ '/', '/', '\n', 1 ]`},
		{`const fs = require("fs"); console.log("out"); fs.readFileSync(0).length`, "out\n0"},
		{`const failed = null.x`, "TypeError"},
		{`const failed = 1; failed`, "1"},
		{`if (`, "SyntaxError"},
		{`Promise.reject(new RangeError("r"))`, "RangeError"},
		{`await new Promise(() => setTimeout(() => { throw new URIError("t") }))`, "URIError"},
		{`child_process.execSync("kill -INT $(cat pid)"); for (;;) try { while (true); } catch {}`, "Error"},
		{`child_process.execSync("kill -INT $(cat pid)"); await new Promise(() => {})`, "Error"},
		{`setTimeout(() => console.log("timer"), 50); "alone"`, "timer\n'alone'"},
		{`let i = 0; do i++; while (i < 5000); [a, late, i]`, "[ 10, 's', 5000 ]"},
	}
	files := map[string]string{}
	for i, cell := range cells {
		files[fmt.Sprint("cell", i)] = cell.code
		files["lines"] += fmt.Sprintf(`{"file": "cell%d", "outputs": "/dev/stdout", "marker": "END", "alone": %t}`+"\n", i, strings.Contains(cell.code, "alone"))
	}
	got := run(t, vsh.Options{Files: files}, `echo $$ >pid; exec node --session <lines`)
	printed := strings.Split(got.Stdout, "END")
	if len(printed) != len(cells)+1 || got.ExitCode != 0 || got.Stderr != "" {
		t.Fatalf("%+v", got)
	}
	for i, cell := range cells {
		text, line, _ := strings.Cut(printed[i][min(2*i, 2):], `{"output_type"`) // after the last cell's exit code
		var output struct {
			Data  map[string]string
			Ename string
		}
		if line != "" {
			if err := json.Unmarshal([]byte(`{"output_type"`+line), &output); err != nil {
				t.Fatal(err)
			}
		}
		if text += output.Data["text/plain"] + output.Ename; text != cell.want || (printed[i+1][0] == '1') != (output.Ename != "") {
			t.Errorf("%s: %q and exit code %c", cell.code, printed[i], printed[i+1][0])
		}
	}
}
