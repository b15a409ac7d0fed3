package filecmd

import (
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
