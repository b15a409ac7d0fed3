package savefile

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestOnlyAWholeFileOpens(t *testing.T) {
	dir := t.TempDir()
	name := filepath.Join(dir, Name)
	w, err := Create(dir)
	if err != nil {
		t.Fatal(err)
	}
	_, _ = io.WriteString(w, "output")
	if err := w.Commit(w.Last(3)); err != nil {
		t.Fatal(err)
	}
	w.Close()
	r, err := Open(dir)
	if err != nil {
		t.Fatal(err)
	}
	var blob Blob
	err = r.Decode(&blob)
	if got, _ := io.ReadAll(r.Read(blob)); err != nil || string(got) != "put" {
		t.Errorf("got %q, %v", got, err)
	}
	r.Close()
	if info, _ := os.Stat(name); info.Mode().Perm() != 0o600 {
		t.Errorf("its mode is %v", info.Mode())
	}

	whole, _ := os.ReadFile(name)
	open := func(content []byte) error {
		if err := os.WriteFile(name, content, 0o600); err != nil {
			t.Fatal(err)
		}
		r, err := Open(dir)
		if err == nil {
			defer r.Close()
			err = r.Decode(&Blob{})
		}
		return err
	}
	for i := range whole {
		changed := bytes.Clone(whole)
		changed[i] ^= 0x40
		if err := open(changed); !errors.Is(err, ErrDamaged) {
			t.Errorf("with byte %d changed: %v", i, err)
		}
		if err := open(whole[:i]); !errors.Is(err, ErrDamaged) {
			t.Errorf("with %d bytes: %v", i, err)
		}
	}
	if err := open([]byte("sandhost-handles 99\nanything")); err == nil || !strings.Contains(err.Error(), "format 99") {
		t.Errorf("a later format: %v", err)
	}
}

func TestAFileThatIsNotCommittedIsRemoved(t *testing.T) {
	dir := t.TempDir()
	w, err := Create(dir)
	if err != nil {
		t.Fatal(err)
	}
	w.Close()
	if _, err := Open(dir); err == nil || !strings.Contains(err.Error(), "missing") {
		t.Errorf("got %v", err)
	}
}
