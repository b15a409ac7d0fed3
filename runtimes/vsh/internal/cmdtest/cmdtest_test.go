package cmdtest_test

import (
	"io"
	"io/fs"
	"slices"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
)

func TestSplit(t *testing.T) {
	got, want := cmdtest.Split(`a  'b "c"' "" d'\e'`), []string{"a", `b "c"`, "", `d\e`}
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestBothSidesSeeTheSameFiles(t *testing.T) {
	cat := command.Command{Name: "cat", Run: func(c *command.Call) error {
		f, err := c.Open(c.Args[1])
		if err == nil {
			_, err = io.Copy(c.Stdout, f)
		}
		return err
	}}
	base := cmdtest.Case{
		Stdin: "in", Files: map[string]string{"d/a": "text\n", "e/": ""}, CompareStderr: true,
		Symlinks: map[string]string{"s": "d/a"}, Links: map[string]string{"h": "d/a"}, Modes: map[string]fs.FileMode{"e": 0o500},
	}
	cmdtest.Compare(t, []command.Command{cat}, cmdtest.Lines(base, "cat -", "cat s", "cat h", "cat s/", "cat e/../d/a", "cat missing"))
}
