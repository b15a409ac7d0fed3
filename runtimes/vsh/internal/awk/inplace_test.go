package awk_test

import (
	"io/fs"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/awk"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
)

func TestEditingInPlace(t *testing.T) {
	base := cmdtest.Case{Stdin: "in\n", Files: map[string]string{"a": "1\n2\n3\n", "b": "4\n"}, Modes: map[string]fs.FileMode{"a": 0o750}}
	cmdtest.Compare(t, awk.Commands(), cmdtest.Lines(base,
		`gawk -i inplace '!/2/' a b`, `gawk -i inplace 'BEGIN {print "b"} {print NR} ENDFILE {print "f"} END {print "e"}' a b`,
		`gawk -i inplace -v inplace::suffix=.bak '{print $1*2}' a`, `gawk -i inplace -v INPLACE_SUFFIX=.old 1 b`,
		`gawk -i inplace 'NR==2 {exit 3} 1' a b`, `gawk -i inplace 1`, `gawk -i inplace '{print "x"}' b missing`, `gawk -i missing 1 a`,
		`gawk -i inplace '{print NR}' inplace::enable=0 b inplace::enable=1 a`,
	))
}

func TestAFailedEditLeavesTheFile(t *testing.T) {
	got := cmdtest.Run(t, awk.Commands(), cmdtest.Case{Args: cmdtest.Split(`awk -i inplace '{print; print $-1}' a`), Files: map[string]string{"a": "1\n2\n"}})
	if files := got.Files(t); got.Code != 2 || got.Read(t, "a") != "1\n2\n" || len(files) > 2 {
		t.Errorf("got %d %q, and %q", got.Code, got.Stderr, files)
	}
}
