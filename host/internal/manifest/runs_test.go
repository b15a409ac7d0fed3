package manifest

import (
	"fmt"
	"strings"
	"testing"
)

func TestTexts(t *testing.T) {
	for _, c := range []struct{ runs, input, want string }{
		{"code", `{"code": "a", "other": "b"}`, "[{code a}]"},
		{"code", `{"code": ""}`, "[]"},
		{"cmd + args", `{"cmd": "ls"}`, "[{cmd ls}]"},
		{"p.cmd + p.args", `{"P": {"cmd": "sh", "args": ["-lc", "a b", "c"]}}`, "[{ sh -lc a b c} {P.args.1 a b}]"},
		{"steps.*.args", `{"steps": [{"args": ["a", "b"]}, {"args": ["c"]}, 7]}`, "[{ a b} {steps.1.args.0 c}]"},
		{"s.*[type=RUN].args.0", `{"s": [{"type": "ENV", "args": ["a"]}, {"type": "run", "args": ["b", "root"]}, {"type": "USER", "Type": "RUN", "args": ["c"]}, 7]}`, "[{s.1.args.0 b} {s.2.args.0 c}]"},
		{"*", `{"a": {"b": "x"}, "n": 1}`, "[{a.b x}]"},
		{"p.cmd", `{"p": {"cmd": "a", "Cmd": "b"}}`, "twice"},
	} {
		texts, err := Runs{c.runs}.Texts([]byte(c.input))
		if got := fmt.Sprint(texts, err); !strings.Contains(got, c.want) {
			t.Errorf("%s of %s: got %s, want %s", c.runs, c.input, got, c.want)
		}
	}
}

func TestMarks(t *testing.T) {
	parse := func(lines string) (*Manifest, error) {
		return Parse("plugin.toml", []byte("name = 'a'\nabi = 1\n[[tools]]\nname = 't'\ndescription = 'd'\nhandler = 'h'\n"+
			"[[routes]]\nmethod = 'POST'\npath = '/a'\nhandler = 'h'\ninput.properties.code = {}\n"+lines))
	}
	for lines, want := range map[string]string{"runs = ['code']": "[code]", "audit = ['code']": "[code]", "audit = ['code']\nruns = []": "[]"} {
		if m, err := parse(lines); err != nil || fmt.Sprint(m.Routes[0].Runs) != want || want != "[]" && fmt.Sprint(m.Tools[0].Route().Runs) != want {
			t.Errorf("%s: want the route and its tool to run %s; %v", lines, want, err)
		}
	}
	for lines, want := range map[string]string{"runs = ['cdoe']": "not among", "runs = ['code +']": "must be like", "runs = ['code.*[type]']": "must be like", "[filter]\nbefore = 'h'": "cannot also serve", "[filter]": "needs setup"} {
		if _, err := parse(lines); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", lines, err, want)
		}
	}
}

func TestCheckKeys(t *testing.T) {
	for input, twice := range map[string]bool{
		`{"a": "a", "b": {"a": ["a", "a", {"a": 1}]}, "c": "b"}`: false, `["a", "a"]`: false, `{"a": "x", "a": null}`: true, `[{"p": {"c": 1}, "\u0070": {}}]`: true,
	} {
		if err := CheckKeys([]byte(input)); (err != nil) != twice {
			t.Errorf("%s: got %v", input, err)
		}
	}
}

func TestMarksOfAnOlderManifest(t *testing.T) {
	m, err := Parse("plugin.toml", []byte(`name = 'a'
abi = 1
languages = [{name = 'l', handler = 'run'}]
tools = [{name = 't', description = 'd', handler = 'run'}]
routes = [
	{method = 'POST', path = '/a', handler = 'run'}, {method = 'POST', path = '/b', handler = 'run', runs = ['more'], stdin = true},
	{method = 'GET', path = '/ws', handler = 'ws', websocket = true, audit = ['session_id']},
]`))
	if err != nil {
		t.Fatal(err)
	}
	runs, stdin := m.MarksOf("run")
	if got := fmt.Sprint(m.Routes[0].Runs, m.Tools[0].Route().Runs, runs, stdin, m.Routes[2].Marks()); got != "[code] [code] [code more] true []" {
		t.Errorf("got %s", got)
	}
}
