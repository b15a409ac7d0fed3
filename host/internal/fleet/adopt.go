package fleet

import (
	"errors"
	"io/fs"
	"os"
	"path"

	"github.com/sandhost/sandhost/runtimes"
	"github.com/sandhost/sandhost/workspace"
)

// adoptFiles fits the files of a sandbox that had one user into a system that has several.
// They are root's there, so the temporary folders are opened to all, and the workspace goes to the system's user.
func adoptFiles(view runtimes.View) error {
	if view.LookUp == nil {
		return nil
	}
	root, noRoot := view.LookUp("0")
	user, noUser := view.LookUp("")
	if err := errors.Join(noRoot, noUser); err != nil {
		return err
	}
	for _, dir := range []string{"/tmp", "/var/tmp"} {
		if err := root.FS.Chmod(dir, fs.ModeSticky|0o777); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if user.UID == 0 {
		return nil
	}
	return giveTree(root.FS, view.Workspace, user)
}

// giveTree makes a user the owner of a file or folder, and of all below it.
func giveTree(files workspace.FS, name string, user runtimes.Account) error {
	f, err := files.OpenFile(name, os.O_RDONLY, 0)
	if err != nil {
		return err
	}
	entries, _ := f.ReadDir(-1) // a file has none
	err = errors.Join(f.Chown(user.UID, user.GID), f.Close())
	for _, entry := range entries {
		if err == nil && (entry.IsDir() || entry.Type().IsRegular()) {
			err = giveTree(files, path.Join(name, entry.Name()), user)
		}
	}
	return err
}
