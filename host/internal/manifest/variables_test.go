package manifest

import (
	"reflect"
	"strings"
	"testing"
)

func TestAVariableGivesASettingOfEachType(t *testing.T) {
	m, err := Parse("plugin.toml", []byte(`name = "a"
abi = 1
config.text = { type = "string", default = "" }
config.off = { type = "boolean", default = false }
config.width = { type = "count", default = 1 }
config.args = { type = "strings", default = [] }
variables = { HOMEPAGE = "text", DISABLE_BROWSER = "off", DISPLAY_WIDTH = "width", BROWSER_EXTRA_ARGS = "args" }`))
	if err != nil {
		t.Fatal(err)
	}
	env := map[string]string{"DISABLE_BROWSER": "Yes\r", "DISPLAY_WIDTH": " 800", "BROWSER_EXTRA_ARGS": `--a="b (c; d)"  --e=$F;* 'g "h"'`}
	getenv := func(name string) string { return env[name] }
	got, err := m.WithVariables(map[string]any{"text": "from the file", "width": int64(5)}, getenv)
	want := map[string]any{"text": "from the file", "off": true, "width": int64(800), "args": []any{"--a=b (c; d)", "--e=$F;*", `g "h"`}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %#v, %v", got, err)
	}
	for _, env["DISPLAY_WIDTH"] = range []string{"wide", "-1"} {
		if _, err := m.WithVariables(nil, getenv); err == nil || !strings.HasPrefix(err.Error(), "DISPLAY_WIDTH: ") {
			t.Errorf("%s gives %v", env["DISPLAY_WIDTH"], err)
		}
	}
}
