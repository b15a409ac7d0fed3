package workspace_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/workspace"
)

func TestAFailedChangeLeavesTheOldContent(t *testing.T) {
	dir := t.TempDir()
	name, refused := filepath.Join(dir, "file"), errors.New("refused")
	if err := os.WriteFile(name, []byte("old"), 0o600); err != nil {
		t.Fatal(err)
	}
	err := new(workspace.Writers).ReplaceAndChange(workspace.Disk(), name, strings.NewReader("new"), 0o644, func(string) error { return refused })
	content, _ := os.ReadFile(name)
	if entries, _ := os.ReadDir(dir); !errors.Is(err, refused) || string(content) != "old" || len(entries) != 1 {
		t.Errorf("got %v, the content %q and the files %v", err, content, entries)
	}
}
