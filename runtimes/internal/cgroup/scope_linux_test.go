package cgroup

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAScopeNeverTakesTheServerOutOfAServiceOrALimit(t *testing.T) {
	const session, apps = "user.slice/user-1000.slice/session-3.scope", "user.slice/user-1000.slice/user@1000.service/app.slice"
	for _, c := range []struct {
		group, limited string
		uid            int
		slice, refusal string
	}{
		{group: session, uid: 1000},
		{group: session, uid: 1000, limited: "user.slice/user-1000.slice"},
		{group: session, uid: 1000, limited: session, refusal: "limit"},
		{group: session, uid: 0, slice: "user-1000.slice"},
		{group: session, uid: 1001, limited: "user.slice/user-1000.slice", refusal: "limit"},
		{group: apps + "/konsole.service", uid: 1000, slice: "app.slice"},
		{group: apps + "/vte.scope", uid: 1000, limited: apps, slice: "app.slice"},
		{group: apps + "/vte.scope", uid: 0, slice: "user-1000.slice"},
		{group: apps + "/vte.scope", uid: 0, limited: apps, refusal: "limit"},
		{group: "system.slice/runner.service", uid: 0, refusal: "runner.service"},
		{group: "system.slice/runner.service/job", uid: 1000, refusal: "runner.service"},
		{group: "init.scope", uid: 0},
	} {
		top := t.TempDir()
		if err := os.MkdirAll(filepath.Join(top, c.group), 0o755); err != nil {
			t.Fatal(err)
		}
		for name, value := range map[string]string{c.group + "/cpu.max": "max 100000", c.limited + "/memory.max": "1073741824"} {
			if name[0] == '/' {
				continue // this case has no limit
			}
			if err := os.WriteFile(filepath.Join(top, name), []byte(value), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		slice, err := sliceFor(filepath.Join(top, c.group), c.uid)
		if slice != c.slice || (err != nil) != (c.refusal != "") || err != nil && !strings.Contains(err.Error(), c.refusal) {
			t.Errorf("%+v: got %q, %v", c, slice, err)
		}
	}
}
