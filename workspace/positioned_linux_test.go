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

func TestAWriteThatAnotherWriterWouldOverwriteIsRefused(t *testing.T) {
	for flag, want := range map[int]error{0: syscall.EBUSY, os.O_APPEND: nil} {
		name := filepath.Join(t.TempDir(), "log")
		log, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|flag, 0o644)
		succeed(t, err)
		_, err = log.WriteString("one\n")
		succeed(t, err)
		for i, err := range []error{
			workspace.Append(workspace.Disk(), name, []byte("note\n"), 0o644),
			workspace.Replace(workspace.Disk(), name, strings.NewReader(""), 0o644),
			workspace.Replace(workspace.Disk(), name, strings.NewReader("a longer text\n"), 0o644),
		} {
			if !errors.Is(err, want) {
				t.Errorf("with the flag %d, write %d gave %v", flag, i, err)
			}
		}
		if got := contentOf(workspace.Disk(), name); want != nil && got != "one\n" {
			t.Errorf("refused writes left %q", got)
		}
		succeed(t, log.Close())
	}
}
