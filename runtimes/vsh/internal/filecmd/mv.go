package filecmd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/command"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

func mvTool() gnu.Tool {
	return gnu.Tool{
		Name: "mv", Usage: "[OPTION]... SOURCE... DEST", About: "Rename or move files and folders.", MinOperands: 1,
		Flags: "f|force i|interactive n|no-clobber u|update " + targetFlags,
		Run: func(r *gnu.Run) error {
			return eachTarget(r, isFolder, func(from, to string) error { return move(r, from, to) })
		},
	}
}

func move(r *gnu.Run, from, to string) error {
	info, err := r.FS.Lstat(r.Path(from))
	if err != nil {
		return gnu.Cannot("stat", from, err)
	}
	var saved string
	old, err := r.FS.Lstat(r.Path(to))
	if err == nil {
		switch asked := r.Last("f", "i", "n"); {
		case asked == "n":
			return nil
		case workspace.SameFile(info, old) || isLink(info) && !isLink(old) && realOrGiven(r, from) == realOrGiven(r, to):
			return errSameFile(from, to)
		case r.Has("u") && !info.IsDir() && !info.ModTime().After(old.ModTime()), asked == "i" && !r.Confirm("overwrite %s", gnu.Quote(to)):
			return nil
		}
		switch saved, err = backUp(r, to); {
		case err != nil:
			return err
		case saved != "":
			old = nil
		case old.IsDir() && !info.IsDir():
			return fmt.Errorf("cannot overwrite directory %s with non-directory", gnu.Quote(to))
		case !old.IsDir() && info.IsDir():
			return fmt.Errorf("cannot overwrite non-directory %s with directory %s", gnu.Quote(to), gnu.Quote(from))
		}
	}
	if info.IsDir() && gnu.Base(from) != "." && workspace.Contains(realOrGiven(r, from), realOrGiven(r, gnu.Dir(to))) {
		return fmt.Errorf("cannot move %s to a subdirectory of itself, %s", gnu.Quote(from), gnu.Quote(to))
	}
	err = r.FS.Rename(r.Path(from), r.Path(to))
	// An FS never renames over a folder, though rename(2) does if it is empty.
	if old != nil && old.IsDir() && errors.Is(err, syscall.EEXIST) {
		if err = r.FS.Remove(r.Path(to)); err == nil {
			if err = r.FS.Rename(r.Path(from), r.Path(to)); err != nil {
				_ = r.FS.Mkdir(r.Path(to), old.Mode()) // the first failure is the one to tell
			}
		}
	}
	if errors.Is(err, syscall.EXDEV) {
		err = moveAcross(r, from, to, old)
	}
	if err == nil {
		announce(r, "renamed ", from, to, saved)
	}
	return gnu.Failed(err, "cannot move %s to %s", gnu.Quote(from), gnu.Quote(to))
}

// moveAcross removes the source only once all of it is copied.
func moveAcross(r *gnu.Run, from, to string, old fs.FileInfo) error {
	if old != nil {
		if err := r.FS.Remove(r.Path(to)); err != nil {
			return err
		}
	}
	flags := r.Flags
	defer func() { r.Flags = flags }()
	r.Flags = command.Flags{}
	c := copier{Run: r, recursive: true, keepMode: true, keepTimes: true, keepLinks: true, copies: map[fileID]string{}}
	if !r.Report(c.copy(from, to, nil)) || c.failed || r.Err() != nil {
		return errors.New("not all was copied, so the source is kept")
	}
	return r.FS.RemoveAll(r.Path(from))
}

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

func installTool() gnu.Tool {
	return gnu.Tool{
		Name: "install", Usage: "[OPTION]... SOURCE... DEST", About: "Copy files and set their mode, or make folders.", MinOperands: 1, Run: install,
		Flags: "c d|directory D m|mode= o|owner= g|group= p|preserve-timestamps " + targetFlags,
	}
}

func install(r *gnu.Run) error {
	bits, ok := gnu.ChangeMode(r.Get("m", "755"), 0, r.Has("d"), 0)
	if !ok {
		return fmt.Errorf("invalid mode ‘%s’", r.Get("m", ""))
	}
	for _, owner := range append(r.Values("o"), r.Values("g")...) {
		if !isUser(owner) {
			return gnu.Cannot("change ownership to", owner, syscall.EPERM)
		}
	}
	const announcement = "install: creating directory %s\n"
	if r.Has("d") {
		return r.Each(r.Operands, func(name string) error {
			if _, err := makeFolders(r, name, 0o755, announcement); err != nil {
				return err
			}
			return gnu.Cannot("change permissions of", name, r.FS.Chmod(r.Path(name), bits.Mode()))
		})
	}
	if r.Has("D") {
		if _, err := makeFolders(r, r.Get("t", gnu.Dir(r.Operands[len(r.Operands)-1])), 0o755, announcement); err != nil {
			return err
		}
	}
	return eachTarget(r, isFolder, func(from, to string) error { return installFile(r, from, to, bits.Mode()) })
}

func isUser(name string) bool { return name == gnu.User || name == fmt.Sprint(workspace.UserID) }

func installFile(r *gnu.Run, from, to string, mode fs.FileMode) error {
	info, err := r.FS.Stat(r.Path(from))
	if err != nil {
		return gnu.Cannot("stat", from, err)
	} else if info.IsDir() {
		return fmt.Errorf("omitting directory %s", gnu.Quote(from))
	}
	var saved string
	if old, err := r.FS.Lstat(r.Path(to)); err == nil && !old.IsDir() {
		if workspace.SameFile(info, old) || sameEntry(r, from, to) {
			return errSameFile(from, to)
		}
		if saved, err = backUp(r, to); err == nil && saved == "" {
			err = remove(r, to, false)
		}
		if err != nil {
			return err
		}
	}
	announce(r, "", from, to, saved)
	if err := copyContent(r, from, to, 0o600); err != nil {
		return err
	}
	c := copier{Run: r, keepTimes: r.Has("p")}
	return cmp.Or(c.preserve(to, info), gnu.Cannot("change permissions of", to, r.FS.Chmod(r.Path(to), mode)))
}
