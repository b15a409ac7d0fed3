package filecmd

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"syscall"

	"github.com/sandhost/sandhost/runtimes/vsh/internal/gnu"
	"github.com/sandhost/sandhost/workspace"
)

func cpTool() gnu.Tool {
	return gnu.Tool{
		Name: "cp", Usage: "[OPTION]... SOURCE... DEST", About: "Copy files and folders.", MinOperands: 1, Run: cp,
		Flags: "a|archive r|R|recursive f|force i|interactive n|no-clobber u|update l|link s|symbolic-link L|dereference P|no-dereference H d p " +
			"preserve=? no-preserve= parents remove-destination reflink=? sparse= x|one-file-system " + targetFlags,
	}
}

// copier serves cp, and mv across mounts.
type copier struct {
	*gnu.Run
	recursive, followTop, followAll bool
	keepMode, keepTimes, keepLinks  bool
	plainMode                       bool
	// copies has the first copy of each file that has several links.
	copies map[fileID]string
	// top is the first folder that was made, which must not be copied into itself.
	top    fs.FileInfo
	failed bool
}

func cp(r *gnu.Run) error {
	c := copier{Run: r, recursive: r.Has("a", "r"), copies: map[fileID]string{}}
	how := r.Last("L", "P", "H", "d", "a")
	c.followAll = how == "L" || how == "" && (!c.recursive || r.Has("l"))
	c.followTop = c.followAll || how == "H"
	for _, flag := range r.List {
		list, ok := map[string]string{"a": "all", "p": "mode,timestamps", "d": "links", "preserve": cmp.Or(flag.Value, "mode,timestamps"), "no-preserve": flag.Value}[flag.Name]
		if !ok {
			continue
		}
		for what := range strings.SplitSeq(list, ",") {
			what, err := gnu.Choose(flag.Name, what, "mode", "timestamps", "ownership", "links", "context", "xattr", "all")
			if err != nil {
				return err
			}
			for name, keep := range map[string]*bool{"mode": &c.keepMode, "timestamps": &c.keepTimes, "links": &c.keepLinks} {
				if what == name || what == "all" {
					*keep = flag.Name != "no-preserve"
				}
			}
			c.plainMode = !c.keepMode && (c.plainMode || what == "mode" || what == "all")
		}
	}
	return eachTarget(r, isFolder, func(from, to string) error {
		if _, err := statFile(r, from, c.followTop); err == nil && r.Has("parents") {
			if err := c.makeParents(gnu.Dir(from), gnu.Dir(to)); err != nil {
				return err
			}
		}
		c.top = nil
		return c.copy(from, to, nil)
	})
}

func (c *copier) makeParents(from, to string) error {
	if isFolder(c.Run, to) || gnu.Dir(to) == to {
		return nil
	}
	if err := c.makeParents(gnu.Dir(from), gnu.Dir(to)); err != nil {
		return err
	}
	info, err := c.FS.Stat(c.Path(from))
	if err == nil {
		err = c.FS.Mkdir(c.Path(to), c.newMode(info)|0o700)
	}
	if err == nil && c.Has("v") {
		c.Print(from, " -> ", to, "\n")
	}
	return gnu.Cannot("make directory", to, err)
}

func (c *copier) copy(from, to string, above *ancestry) error {
	info, err := statFile(c.Run, from, c.followAll || c.followTop && above == nil)
	switch {
	case err != nil:
		return gnu.Cannot("stat", from, err)
	case info.IsDir() && !c.recursive:
		return fmt.Errorf("-r not specified; omitting directory %s", gnu.Quote(from))
	case info.IsDir():
		return c.copyFolder(from, to, info, above)
	}
	var first string
	linked := c.keepLinks && (workspace.AttributesOf(info).Links > 1 || c.followTop)
	if linked {
		first = c.copies[idOf(info)]
	}
	replace := isLink(info) || first != "" || c.Has("remove-destination") || c.Has("f") && c.Has("l", "s")
	saved, proceed, err := c.clear(from, to, info, replace)
	if !proceed {
		return err
	}
	announce(c.Run, "", from, to, saved)
	switch {
	case c.Has("s") && !strings.HasPrefix(from, "/") && realOrGiven(c.Run, gnu.Dir(to)) != realOrGiven(c.Run, "."):
		return fmt.Errorf("%s: can make relative symbolic links only in current directory", to)
	case c.Has("s"):
		return gnu.Cannot("create symbolic link", to, c.FS.Symlink(from, c.Path(to)))
	case first != "":
		return gnu.Cannot("create hard link", to, c.FS.Link(c.Path(first), c.Path(to)))
	case c.Has("l") && !isLink(info):
		return gnu.Cannot("create hard link", to, c.FS.Link(realOrGiven(c.Run, from), c.Path(to)))
	case isLink(info):
		target, err := c.FS.Readlink(c.Path(from))
		if err == nil {
			err = c.FS.Symlink(target, c.Path(to))
		}
		if err != nil || !c.keepTimes {
			return gnu.Cannot("create symbolic link", to, err)
		}
		return gnu.Cannot("preserve the times of", to, workspace.Lchtimes(c.FS, c.Path(to), workspace.AttributesOf(info).Accessed, info.ModTime()))
	case c.recursive && !info.Mode().IsRegular():
		return gnu.Cannot("create special file", to, syscall.EPERM)
	}
	if err := copyContent(c.Run, from, to, c.newMode(info)); err != nil {
		return err
	}
	if linked {
		if err := c.Reserve(int64(len(to) + 64)); err != nil {
			return err
		}
		c.copies[idOf(info)] = to
	}
	return c.preserve(to, info)
}

