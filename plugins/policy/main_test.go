package main

import (
	"strings"
	"testing"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/abi/pdk/pdktest"
)

func TestVerdicts(t *testing.T) {
	h := pdktest.New(t)
	h.Settings(map[string]any{"deny": []string{`^rm -rf /$`, "--force"}, "hold": []string{"git push"}})
	for command, want := range map[string]abi.Action{
		"ls":                 abi.ActionPass,
		"echo rm -rf /":      abi.ActionPass,
		"cd\nrm -rf /\ntrue": abi.ActionRefuse,
		"git push":           abi.ActionHold,
		"git push --force":   abi.ActionRefuse,
	} {
		if got := h.Before(pdktest.Exec(command)); got.Action != want {
			t.Errorf("%q: got %+v, want %s", command, got, want)
		}
	}
}

func TestWithNoPatternsItHearsNothing(t *testing.T) {
	h := pdktest.New(t)
	h.Settings(map[string]any{"mask": []string{"secret"}})
	if got, err := h.Setup(); err != nil || got.Hear != abi.HearNone || len(got.Mask) != 1 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestABadPatternIsNamed(t *testing.T) {
	h := pdktest.New(t)
	h.Settings(map[string]any{"hold": []string{"fine", "a(b"}})
	if _, err := h.Setup(); err == nil || !strings.Contains(err.Error(), "config.hold: 'a(b'") {
		t.Errorf("got %v", err)
	}
}

func TestAMistakenRuleIsRefused(t *testing.T) {
	for rule, want := range map[string]string{"\bword\b": "single quotes", "": "empty text", "foo|": "empty text", "x*": "empty text"} {
		t.Run(want, func(t *testing.T) {
			h := pdktest.New(t)
			h.Settings(map[string]any{"deny": []string{rule}, "hold": []string{}})
			if _, err := h.Setup(); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%q: got %v, want %q", rule, err, want)
			}
		})
	}
}
