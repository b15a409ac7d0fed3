package workspace_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/workspace"
)

func TestSearchesStopWithTheirCaller(t *testing.T) {
	dir := t.TempDir()
	name := filepath.Join(dir, "a")
	if err := os.WriteFile(name, []byte("text"), 0o644); err != nil {
		t.Fatal(err)
	}
	ctx, leave := context.WithCancel(t.Context())
	leave()
	_, listed := workspace.List(ctx, workspace.Disk(), dir, workspace.Query{})
	_, searched := workspace.Grep(ctx, workspace.Disk(), name, workspace.Search{Pattern: "t"})
	_, _, read := workspace.ReadLines(ctx, workspace.Disk(), name, workspace.LineRange{To: 1}, 100)
	for _, err := range []error{listed, searched, read} {
		if !errors.Is(err, context.Canceled) {
			t.Errorf("got %v", err)
		}
	}
}

func TestGrepSaysWhenItsResultIsTooLarge(t *testing.T) {
	name := filepath.Join(t.TempDir(), "a")
	if err := os.WriteFile(name, []byte(strings.Repeat(strings.Repeat("x", 4000)+"\n", 200)), 0o644); err != nil {
		t.Fatal(err)
	}
	got, err := workspace.Grep(t.Context(), workspace.Disk(), name, workspace.Search{Pattern: "x", Before: 20, After: 20})
	if err != nil || len(got.Matches) == 0 || !strings.Contains(got.Cut, "8 MiB") {
		t.Errorf("got %d matches, cut at %q, %v", len(got.Matches), got.Cut, err)
	}
}
