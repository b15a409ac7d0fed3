package filecmd

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

func chmodTool() gnu.Tool {
	return gnu.Tool{
		Name: "chmod", Usage: "[OPTION]... MODE FILE...", About: "Change modes, in octal or as in u+x,go-w.", MinOperands: 1, Run: chmod,
		Flags: "R|recursive v|verbose c|changes f|silent|quiet reference= mode=",
		Rewrite: func(args []string) []string {
			for i, arg := range args[:slices.Index(append(slices.Clip(args), "--"), "--")] {
				if len(arg) > 1 && arg[0] == '-' && gnu.Span(arg[1:], "rwxXstugoa01234567") > 0 {
					args[i] = "--mode=" + arg
				}
			}
			return args
		},
	}
}

func chmod(r *gnu.Run) error {
	change, names := strings.Join(r.Values("mode"), ","), r.Operands
	if name, given := r.Value("reference"); given {
		info, err := r.FS.Stat(r.Path(name))
		if err != nil {
			return gnu.Failed(err, "failed to get attributes of %s", gnu.Quote(name))
		}
		change = fmt.Sprintf("%05o", uint32(gnu.BitsOf(info.Mode())))
	} else if change == "" {
		change, names = names[0], names[1:]
	}
	if len(names) == 0 {
		return fmt.Errorf("missing operand after ‘%s’", change)
	}
	if _, ok := gnu.ChangeMode(change, 0, false, 0); !ok {
		return fmt.Errorf("invalid mode: ‘%s’", change)
	}
	if r.Has("f") {
		silence(r)
	}
	return r.Each(names, func(name string) error { return changeMode(r, name, change) })
}

func changeMode(r *gnu.Run, name, change string) error {
	info, err := r.FS.Stat(r.Path(name))
	if err != nil {
		return gnu.Cannot("access", name, err)
	}
	old := gnu.BitsOf(info.Mode())
	bits, _ := gnu.ChangeMode(change, old, info.IsDir(), r.Umask)
	if err := r.FS.Chmod(r.Path(name), bits.Mode()); err != nil {
		return gnu.Failed(err, "changing permissions of %s", gnu.Quote(name))
	}
	if bits != old && r.Has("v", "c") {
		r.Printf("mode of %s changed from %04o (%s) to %04o (%s)\n", gnu.Quote(name), uint32(old), old, uint32(bits), bits)
	} else if r.Last("v", "c") == "v" {
		r.Printf("mode of %s retained as %04o (%s)\n", gnu.Quote(name), uint32(old), old)
	}
	if expected, _ := gnu.ChangeMode(change, old, info.IsDir(), 0); r.Has("mode") && bits&^expected != 0 {
		r.Report(fmt.Errorf("%s: new permissions are %s, not %s", gnu.QuoteIfNeeded(name), bits, expected))
	}
	if !info.IsDir() || !r.Has("R") {
		return nil
	}
	return gnu.Cannot("read directory", name, eachEntry(r, name, func(child string, entry fs.DirEntry) {
		if entry.Type()&fs.ModeSymlink == 0 {
			r.Report(changeMode(r, child, change))
		} else if r.Last("v", "c") == "v" {
			r.Printf("neither symbolic link %s nor referent has been changed\n", gnu.Quote(child))
		}
	}))
}
