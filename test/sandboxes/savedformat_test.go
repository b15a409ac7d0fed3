package sandboxes_test

import (
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestASavedSessionOfAnotherFormatIsNotMisread(t *testing.T) {
	t.Parallel()
	data := t.TempDir()
	s := startOn(t, data)
	s.Post(t, "/v1/bash/exec", J{"session_id": "s", "exec_dir": "/usr", "command": "true"}).OK()
	s.Post(t, "/v1/shell/exec", J{"id": "s", "command": "cd /usr"}).OK()
	s.Stop(t)
	changed := 0
	err := filepath.WalkDir(data, func(path string, _ fs.DirEntry, err error) error {
		if name := filepath.Base(path); name == "bash.jsonl" || name == "shell.jsonl" {
			text := harness.ReadFile(t, path)
			changed += strings.Count(text, `"saved":{"format":1`)
			harness.WriteFile(t, path, strings.ReplaceAll(text, `"saved":{"format":1`, `"saved":{"format":2`))
		}
		return err
	})
	if err != nil || changed != 2 {
		t.Fatalf("%d saved values have a format: %v", changed, err)
	}
	s = start(t, harness.Options{NoRace: true, Args: []string{"--data-dir", data, "--workspace", s.Workspace}})
	s.Post(t, "/v1/bash/exec", J{"session_id": "s", "command": "pwd"}).Fails(409, "could not save")
	s.Post(t, "/v1/shell/exec", J{"id": "s", "command": "pwd"}).Fails(409, "could not save")
}
