package main

import (
	"encoding/json"
	"fmt"
	"testing"
)

func TestEgress(t *testing.T) {
	const rules = `"rules": {"*.a.test": [{"transform": {"headers": {"K": "wide"}}}], "x.a.test": [{"transform": {"headers": {"K": "exact"}}}]}`
	for options, want := range map[string]string{
		`{}`:                         "&{widest [] [] []}",
		`{"denyOut": ["0.0.0.0/0"]}`: "&{none [] [] []}",
		`{"denyOut": ["192.0.2.0/29", "198.51.100.1"], "allowOut": ["192.0.2.2/31"]}`: "&{widest [] [192.0.2.4/30 192.0.2.0/31 198.51.100.1/32] []}",
		`{"denyOut": ["192.0.2.1"], "allowOut": ["192.0.2.0/24"]}`:                    "&{widest [] [] []}",
		// A rule opens no host.
		`{"denyOut": ["0.0.0.0/0"], "allowOut": ["b.test"], ` + rules + `}`:               "&{allow [b.test] [] []}",
		`{"denyOut": ["0.0.0.0/0"], "allowOut": ["x.a.test", "y.a.test"], ` + rules + `}`: "&{allow [x.a.test y.a.test] [] [{x.a.test K exact} {y.a.test K wide}]}",
		`{"allowOut": ["b.test"]}`: "<nil>",
	} {
		var n networkOptions
		if err := json.Unmarshal([]byte(options), &n); err != nil {
			t.Fatal(err)
		}
		if got, err := n.egress(nil); fmt.Sprint(got) != want {
			t.Errorf("%s gives %v (%v), want %s", options, got, err, want)
		}
	}
}
