package workspace

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestAWatcherGoesOnFromWhatAnotherRemembered(t *testing.T) {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	must(t, err)
	at := func(name string) string { return filepath.Join(dir, name) }
	for _, name := range []string{"same", "written", "removed", "closed", "replaced", "ignored.log"} {
		must(t, os.WriteFile(at(name), nil, 0o644))
	}
	watch := func() *Watcher {
		w, _, err := Watch(Disk(), dir, Filter{Exclude: []string{"*.log"}}, false)
		must(t, err)
		t.Cleanup(func() { w.notifier.Close() })
		return w
	}
	var remembered []Remembered
	watch().Remember(func(files []Remembered) {
		data, err := json.Marshal(files)
		must(t, err, json.Unmarshal(data, &remembered))
	})
	must(t, os.WriteFile(at("written"), []byte("x"), 0), os.Remove(at("removed")), os.Chmod(at("closed"), 0o400), os.Remove(at("ignored.log")),
		os.Remove(at("replaced")), os.MkdirAll(at("replaced/new"), 0o755))
	var got []string
	for _, c := range watch().Since(remembered) {
		got = append(got, c.Kind+" "+filepath.Base(c.Path))
	}
	if want := []string{"chmod closed", "remove replaced", "create replaced", "create new", "write written", "remove removed"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
