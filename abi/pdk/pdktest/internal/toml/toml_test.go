package toml

import (
	"encoding/json"
	"strings"
	"testing"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"\ufeff# none\r\n": `{}`,
		"a = 1_000 # c\nb.'c d' = -1.5e1\n\"e\" = [0x10, true,\n # c\n ]":    `{"a":1000,"b":{"c d":-15},"e":[16,true]}`,
		`a = "#\"\t\u00e9\\"` + "\nb = 'c:\\d'\nc = ''\nd = \"\"":            `{"a":"#\"\té\\","b":"c:\\d","c":"","d":""}`,
		"a = \"\"\"\nx \\\n  \"y\"\"\"\"\nb = '''\n'\\n'\n'''":               `{"a":"x \"y\"","b":"'\\n'\n"}`,
		"[[r]]\nn = 1\n[r.in]\nx = { y.z = [{}] }\n[[r]]\n[ r . in ]\nx = 2": `{"r":[{"in":{"x":{"y":{"z":[{}]}}},"n":1},{"in":{"x":2}}]}`,
		"a = 1\nb = word": "line 2: want a string, number",
		"a = [1 2]":       `want "]"`,
		"a = 1\n[a.b]":    "want a table at a",
		`a = "\q"`:        "a known escape",
		"a = \"open\n= 1": "line 1: want a string",
	} {
		document, err := Parse(text)
		got, _ := json.Marshal(document)
		if err != nil {
			got = []byte(err.Error())
		}
		if !strings.Contains(string(got), want) {
			t.Errorf("%s\n got %s\nwant %s", text, got, want)
		}
	}
}
