package workspace_test

import (
	"errors"
	"testing"
	"time"

	"github.com/sandhost/sandhost/workspace"
)

func TestLchtimesLeavesTheTargetAlone(t *testing.T) {
	folder, err := workspace.OpenFolder(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer folder.Close()
	within := t.TempDir()
	for dir, fsys := range map[string]workspace.FS{"": folder, t.TempDir(): workspace.Disk(), within: workspace.Disk().Within(within)} {
		err := errors.Join(fsys.Mkdir(dir+"/target", 0o755), fsys.Symlink("target", dir+"/link"), workspace.Lchtimes(fsys, dir+"/link", time.Time{}, time.Unix(1000, 0)))
		link, linkErr := fsys.Lstat(dir + "/link")
		target, targetErr := fsys.Stat(dir + "/link")
		if err := errors.Join(err, linkErr, targetErr); err != nil {
			t.Fatal(err)
		} else if link.ModTime().Unix() != 1000 || target.ModTime().Unix() == 1000 {
			t.Errorf("%T: the link has %v, and its target %v", fsys, link.ModTime(), target.ModTime())
		}
	}
}
