package filecmd

import (
	"cmp"
	"fmt"
	"io/fs"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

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
