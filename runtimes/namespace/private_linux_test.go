package namespace

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/sandhost/sandhost/runtimes"
)

func writeFiles(t *testing.T, top string, mode os.FileMode, names ...string) {
	t.Helper()
	for _, name := range names {
		name = filepath.Join(top, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, nil, mode), os.Chmod(name, mode)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestTheDepthsOfALargeFolderAreSearchedInTheBackground(t *testing.T) {
	top, p := t.TempDir(), &privateFiles{}
	for i := range topEntries {
		writeFiles(t, top, 0o644, strconv.Itoa(i))
	}
	writeFiles(t, top, 0o600, "near", "a/deep")
	if got := p.in(top); !slices.Equal(got, []privateFile{{name: "near"}}) {
		t.Errorf("at first it finds %v", got)
	}
	known, _ := p.searches.Load(top)
	known.(*search).deep.expires = time.Time{}
	for deadline := time.Now().Add(time.Minute); !slices.Equal(p.in(top), []privateFile{{name: "near"}, {name: "a/deep"}}); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("in the end it finds %v", p.in(top))
		}
	}
}

func TestAClosedFolderIsShownWholeOnlyIfItsModesSingleOutNothing(t *testing.T) {
	for want, open := range [][]string{nil, {"readme"}} {
		top := t.TempDir()
		writeFiles(t, top, 0o600, "key")
		writeFiles(t, top, 0o644, open...)
		if err := os.Chmod(top, 0o700); err != nil {
			t.Fatal(err)
		}
		if got := new(privateFiles).in(top); len(got) != want {
			t.Errorf("beside %v it finds %v", open, got)
		}
	}
}

func TestAMaskInTheWorkspaceComesBack(t *testing.T) {
	openHost(t) // skips where there are no namespaces
	shared := t.TempDir()
	replace := func() {
		writeFiles(t, shared, 0o644, "next")
		if err := errors.Join(os.WriteFile(shared+"/next", []byte("hidden"), 0), os.Rename(shared+"/next", shared+"/secret")); err != nil {
			t.Fatal(err)
		}
	}
	replace()
	h, err := Open(HostOptions{ID: 65530, Hidden: []string{shared + "/secret"}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(h.Close)
	s := boot(t, h, runtimes.BootSpec{Shared: shared})
	replace()
	if got, _ := run(t, s, "cat secret 2>/dev/null; ls", nil); got != "secret" {
		t.Errorf("a command prints %q", got)
	}
	replace()
	if f, err := s.FS.OpenFile("/workspace/secret", os.O_RDONLY, 0); !errors.Is(err, os.ErrPermission) {
		t.Errorf("the file API gives %v, %v", f, err)
	}
}

func TestASettingsFolderInsideALargeFolderIsSearchedAtOnce(t *testing.T) {
	top, err := filepath.EvalSymlinks(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	usual := settingsFolders
	settingsFolders = []string{top + "/local/etc"}
	defer func() { settingsFolders = usual }()
	for i := range topEntries {
		writeFiles(t, top, 0o644, strconv.Itoa(i))
	}
	writeFiles(t, top, 0o600, "local/etc/app/key")
	if got := new(privateFiles).in(top); !slices.Equal(got, []privateFile{{name: "local/etc/app/key"}}) {
		t.Errorf("it finds %v", got)
	}
}
