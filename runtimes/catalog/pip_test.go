package catalog

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func TestSetupRunsNothingOfAWorkspaceOrTheCurrentFolder(t *testing.T) {
	python3, m := need(t, "python3"), newMachine(t)
	parent, work, ran := m.home+"/parent", m.home+"/work", m.home+"/ran"
	shell(t, New(Options{Env: os.Environ()}), "/", `"$1" -m venv --without-pip "$2"`, python3, parent)
	base, err := inspect(t.Context(), os.Environ(), parent+"/bin/python")
	if err != nil || !base.HasVenv {
		missing(t, "python3 with the ensurepip module")
	}
	// pip tries to import socks, which is not installed.
	for _, module := range []string{"work/pip", "work/sitecustomize", "work/socks", "here/pip", "here/json", "here/sitecustomize"} {
		m.write(module+".py", "open('"+ran+"', 'a').write('"+module+" ')")
	}
	m.write(strings.TrimPrefix(base.Site[0], m.home)+"/editable.pth", work+"\n")
	wheel(m, "ipykernel")
	t.Chdir(m.home + "/here")
	c := m.catalog(Options{Shared: work, Env: []string{"PATH=" + parent + "/bin:/usr/bin:/bin", "PYTHONPATH=:.", "PIP_NO_INDEX=1", "PIP_FIND_LINKS=.."}})
	var progress bytes.Buffer
	opts := SetupOptions{Versions: []string{base.Minor}, Packages: []string{"../" + filepath.Base(wheel(m, "extra"))}, Progress: &progress}
	if err := c.Setup(t.Context(), opts); err != nil {
		t.Errorf("%v\n%s", err, &progress)
	}
	if modules, err := os.ReadFile(ran); err == nil {
		t.Errorf("the host ran %s", modules)
	}
}

func TestPackagesInAWorkspaceAreRefused(t *testing.T) {
	m := newMachine(t)
	work := filepath.Dir(m.write("work/setup.py", ""))
	t.Chdir(work)
	c := m.catalog(Options{Shared: work})
	for _, name := range []string{".", ".[dev]", "./sub", "sub/", "x-1.tar.gz", work, "x @ file://" + work, "git+file://" + work + "@main", "file:" + m.home + "/%77ork"} {
		wantError(t, c.Setup(t.Context(), SetupOptions{Packages: []string{name}}), "refusing the package")
	}
	others := []string{"numpy", "zope.interface[a]>=2", "x @ https://example.com/x.whl", "git+https://example.com/x"}
	got, err := c.resolvePackages(append(others, "../other[dev]"))
	if err != nil || !slices.Equal(got, append(others, m.home+"/other[dev]")) {
		t.Errorf("got %q, %v", got, err)
	}
}
