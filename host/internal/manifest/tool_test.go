package manifest

import (
	"strings"
	"testing"
)

const tool = "[[tools]]\nname = \"t\"\ndescription = \"Does it.\"\nhandler = \"h\"\n"

func TestToolInput(t *testing.T) {
	for text, want := range map[string]string{
		route + tool: `{"code":"x","timeout":30}`,
		route + tool + `input.properties.n = { type = "integer", default = 2 }`: `{"n":2}`,
		head + tool + `input.required = ["n"]`:                                  "n: is required",
		head + tool:                                                             `{"code":"x"}`,
	} {
		m, err := Parse("plugin.toml", []byte(text))
		if err != nil {
			t.Fatal(err)
		}
		input, err := m.Tools[0].Route().BuildInput([]byte(`{"code":"x"}`), nil, nil)
		if err != nil {
			input = []byte(err.Error())
		}
		if got := strings.TrimSpace(string(input)); got != want || m.Tools[0].Schema()["type"] != "object" {
			t.Errorf("%s\n got %s, with the schema %v\nwant %s", text, got, m.Tools[0].Schema(), want)
		}
	}
}

func TestToolErrors(t *testing.T) {
	for text, want := range map[string]string{
		strings.Replace(tool, `"t"`, `"a b"`, 1):   `tool "a b": name must be`,
		strings.Replace(tool, `"t"`, `"a__b"`, 1):  `without "__"`,
		strings.Replace(tool, "Does it.", "", 1):   "description is required",
		strings.Replace(tool, `"h"`, `""`, 1):      "handler is required",
		tool + `input.type = "array"`:              `must have the type "object"`,
		tool + `input.properties.n.type = "truth"`: "not a JSON Schema",
	} {
		if _, err := Parse("plugin.toml", []byte(head+text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\n got %v\nwant %s", text, err, want)
		}
	}
}
