package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A dependency without a licence fails here, not on the day of a release.
func TestEveryLinkedModuleHasItsNotice(t *testing.T) {
	t.Chdir("../..")
	all := components{}
	if err := all.addLinked("linux/amd64", ".", server); err != nil {
		t.Fatal(err)
	} else if err := all.addLinked("linux/amd64", runscModule, runsc); err != nil {
		t.Fatal(err)
	}
	text, err := all.notices()
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"\nGo 1.", "The Go Authors", "\ngithub.com/tetratelabs/wazero v", ": NOTICE\n", "xxhash/LICENSE.txt\n", "\ngvisor.dev/gvisor v"} {
		if !bytes.Contains(text, []byte(want)) {
			t.Errorf("the notices lack %q", want)
		}
	}
	for name, c := range all {
		if bytes.Contains(text, []byte(c.root+"/")) {
			t.Errorf("the notice of %s names this machine's folder %s", name, c.root)
		}
	}
}

func TestAWorkWithoutALicenceStopsTheRelease(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "license.go"), nil, 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := (components{"example.com/bare v1": {root: dir}}).notices(); err == nil || !strings.Contains(err.Error(), "example.com/bare") {
		t.Errorf("got %v", err)
	}
}

func TestArchiveHasNothingOfTheMachineOrTheDay(t *testing.T) {
	packed, err := pack("top", []file{{"sandhost", 0o755, []byte("binary")}})
	if err != nil {
		t.Fatal(err)
	}
	unzipped, err := gzip.NewReader(bytes.NewReader(packed))
	if err != nil {
		t.Fatal(err)
	}
	archive := tar.NewReader(unzipped)
	h, err := archive.Next()
	if err != nil {
		t.Fatal(err)
	}
	data, _ := io.ReadAll(archive)
	if h.Name != "top/sandhost" || h.Mode != 0o755 || h.Uname != "" || h.Uid != 0 || h.ModTime.UTC().Year() != 2000 || !unzipped.ModTime.IsZero() || string(data) != "binary" {
		t.Errorf("got %+v with %q", h, data)
	}
}
