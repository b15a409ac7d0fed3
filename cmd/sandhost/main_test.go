package main

import (
	"strings"
	"testing"
)

// None of these lines gets as far as a server or the settings.
func TestHelpAndMistakes(t *testing.T) {
	for _, c := range []struct {
		line           string
		code           int
		stdout, stderr string
	}{
		{"--help", 0, "Work in a sandbox:", ""},
		{"--version", 0, "plugin ABI", ""},
		{"sandbox --help", 0, "Delete sandboxes and their files", ""},
		{"help snapshot", 0, "Delete snapshots", ""},
		{"plugin -h", 0, "Compile a Go or Rust plugin", ""},
		{"sandbox rm --help", 0, "delete, rm", ""},
		{"exec --help", 0, "--cwd DIR", ""},
		{"", 2, "", "Run a server:"},
		{"sandbox", 2, "", "Delete sandboxes"},
		{"sevre", 2, "", `no command "sevre" (did you mean serve?)`},
		{"sandbox nothing", 2, "", `no command "sandbox nothing"`},
		{"--listen :80", 2, "", "a command goes before the flags, as in: serve --listen"},
		{"serve extra", 2, "", `takes no arguments, not ["extra"]`},
		{"serve --absent", 2, "", `unknown flag: --absent; see "sandhost serve --help"`},
		{"completion tcsh", 1, "", "the shells are"},
		{"exec --absent true", 125, "", "unknown flag"},
		{"cp one", 125, "", `cp takes SRC DST, not ["one"]`},
		{"sandbox rm", 125, "", "delete needs ID..."},
		{"sandbox ls -q --json", 125, "", "cannot go with"},
		{"snapshot ls --label =x", 125, "", "want NAME"},
		{"sandbox create --label x", 125, "", "want NAME=VALUE"},
	} {
		var stdout, stderr strings.Builder
		root := rootCommand()
		root.SetOut(&stdout)
		root.SetErr(&stderr)
		code := run(t.Context(), root, strings.Fields(c.line))
		says := func(got, want string) bool { return strings.Contains(got, want) && (got == "") == (want == "") }
		if code != c.code || !says(stdout.String(), c.stdout) || !says(stderr.String(), c.stderr) {
			t.Errorf("sandhost %s: code %d, stdout %q and stderr %q; want %+v", c.line, code, &stdout, &stderr, c)
		}
	}
}
