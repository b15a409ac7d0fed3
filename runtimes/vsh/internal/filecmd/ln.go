package filecmd

import (
	"errors"
	"fmt"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

func lnTool() gnu.Tool {
	return gnu.Tool{
		Name: "ln", Usage: "[OPTION]... TARGET... [LINK]", About: "Make hard or symbolic links.", MinOperands: 1, Run: ln,
		Flags: "s|symbolic f|force i|interactive n|no-dereference r|relative L|logical P|physical " + targetFlags,
	}
}

func ln(r *gnu.Run) error {
	if r.Has("r") && !r.Has("s") {
		return errors.New("cannot do --relative without --symbolic")
	}
	if len(r.Operands) == 1 && !r.Has("t", "T") {
		r.Operands = append(r.Operands, ".")
	}
	return eachTarget(r, func(r *gnu.Run, name string) bool {
		info, err := statFile(r, name, !r.Has("n"))
		return err == nil && info.IsDir()
	}, func(from, to string) error { return link(r, from, to) })
}

func link(r *gnu.Run, from, to string) error {
	symbolic, follow := r.Has("s"), r.Last("L", "P") == "L"
	if !symbolic {
		if info, err := statFile(r, from, follow); err != nil {
			return gnu.Failed(err, "failed to access %s", gnu.Quote(from))
		} else if info.IsDir() {
			return fmt.Errorf("%s: hard link not allowed for directory", gnu.QuoteIfNeeded(from))
		}
	}
	target := from
	if r.Has("r") {
		target = relativeTo(realOrGiven(r, gnu.Dir(to)), realOrGiven(r, from))
	}
	var saved string
	if old, err := r.FS.Lstat(r.Path(to)); err == nil && r.Has("f", "i", "b", "backup", "S") {
		switch {
		case old.IsDir():
			return fmt.Errorf("%s: cannot overwrite directory", gnu.QuoteIfNeeded(to))
		case sameEntry(r, from, to) && (!symbolic || !isLink(old)):
			return errSameFile(from, to)
		case r.Last("f", "i") == "i" && !r.Confirm("replace %s", gnu.Quote(to)):
			return nil
		}
		if saved, err = backUp(r, to); err == nil && saved == "" {
			err = gnu.Cannot("remove", to, r.FS.Remove(r.Path(to)))
		}
		if err != nil {
			return err
		}
	}
	var err error
	kind, arrow := "hard", " => "
	switch {
	case symbolic:
		kind, arrow, err = "symbolic", " -> ", r.FS.Symlink(target, r.Path(to))
	case follow:
		err = r.FS.Link(realOrGiven(r, from), r.Path(to))
	default:
		err = r.FS.Link(r.Path(from), r.Path(to))
	}
	if err == nil && r.Has("v") {
		if saved != "" {
			r.Print(gnu.Quote(saved), " ~ ")
		}
		r.Print(gnu.Quote(to), arrow, gnu.Quote(target), "\n")
	}
	return gnu.Failed(err, "failed to create %s link %s", kind, gnu.Quote(to))
}
