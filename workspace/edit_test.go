package workspace_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/sandhost/sandhost/workspace"
)

func TestSubstituteKeepsLineEnds(t *testing.T) {
	for _, c := range []struct {
		content, old, text, want string
		which                    workspace.Which
	}{
		{"a\r\nb\r\nc\nd\r\n", "a\nb", "x\ny", "x\r\ny\r\nc\nd\r\n", workspace.Only},
		{"a\r\nb\r\n", "\nb", "", "a\r\n", workspace.Only},
		{"a\r\r\nb", "\n", "-", "a\r-b", workspace.All},
		{"a\r\nb\r\n", "\r\n", "\n", "a\nb\n", workspace.All},
		{"a\nb\n", "a", "x\r\ny", "x\ny\nb\n", workspace.First},
		{"aaa", "aa", "x", "aaa", workspace.Only},
		{"aaa", "aa", "x", "ax", workspace.Last},
		{"a", "a", "", "", workspace.All},
	} {
		got, err := workspace.Substitute([]byte(c.content), []byte(c.old), []byte(c.text), c.which)
		if err != nil || string(got.Content) != c.want {
			t.Errorf("%#v gave %q, %v", c, got.Content, err)
		}
	}
	if _, err := workspace.Substitute([]byte(strings.Repeat("a", 1<<20)), []byte("a"), make([]byte, 1<<20), workspace.All); !errors.Is(err, syscall.EFBIG) {
		t.Errorf("an edit to a terabyte gave %v", err)
	}
}

func TestInsertAddsWholeLines(t *testing.T) {
	for _, c := range []struct {
		content, want string
		after         int64
	}{{"", "x\n", 0}, {"a", "a\nx", 1}, {"a\r\nb", "a\r\nx\r\nb", 1}, {"\ufeffa\n", "\ufeffx\na\n", 0}} {
		if got, err := workspace.Insert([]byte(c.content), []byte("x"), c.after); err != nil || string(got.Content) != c.want {
			t.Errorf("%#v gave %q, %v", c, got.Content, err)
		}
	}
}

func TestEditKeepsWhatACommandWroteMeanwhile(t *testing.T) {
	name := filepath.Join(t.TempDir(), "a")
	if err := os.WriteFile(name, []byte("old"), 0o644); err != nil {
		t.Fatal(err)
	}
	_, _, err := workspace.Edit(workspace.Disk(), name, func(content []byte) (workspace.Revision, error) {
		if string(content) == "old" {
			if err := os.WriteFile(name, []byte("old, and more"), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		return workspace.Substitute(content, []byte("old"), []byte("new"), workspace.Only)
	})
	left, _ := os.ReadDir(filepath.Dir(name))
	if got, _ := os.ReadFile(name); err != nil || string(got) != "new, and more" || len(left) != 1 {
		t.Errorf("got %q among %v, %v", got, left, err)
	}
}
