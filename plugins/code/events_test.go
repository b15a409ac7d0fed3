package main

import (
	"slices"
	"testing"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
)

func TestAClientThatAsksForEventsGetsThemFromAnyExecutor(t *testing.T) {
	for name, c := range map[string]struct {
		body any
		want []pdktest.Event
	}{
		"streamed": {pdktest.Streamed{"event: output\ndata: 1\n\nevent: res", "ult\ndata: 2\n\n"}, []pdktest.Event{{Name: "output", Data: "1"}, {Name: "result", Data: "2"}}},
		"whole":    {"{\r\n\"a\": 1\n}\n", []pdktest.Event{{Name: "result", Data: `{"a": 1}`}}},
	} {
		h := pdktest.New(t)
		h.AddLanguage(perl)
		h.Request.Stream = true
		h.OnCall("runner", "run", func([]byte) (int, any) { return 200, c.body })
		if got := h.Call("execute", abi.CodeRequest{Language: "perl"}).Drain().Events(); !slices.Equal(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
