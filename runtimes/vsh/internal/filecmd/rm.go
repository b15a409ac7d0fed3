package filecmd

import (
	"errors"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
)

func rmTool() gnu.Tool {
	return gnu.Tool{
		Name: "rm", Usage: "[OPTION]... FILE...", About: "Remove files and folders.", Run: rm,
		Flags: "f|force i|interactive I r|R|recursive d|dir v|verbose preserve-root=? no-preserve-root",
	}
}

func rm(r *gnu.Run) error {
	asked, recursive := r.Last("f", "i", "I"), r.Has("r")
	if len(r.Operands) == 0 && asked != "f" {
		return errors.New("missing operand")
	}
	if asked == "I" && (recursive || len(r.Operands) > 3) && !r.Confirm("remove %d arguments", len(r.Operands)) {
		return nil
	}
	return r.Each(r.Operands, func(name string) error {
		info, err := r.FS.Lstat(r.Path(name))
		switch base := gnu.Base(name); {
		case err != nil && asked == "f" && isMissing(err):
		case err != nil:
			return gnu.Cannot("remove", name, err)
		case info.IsDir() && !r.Has("r", "d"):
			return gnu.Cannot("remove", name, syscall.EISDIR)
		case base == "." || base == "..":
			return fmt.Errorf("refusing to remove '.' or '..' directory: skipping %s", gnu.Quote(name))
		case info.IsDir() && !r.Has("no-preserve-root") && realOrGiven(r, name) == "/":
			return errors.New("it is dangerous to operate recursively on '/'; use --no-preserve-root to override this failsafe")
		default:
			removeTree(r, name, info.Mode(), recursive, asked == "i")
		}
		return nil
	})
}

// removeTree reports its failures, and returns whether name is gone.
func removeTree(r *gnu.Run, name string, mode fs.FileMode, recursive, ask bool) bool {
	if mode.IsDir() && recursive {
		emptied, asked := true, !ask
		err := eachEntry(r, name, func(child string, entry fs.DirEntry) {
			if !asked {
				asked, recursive = true, r.Confirm("descend into directory %s", gnu.Quote(name))
			}
			emptied = recursive && removeTree(r, child, entry.Type(), true, ask) && emptied
		})
		if err != nil && r.Err() == nil && remove(r, name, true) == nil { // it was empty, though unreadable
			return true
		}
		if !r.Report(gnu.Cannot("remove", name, err)) || !emptied {
			return false
		}
	}
	if ask && !r.Confirm("remove %s %s", kindOf(mode).words, gnu.Quote(name)) {
		return false
	}
	return r.Report(remove(r, name, mode.IsDir()))
}

func remove(r *gnu.Run, name string, folder bool) error {
	err := r.FS.Remove(r.Path(name))
	if err == nil && r.Has("v") {
		if r.Print("removed "); folder {
			r.Print("directory ")
		}
		r.Print(gnu.Quote(name), "\n")
	}
	return gnu.Cannot("remove", name, err)
}

func rmdirTool() gnu.Tool {
	return gnu.Tool{
		Name: "rmdir", Usage: "[OPTION]... DIRECTORY...", About: "Remove empty folders.", MinOperands: 1,
		Flags: "p|parents v|verbose ignore-fail-on-non-empty",
		Run:   func(r *gnu.Run) error { return r.Each(r.Operands, func(name string) error { return rmdir(r, name) }) },
	}
}

func rmdir(r *gnu.Run, name string) error {
	for {
		if r.Has("v") {
			r.Print("rmdir: removing directory, ", gnu.Quote(name), "\n")
		}
		info, err := r.FS.Lstat(r.Path(name))
		if err == nil && !info.IsDir() {
			err = syscall.ENOTDIR
		} else if err == nil {
			err = r.FS.Remove(r.Path(name))
		}
		if errors.Is(err, syscall.ENOTEMPTY) && r.Has("ignore-fail-on-non-empty") {
			return nil
		}
		if err != nil || !r.Has("p") || gnu.Dir(name) == "." {
			return gnu.Failed(err, "failed to remove %s", gnu.Quote(name))
		}
		name = gnu.Dir(name)
	}
}
