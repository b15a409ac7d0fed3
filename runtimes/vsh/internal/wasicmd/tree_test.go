package wasicmd

import (
	"testing"

	"github.com/sandhost/sandhost/workspace"
)

func TestAModuleWithNoWorkingDirectoryIsLentOne(t *testing.T) {
	fsys := workspace.NewMemory(workspace.MemoryLimits{})
	if err := fsys.AddUnixLayout(); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{"a/b": "/home/user/a/b", ".": "/home/user/.", "tmp/x": "/tmp/x", "home/user/a": "/home/user/a"} {
		if got := (&tree{fs: fsys, dir: workspace.Home}).path(name); got != want {
			t.Errorf("%s is %s, not %s", name, got, want)
		}
	}
}
