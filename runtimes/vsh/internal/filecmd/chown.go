package filecmd

import (
	"fmt"
	"io/fs"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

func chownTool() gnu.Tool {
	return gnu.Tool{
		Name: "chown", Usage: "[OPTION]... [OWNER][:[GROUP]] FILE...", MinOperands: 2, Run: chown,
		About: "Change owners. The one user owns every file and, like any plain user, cannot give one away.",
		Flags: "R|recursive v|verbose c|changes f|silent|quiet h|no-dereference",
	}
}

func chown(r *gnu.Run) error {
	owners := r.Operands[0]
	user, group, _ := strings.Cut(owners, ":")
	var refusal error
	for i, name := range []string{user, group} {
		switch {
		case name == "" || isUser(name):
		case name == "root" || gnu.Span(name, gnu.Digits) == len(name):
			refusal = syscall.EPERM
		default:
			return fmt.Errorf("invalid %s: ‘%s’", []string{"user", "group"}[i], owners)
		}
	}
	if r.Has("f") {
		silence(r)
	}
	var change func(name string, follow bool) error
	change = func(name string, follow bool) error {
		info, err := statFile(r, name, follow)
		if err != nil {
			return gnu.Cannot("access", name, err)
		}
		if info.IsDir() && r.Has("R") {
			r.Report(gnu.Cannot("read directory", name, eachEntry(r, name, func(child string, _ fs.DirEntry) { r.Report(change(child, false)) })))
		}
		if refusal == nil && r.Last("v", "c") == "v" {
			r.Printf("ownership of %s retained as %s\n", gnu.Quote(name), owners)
		}
		return gnu.Failed(refusal, "changing ownership of %s", gnu.Quote(name))
	}
	return r.Each(r.Operands[1:], func(name string) error { return change(name, !r.Has("h", "R")) })
}
