package filecmd

import (
	"cmp"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

// canonical resolves a path. Need is "e" if all of it must exist, "m" if none, and otherwise all but its last name.
func canonical(r *gnu.Run, name, need string, follow bool) (string, error) {
	const maxLinks, maxPath = 256, 4096
	if name == "" {
		return "", syscall.ENOENT
	}
	resolved, rest := "/", r.Path(name)
	for links := 0; rest != ""; {
		base, after, slash := strings.Cut(rest, "/")
		rest = strings.TrimLeft(after, "/")
		next := path.Join(resolved, base)
		if len(next) >= maxPath {
			return "", syscall.ENAMETOOLONG
		}
		info, err := statFile(r, next, !follow)
		if err == nil && isLink(info) {
			var target string
			if target, err = r.FS.Readlink(next); err == nil && links < maxLinks {
				if links++; slash {
					target += "/"
				}
				if rest = target + rest; path.IsAbs(target) {
					resolved = "/"
				}
				continue
			}
			err = cmp.Or(err, error(syscall.ELOOP))
		} else if err == nil && slash && !info.IsDir() {
			err = syscall.ENOTDIR
		}
		if err != nil && need != "m" && (need == "e" || rest != "" && follow || !errors.Is(err, fs.ErrNotExist)) {
			return "", err
		}
		resolved = next
	}
	return resolved, nil
}

// realOrGiven resolves as much of a path as it can.
func realOrGiven(r *gnu.Run, name string) string {
	resolved, _ := canonical(r, name, "m", true)
	return cmp.Or(resolved, r.Path(name))
}

func relativeTo(dir, name string) string {
	relative, _ := filepath.Rel(dir, name) // which cannot fail, as both are absolute
	return relative
}

func readlinkTool() gnu.Tool {
	return gnu.Tool{
		Name: "readlink", Usage: "[OPTION]... FILE...", About: "Print where symlinks lead.", MinOperands: 1, Run: readlink,
		Flags: "f|canonicalize e|canonicalize-existing m|canonicalize-missing n|no-newline q|s|quiet|silent v|verbose z|zero",
	}
}

func readlink(r *gnu.Run) error {
	if r.Last("q", "v") != "v" {
		silence(r)
	}
	end := r.Terminator("z")
	if r.Has("n") && len(r.Operands) == 1 {
		end = ""
	}
	return r.Each(r.Operands, func(name string) error {
		target, err := r.FS.Readlink(r.Path(name))
		if need := r.Last("f", "e", "m"); need != "" {
			target, err = canonical(r, name, need, true)
		}
		if err == nil {
			r.Print(target, end)
		}
		return gnu.Failed(err, "%s", gnu.QuoteIfNeeded(name))
	})
}

func realpathTool() gnu.Tool {
	return gnu.Tool{
		Name: "realpath", Usage: "[OPTION]... FILE...", About: "Print paths with their symlinks resolved.", MinOperands: 1, Run: realpath,
		Flags: "e|canonicalize-existing m|canonicalize-missing L|logical P|physical s|strip|no-symlinks q|quiet relative-to= relative-base= z|zero",
	}
}

func realpath(r *gnu.Run) error {
	if r.Has("q") {
		silence(r)
	}
	resolve := func(name string) (string, error) {
		how := r.Last("L", "P", "s")
		resolved, err := canonical(r, name, r.Last("e", "m"), how == "" || how == "P")
		if err == nil && how == "L" {
			resolved, err = canonical(r, resolved, r.Last("e", "m"), true)
		}
		return resolved, gnu.Failed(err, "%s", gnu.QuoteIfNeeded(name))
	}
	base, baseErr := resolve(r.Get("relative-base", "/"))
	dir, err := resolve(r.Get("relative-to", r.Get("relative-base", "/")))
	if err = cmp.Or(baseErr, err); err != nil {
		return err
	}
	return r.Each(r.Operands, func(name string) error {
		resolved, err := resolve(name)
		if err != nil {
			return err
		}
		if r.Has("relative-to", "relative-base") && workspace.Contains(base, dir) && workspace.Contains(base, resolved) {
			resolved = relativeTo(dir, resolved)
		}
		r.Print(resolved, r.Terminator("z"))
		return nil
	})
}
