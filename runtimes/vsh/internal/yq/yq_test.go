package yq_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/yq"
)

const config = "# head\nname: \"web\" # why\nbase: &b\n  port: 0x10\nprod:\n  <<: *b\n  my-tags: [a, b]\nlist:\n  - 1 # one\n  - 2 # two\n"

func run(t *testing.T, line, stdin string, limits command.Limits) cmdtest.Result {
	t.Helper()
	return cmdtest.Run(t, yq.Commands(), cmdtest.Case{Args: cmdtest.Split(line), Stdin: stdin, Limits: limits, Env: []string{"N=3", "TZ=JST-9"}, Files: map[string]string{
		"f": "a: 1 # note\n", "g.yml": "b: 2\n", "c.json": "\ufeff{\"a\": \"x\"}\r\n", "p.toml": "[a]\nb = 1\n", "t.csv": "a,b\r\n1,x\r\n", "post.md": "---\na: 1\n---\ntext\n",
	}})
}

// The cases run at once, since the library has settings in globals which no run may touch.
func TestAnswers(t *testing.T) {
	var all sync.WaitGroup
	for _, c := range []struct{ line, stdin, want string }{
		{`yq`, config, config},
		{`yq '.name = "db" | del(.list[0]) | .prod.n = "1"'`, config, strings.NewReplacer("web", "db", "  - 1 # one\n", "", "b]\n", "b]\n  n: \"1\"\n").Replace(config)},
		{`yq e '.name, .prod.my-tags[1], .prod.port, .no, strenv(N)'`, config, "web\nb\n0x10\nnull\n3\n"},
		{`yq -o=json -I=0 .prod`, config, `{"port":16,"my-tags":["a","b"]}` + "\n"},
		{`yq -P`, `{"b": ["x", "true"], "a": {}}`, "b:\n  - x\n  - \"true\"\na: {}\n"},
		{`yq -p json -o yaml`, `{"s": "a\nb\n"}`, "s: |\n  a\n  b\n"},
		{`yq '.i = di'`, "a: 1\n---\na: 2\n", "a: 1\ni: 0\n---\na: 2\ni: 1\n"},
		{`yq '.a.b | root'`, "a:\n  b: 1\n", "a:\n  b: 1\n"},
		{`yq -I4`, "a:\n  b: 1\n", "a:\n    b: 1\n"},
		{`yq --unwrapScalar=false .name`, config, "\"web\" # why\n"},
		{`yq .a c.json`, "", "\"x\"\n"},
		{`yq -r .a c.json`, "", "x\n"},
		{`yq -oy .a p.toml`, "", "b: 1\n"},
		{`yq -oj -I0 t.csv`, "", `[{"a":1,"b":"x"}]` + "\n"},
		{`yq -p xml -o props`, `<a k="v"><b>1</b></a>`, "a.+@k = v\na.b = 1\n"},
		{`yq -p props -oj -I0`, "a.0 = x\nport = 80000000\n", `{"a":["x"],"port":"80000000"}` + "\n"},
		{`yq ea '. as $d ireduce ({}; . * $d)' f g.yml`, "", "a: 1 # note\nb: 2\n"},
		{`yq -N 'filename + " " + file_index' f g.yml`, "", "f 0\ng.yml 1\n"},
		{`yq -f process '.a = 2' post.md`, "", "---\na: 2\n---\ntext\n"},
		{`yq -n -oj -I0 '[env(N), strenv(N), ("${N}x" | envsubst(nu)), load("g.yml").b, load_str("g.yml")]'`, "", `[3,"3","3x",2,"b: 2\n"]` + "\n"},
		{`yq '"\(.name): \(.list | length) \(env(N)) \(.base.port) (\(.list[1:] | .[0]))"'`, config, "web: 2 3 0x10 (2)\n"},
		{`yq -n 'eval("strenv(N)"), (0 | from_unix), (now | to_string | sub(".*[+]"; ""))'`, "", "3\n1970-01-01T09:00:00+09:00\n09:00\n"},
		{`yq -n -oj -I0 '[null, 5] | array_to_map, (with(.[0]; . = 1) | setpath([1]; 2))'`, "", "{\"1\":5}\n[1,2]\n"},
		{`yq -n '"2020" | with_dtf("2006"; format_datetime("06"))'`, "", "20\n"},
	} {
		all.Go(func() {
			if r := run(t, c.line, c.stdin, command.Limits{}); r.Stdout != c.want || r.Code != 0 {
				t.Errorf("%s: got %d %q %q, want %q", c.line, r.Code, r.Stdout, r.Stderr, c.want)
			}
		})
	}
	all.Wait()
}

func TestWritingFiles(t *testing.T) {
	for line, want := range map[string]string{
		"yq -i '.a = 2' f": "f=a: 2 # note\n", `yq -i '.a = 2 | error("no")' f`: "f=a: 1 # note\n", `yq -n -s '"p" + $index' '1, 2'`: "p1.yml=2\n",
	} {
		name, want, _ := strings.Cut(want, "=")
		if r := run(t, line, "", command.Limits{}); r.Read(t, name) != want || r.Stdout != "" {
			t.Errorf("%s: got %q %q", line, r.Read(t, name), r.Stderr)
		}
	}
}

