package manifest

import (
	"net/url"
	"strings"
	"testing"
)

const head = "name = \"p\"\nabi = 1\n"

const route = head + `
[[routes]]
method = "POST"
path = "/things/{id}"
handler = "h"
query = ["version"]
input.required = ["code"]
[routes.input.properties]
id = { type = "string", format = "id" }
code = { type = "string", format = "argument" }
version = { type = "integer" }
timeout = { type = "integer", maximum = 300, default = 30 }
flag = { type = "boolean" }
limits.properties = { count = { type = ["null", "integer"] }, size = { type = ["string", "integer"] }, any = true }
`

func TestParseErrors(t *testing.T) {
	for text, want := range map[string]string{
		"name = \"p\"\nabi = 2\nnew_key = 1":                                            "needs ABI 2",
		"name = \"p\"":                                                                  "abi: is required",
		"name = \"P p\"\nabi = 1":                                                       "plugin.toml:1: name",
		head + "[grants]\nspwan = []":                                                   "plugin.toml:4: grants.spwan: unknown key; the keys here are call, read, sandboxes, spawn, write",
		head + "[grants]\nread = [\"a/..\"]":                                            "plugin.toml:4: grants.read",
		head + "[config.n]\ntype = \"count\"\ndefault = \"x\"":                          "plugin.toml:5: config.n.default",
		head + "[[routes]]\nmethod = \"GET\"\nhandlr = \"h\"":                           "plugin.toml:5: routes.handlr: unknown key",
		head + "[[languages]]\nname = \"x\"\nhandler = \"h\"\nsessions = \"/s\"":        "needs the routes DELETE /s/{id}",
		head + "[[languages]]\nname = \"x\"":                                            "handler is required",
		strings.Replace(route, "/things/{id}", "things", 1):                             "path must be",
		strings.Replace(route, `"boolean"`, `"truth"`, 1):                               "not a JSON Schema",
		strings.Replace(route, `query = ["version"]`, `headers = ["Authorization"]`, 1): "may not see",
		strings.Replace(route, `type = "boolean"`, `"$ref" = "file:///schema.json"`, 1): "not a JSON Schema",
	} {
		if _, err := Parse("plugin.toml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got %v\nwant %s", text, err, want)
		}
	}
}

func TestBuildInput(t *testing.T) {
	m, err := Parse("plugin.toml", []byte(route))
	if err != nil {
		t.Fatal(err)
	}
	for body, want := range map[string]string{
		`{"code":"<a>","flag":null,"Code":"\u0000","other":1}`:                 `{"code":"<a>","id":"x","timeout":30,"version":20}`,
		"\ufeff" + `{"code":"","timeout":"5","flag":"true","id":"y"}` + "\r\n": `{"code":"","flag":true,"id":"x","timeout":5,"version":20}`,
		`{"code":"","timeout":5.0}`:                                            `{"code":"","id":"x","timeout":5,"version":20}`,
		`{"code":"","limits":{"count":"7","size":"8","any":"9"}}`:              `"limits":{"any":"9","count":7,"size":"8"}`,
		`{"code":"","limits":{"count":7.0}}`:                                   `"limits":{"count":7}`,
		`{"code":"","timeout":5.5}`:                                            "timeout: must be of type integer, not number",
		`{"code":"","timeout":1e999}`:                                          "timeout: must be of type integer, not string",
		`{"code":1,"timeout":301}`:                                             "code: must be of type string, not number; timeout: maximum: got 301, want 300",
		``:                                                                     "code: is required",
		`{"code":""} {}`:                                                       "body: is not valid JSON: more follows",
		`{"code":`:                                                             "body: is not valid JSON: it ends too soon",
		"{\"code\":\"\xe9\"}":                                                  "body: is not UTF-8",
		strings.Repeat("[", 100_000):                                           "exceeded max depth",
	} {
		input, err := m.Routes[0].BuildInput([]byte(body), url.Values{"version": {"20"}, "flag": {"false"}}, map[string]string{"id": "x"})
		got := string(input)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%.80s\n got %s\nwant %s", body, got, want)
		}
	}
}
