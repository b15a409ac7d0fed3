package vsh_test

import (
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh"
)

func TestCommandsThatLookAtTheShell(t *testing.T) {
	for script, want := range map[string]string{
		`echo fish >a; rg fish`:                                 "a:fish\n",
		`echo fish >a; true | rg fish; echo $?`:                 "1\n",
		`yes | grep y | sed s/y/n/ | awk 1 | jq -R . | head -1`: "\"n\"\n",
		`seq 3 | awk '{print | "sort -r"} END {close("sort -r"); "yes" | getline; print; system("echo z")}'`: "3\n2\n1\ny\nz\n",
		`seq 3 >a; { grep -m1 1; sed q; cat; } <a`:                                                           "1\n2\n3\n",
	} {
		shell, err := vsh.New(vsh.Options{})
		if err != nil {
			t.Fatal(err)
		}
		session := shell.NewSession()
		fresh, _ := shell.Exec(t.Context(), script)
		kept, _ := session.Exec(t.Context(), script)
		if session.Close(); fresh.Stdout != want || kept.Stdout != want {
			t.Errorf("%s: got %+v, and %+v in a session, want %q", script, fresh, kept, want)
		}
	}
}
