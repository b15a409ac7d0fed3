package gnu

import (
	"cmp"
	"crypto/rand"
	"io/fs"
	"os"
	"path"

	"github.com/sandhost/sandhost/workspace"
)

// Draft is a file's new content. It is written beside the file and then renamed, so that a failure loses nothing.
type Draft struct {
	workspace.File

	fsys         workspace.FS
	name, target string
}

// NewDraft starts the replacement of target, which is an absolute path. The caller must call [Draft.Discard].
func NewDraft(fsys workspace.FS, target string) (*Draft, error) {
	dir, _ := path.Split(target)
	name := dir + "draft" + rand.Text()[:10]
	f, err := fsys.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	return &Draft{File: f, fsys: fsys, name: name, target: target}, nil
}

// Commit puts the draft in its target's place. The old file moves to backup, unless that is "".
func (d *Draft) Commit(mode fs.FileMode, backup string) error {
	err := cmp.Or(d.Chmod(mode), d.Close())
	if err == nil && backup != "" {
		err = d.fsys.Rename(d.target, backup)
	}
	if err != nil {
		return err
	}
	return d.fsys.Rename(d.name, d.target)
}

// Discard removes a draft that was not committed.
func (d *Draft) Discard() {
	// Both fail after a commit.
	_ = d.Close()
	_ = d.fsys.Remove(d.name)
}
