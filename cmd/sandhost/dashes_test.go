package main

import (
	"strings"
	"testing"
)

func TestALongFlagWithOneDashIsNotTakenForAShortOne(t *testing.T) {
	for line, want := range map[string]string{
		"sandbox create -lifetime=1h":           "-lifetime=1h",
		"sandbox create -l a=b -label=c=d":      "-label=c=d",
		"exec --sandbox a -cwd /tmp ls":         "-cwd",
		"sh -config x":                          "-config",
		"sandbox create --lifetime 1h -l a=b":   "",
		"sandbox create --name -lifetime":       "",
		"exec --cwd /tmp find -cwd":             "",
		"exec -- -cwd":                          "",
		"sh -c -config":                         "",
		"nothing -config":                       "",
		"sandbox ls -q":                         "",
		"serve --listen 127.0.0.1:0 -watch=yes": "-watch=yes",
	} {
		if got := singleDashFlag(rootCommand(), strings.Fields(line)); got != want {
			t.Errorf("%s: got %q, want %q", line, got, want)
		}
	}
}
