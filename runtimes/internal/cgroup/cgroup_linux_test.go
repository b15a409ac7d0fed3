package cgroup

import (
	"os"
	"path/filepath"
	"testing"
)

func TestAClaimClearsAwayOnlyWhatServersLeft(t *testing.T) {
	parent := t.TempDir()
	stays := map[string]bool{"sandhost-123": false, "sandhost-test-123": true, "sandhost-1.service": true}
	for name := range stays {
		if err := os.Mkdir(filepath.Join(parent, name), 0o755); err != nil {
			t.Fatal(err)
		}
	}
	for range 2 {
		claim, err := NewClaim(parent)
		if err != nil {
			t.Fatal(err)
		}
		defer claim.Close()
		stays[filepath.Base(claim.Path)] = true
	}
	for name, want := range stays {
		if _, err := os.Stat(filepath.Join(parent, name)); (err == nil) != want {
			t.Errorf("%s: %v", name, err)
		}
	}
}