// clear decides whether a file may take the place of what is there, and makes way if need be.
func (c *copier) clear(from, to string, info fs.FileInfo, replace bool) (saved string, proceed bool, err error) {
	old, err := c.FS.Lstat(c.Path(to))
	if err != nil {
		return "", true, nil
	}
	if c.Last("i", "n") == "n" {
		return "", false, nil
	}
	if isLink(old) && !replace && !c.Has("b", "backup", "l", "s") {
		if old, err = c.FS.Stat(c.Path(to)); err != nil {
			return "", false, fmt.Errorf("not writing through dangling symlink %s", gnu.Quote(to))
		}
	}
	behind, _ := c.FS.Stat(c.Path(from))
	switch {
	case workspace.SameFile(info, old) && c.Has("l"):
		return "", false, nil
	case workspace.SameFile(info, old) || behind != nil && workspace.SameFile(behind, old):
		return "", false, errSameFile(from, to)
	case old.IsDir():
		return "", false, fmt.Errorf("cannot overwrite directory %s with non-directory", gnu.Quote(to))
	case c.Has("u") && !info.ModTime().After(old.ModTime()), c.Has("i") && !c.Confirm("overwrite %s", gnu.Quote(to)):
		return "", false, nil
	}
	saved, err = backUp(c.Run, to)
	if err == nil && saved == "" && (replace || c.Has("f") && old.Mode()&0o200 == 0) {
		err = gnu.Cannot("remove", to, c.FS.Remove(c.Path(to)))
	}
	return saved, err == nil, err
}

func (c *copier) newMode(info fs.FileInfo) fs.FileMode {
	switch {
	case c.plainMode && info.IsDir():
		return 0o777 &^ c.Umask
	case c.plainMode:
		return 0o666 &^ c.Umask
	}
	return info.Mode().Perm() &^ c.Umask
}

func copyContent(r *gnu.Run, from, to string, perm fs.FileMode) error {
	in, err := r.FS.OpenFile(r.Path(from), os.O_RDONLY, 0)
	if err != nil {
		return gnu.Failed(err, "cannot open %s for reading", gnu.Quote(from))
	}
	defer in.Close()
	out, err := r.FS.OpenFile(r.Path(to), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, perm)
	if errors.Is(err, syscall.EISDIR) && strings.HasSuffix(to, "/") {
		err = syscall.ENOTDIR
	}
	if err != nil {
		return gnu.Cannot("create regular file", to, err)
	}
	_, err = r.Copy(out, in)
	return gnu.Failed(cmp.Or(err, out.Close()), "error copying %s to %s", gnu.Quote(from), gnu.Quote(to))
}

func (c *copier) preserve(to string, info fs.FileInfo) (err error) {
	if c.keepTimes {
		err = c.FS.Chtimes(c.Path(to), workspace.AttributesOf(info).Accessed, info.ModTime())
	}
	if err == nil && c.keepMode {
		err = c.FS.Chmod(c.Path(to), info.Mode())
	}
	return gnu.Cannot("preserve the attributes of", to, err)
}

func (c *copier) copyFolder(from, to string, info fs.FileInfo, above *ancestry) error {
	old, err := statFile(c.Run, to, false)
	fresh := err != nil
	switch {
	case above.has(info):
		return fmt.Errorf("cannot copy cyclic symbolic link %s", gnu.Quote(from))
	case c.top != nil && workspace.SameFile(c.top, info):
		return fmt.Errorf("cannot copy a directory, %s, into itself, %s", gnu.Quote(gnu.Dir(from)), gnu.Quote(gnu.Dir(to)))
	case fresh:
		if err := c.FS.Mkdir(c.Path(to), c.newMode(info)|0o700); err != nil {
			return gnu.Cannot("create directory", to, err)
		}
		announce(c.Run, "", from, to, "")
	case !old.IsDir():
		return fmt.Errorf("cannot overwrite non-directory %s with directory %s", gnu.Quote(to), gnu.Quote(from))
	case workspace.SameFile(info, old):
		return errSameFile(from, to)
	}
	if above == nil {
		c.top, _ = c.FS.Stat(c.Path(to))
	}
	if above == nil || !c.Has("x") || idOf(info).device == idOf(above.info).device {
		err = eachEntry(c.Run, from, func(name string, entry fs.DirEntry) {
			if !c.Report(c.copy(name, join(to, entry.Name()), &ancestry{info, above})) {
				c.failed = true
			}
		})
		err = gnu.Cannot("access", from, err)
	}
	if mode := c.newMode(info); fresh && mode&0o700 != 0o700 {
		err = cmp.Or(err, c.FS.Chmod(c.Path(to), mode))
	}
	return cmp.Or(err, c.preserve(to, info))
}