func TestNothingOfTheHostIsInReach(t *testing.T) {
	const secret = "of-the-host"
	file := filepath.Join(t.TempDir(), "secret")
	if err := os.WriteFile(file, []byte(secret), 0o644); err != nil {
		t.Fatal(err)
	}
	t.Setenv("SECRET", secret)
	for _, expression := range []string{
		`env(SECRET)`, `strenv(SECRET)`, `"$SECRET" | envsubst`, `"$SECRET" | envsubst(ne)`, `"\(strenv(SECRET))"`, `eval("str" + "env(SECRET)")`,
		`load(strenv(F))`, `load_str(strenv(F))`, `load_props(strenv(F))`, `"\(load(strenv(F)))"`, `with(.a; . = load(strenv(F)))`, `system("cat"; strenv(F))`,
	} {
		r := cmdtest.Run(t, yq.Commands(), cmdtest.Case{Args: []string{"yq", "-n", expression}, Env: []string{"F=" + file}})
		if strings.Contains(r.Stdout+r.Stderr, secret) || r.Code == 0 && strings.TrimSpace(r.Stdout) != "" {
			t.Errorf("%s: got %d %q %q", expression, r.Code, r.Stdout, r.Stderr)
		}
	}
	for _, line := range []string{"yq -p lua", "yq -p hcl", "yq -C", "yq --security-enable-system-operator"} {
		if r := run(t, line, "return 1", command.Limits{}); r.Code != 1 || !strings.Contains(r.Stderr, "not supported") {
			t.Errorf("%s: got %d %q", line, r.Code, r.Stderr)
		}
	}
}

func TestLimits(t *testing.T) {
	bomb, merges := "a0: &a0 [x]\n", "a0: &a0 {k: v}\n"
	for i := range 40 {
		bomb += fmt.Sprintf("a%d: &a%[1]d [*a%d, *a%[2]d]\n", i+1, i)
		merges += fmt.Sprintf("a%d: &a%[1]d {<<: [*a%d, *a%[2]d]}\n", i+1, i)
	}
	const loop = `("x" * 60 | split("") | .[]) as $i ireduce `
	for _, c := range []struct{ line, stdin, want string }{
		{`yq -oj`, bomb, "Memory"}, {`yq .a40.no`, merges, "Memory"}, {`yq -n '"&a [*a]" | from_yaml'`, "", "nested"}, {`yq .a.b`, "a: &a {<<: *a}", "nested"},
		{`yq '.a["<<"] = .b | .a.no'`, "a: &a {k: v}\nb: *a", "nested"}, {`yq -p json`, strings.Repeat("[", 2000), "nested"},
		{`yq -n '.[999999999] = 1'`, "", "Memory"}, {`yq '.a.999999999'`, "a: []", "Memory"}, {`yq -n 'setpath([999999999]; 1)'`, "", "Memory"}, {`yq -p props`, "a.999999999 = 1", "Memory"},
		{`yq -n '` + loop + `("x"; . + .)'`, "", "Memory"}, {`yq -n '` + loop + `(1; [[.], [.]])'`, "", "Memory"}, {`yq -n '` + loop + `("x"; "\(.)\(.)")'`, "", "Memory"},
		{`yq -n '` + loop + `({}; .a = . | .b = .)'`, "", "Memory"}, {`yq -n '` + loop + `([1]; . += .)'`, "", "Memory"}, {`yq -n '[1]` + strings.Repeat(" | (.[0], .[0]) | [.]", 3) + strings.Repeat(" | (.[0], .[0]) | parent", 60) + `'`, "", "Memory"},
		{`yq -n '{` + strings.Repeat(`"a": (1, 2), `, 40) + `"b": 1}'`, "", "Memory"}, {`yq -n '"x" * 100000 | sub("x"; "y" * 100000)'`, "", "Memory"},
		{`yq -n '"x" * 3000 | split("") | join("y" * 1000000)'`, "", "Memory"}, {`yq -n '"x" * 1000000 | split("")'`, "", "Memory"},
		{`yq -n '"x" * 3000 | split("") | .[] + .[]'`, "", "Memory"}, {`yq 'eval(.a)'`, "a: eval(.a)", "CallDepth"}, {`yq -n 'to_json(999999999)'`, "", "indentation"},
		{`yq length`, strings.Repeat("- 1\n", 1e6), "Memory"},
	} {
		r := run(t, c.line, c.stdin, command.Limits{Memory: 16 << 20})
		if limit, ok := errors.AsType[*command.LimitError](r.Stopped); r.Code == 0 || ok && limit.Option != c.want || !ok && !strings.Contains(r.Stderr, c.want) {
			t.Errorf("%.80s: got %d %v %q", c.line, r.Code, r.Stopped, r.Stderr)
		}
	}
}

func TestLargeDocumentsFitTheDefaultLimit(t *testing.T) {
	document := strings.Repeat("- name: a\n  tags: [x, y]\n  size: 3\n", 5000)
	for _, expression := range []string{`.[].size += 1 | length`, `[.[] | select(.size > 1) | {"n": .name}] | length`, `.[] as $i ireduce (0; . + 1)`, `sort_by(.name) | to_json | from_json | length`} {
		if r := run(t, "yq '"+expression+"'", document, command.Limits{}); r.Stdout != "5000\n" {
			t.Errorf("%s: got %q %q %v", expression, r.Stdout, r.Stderr, r.Stopped)
		}
	}
}

func TestACancelledRunEnds(t *testing.T) {
	commands, stopped := yq.Commands(), errors.New("stopped")
	inner := commands[0].Run
	commands[0].Run = func(c *command.Call) error {
		time.AfterFunc(50*time.Millisecond, func() { _ = c.Budget.Stop(stopped) })
		return inner(c)
	}
	endless := `"x" * 1000 | split("") as $l | ` + strings.Repeat(`$l[] as $i ireduce (0; `, 4) + `0))))`
	if r := cmdtest.Run(t, commands, cmdtest.Case{Args: []string{"yq", "-n", endless}}); !errors.Is(r.Stopped, stopped) || r.Code == 0 {
		t.Errorf("got %d %v %q", r.Code, r.Stopped, r.Stderr)
	}
}
