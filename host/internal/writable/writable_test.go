package writable

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func TestWhatAFolderControls(t *testing.T) {
	top := t.TempDir()
	must(t, os.MkdirAll(top+"/work/deep/data", 0o755), os.Mkdir(top+"/safe", 0o755),
		os.Symlink("work", top+"/alias"), os.Symlink("../safe", top+"/work/out"), os.Symlink("../work/out/file", top+"/safe/through"),
		os.Symlink("../work/../safe/file", top+"/safe/past"), os.Symlink("loop", top+"/safe/loop"))
	set := Set{NewFolder(top+"/alias", top+"/work/deep/data", top+"/safe")}
	for name, want := range map[string]string{
		"work": "holding", "alias": "holding", "work/new/file": "holding above", "alias/file": "holding above", "work/deep": "holding above",
		"work/out/file": "holding above redirecting", "safe/through": "holding above redirecting", "work/deep/data/../file": "holding above",
		"work/deep/data/file": "above", "work/deep/database": "holding above",
		"safe/file": "", "safe/past": "", "safe/loop": "", "workshop": "", ".": "",
	} {
		var got []string
		for i, found := range []Set{set.Holding(top + "/" + name), set.Above(top + "/" + name), set.Redirecting(top + "/" + name)} {
			if len(found) > 0 {
				got = append(got, []string{"holding", "above", "redirecting"}[i])
			}
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", name, got, want)
		}
	}
}

func TestARecordFollowsAMovedFolder(t *testing.T) {
	top, records := t.TempDir(), filepath.Join(t.TempDir(), "records")
	must(t, os.Mkdir(top+"/before", 0o755))
	folder := NewFolder(top + "/before")
	must(t, Save(records, folder), Save(records, folder), os.Rename(top+"/before", top+"/after"))
	set, err := Read(records, top+"/none")
	if err != nil || len(set) != 1 || len(set.Holding(top+"/before/file")) != 1 {
		t.Fatalf("got %v, %v", set, err)
	}
	if found := len(set.Holding(top+"/after/file")) == 1; found != (folder.ID != "") {
		t.Errorf("with the identity %q, found is %v", folder.ID, found)
	}
	must(t, os.WriteFile(set[0].Record, []byte(`{"format": 2, "path": "/x"}`), 0o600))
	if _, err := Read(records); err == nil || !strings.Contains(err.Error(), "format 1") {
		t.Errorf("a newer record gave %v", err)
	}
}
