package catalog

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestSetupErrorsNameTheFix(t *testing.T) {
	m := newMachine(t)
	c := m.catalog(Options{})
	wantError(t, c.Setup(t.Context(), SetupOptions{}), "no Python 3", "apt-get install python3")
	wantError(t, c.Setup(t.Context(), SetupOptions{Versions: []string{"3.12"}}), "python3.12", "uv python install 3.12")
	wantError(t, c.Setup(t.Context(), SetupOptions{Versions: []string{"../x"}}), "like 3.12")
	wantError(t, c.Setup(t.Context(), SetupOptions{Packages: []string{"--user"}}), "not a package")
	m.fakePython("bin/python3", "3.12", false)
	wantError(t, c.Setup(t.Context(), SetupOptions{}), "apt-get install python3.12-venv")
	m.write("it's data/python/FORMAT", "2\n")
	wantError(t, c.Setup(t.Context(), SetupOptions{}), "upgrade Sandhost")
}

func TestSetupLeavesACompletePythonAlone(t *testing.T) {
	m := newMachine(t)
	for _, name := range []string{"python3", "python3.12", "pip", "pip3", "pip3.12"} {
		m.fakePython("bin/"+name, "3.12", true)
	}
	if err := m.catalog(Options{}).Setup(t.Context(), SetupOptions{}); err != nil {
		t.Fatal(err)
	}

	// With another Python's pip first on PATH, it needs an environment after all.
	m.script("other/pip", "")
	c := m.catalog(Options{Env: []string{"PATH=" + m.home + "/other:" + m.bin}})
	wantError(t, c.Setup(t.Context(), SetupOptions{}), "no venv")
}

func TestUnfinishedEnvironmentIsNotUsed(t *testing.T) {
	m := newMachine(t)
	m.fakePython("bin/python3.12", "3.12", false)
	m.write("it's data/python/3.12/bin/python3.12", "half written")
	c := m.catalog(Options{})
	wantMiss(t, c, Kernel, "python3.12", "ipykernel is not installed")
	if strings.Contains(c.Path(), "3.12/bin") {
		t.Errorf("PATH is %s", c.Path())
	}
}

// onWrite is a Progress that calls a function.
type onWrite func()

func (f onWrite) Write(p []byte) (int, error) {
	f()
	return len(p), nil
}

func TestSecondSetupWaitsForTheFirst(t *testing.T) {
	c := newMachine(t).catalog(Options{})
	held, err := c.lock(t.Context(), func() {})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	if err := c.Setup(ctx, SetupOptions{Progress: onWrite(cancel)}); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	release := onWrite(func() { _ = held.Close() })
	wantError(t, c.Setup(t.Context(), SetupOptions{Progress: release}), "no Python 3")
}

// wheel builds a package with one empty module.
func wheel(m *machine, name string) string {
	var data bytes.Buffer
	archive := zip.NewWriter(&data)
	for file, content := range map[string]string{
		name + ".py":                   "",
		name + "-1.dist-info/METADATA": "Metadata-Version: 2.1\nName: " + name + "\nVersion: 1\n",
		name + "-1.dist-info/WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
		name + "-1.dist-info/RECORD":   "",
	} {
		w, err := archive.Create(file)
		if err == nil {
			_, err = io.WriteString(w, content)
		}
		if err != nil {
			m.t.Fatal(err)
		}
	}
	if err := archive.Close(); err != nil {
		m.t.Fatal(err)
	}
	return m.write(name+"-1-py3-none-any.whl", data.String())
}

func TestKernelImportsWhatPipInstalls(t *testing.T) {
	if testing.Short() {
		t.Skip("installs ipykernel from the package index")
	}
	python3 := need(t, "python3")
	m := newMachine(t)
	parent := filepath.Join(m.home, "parent")
	shell(t, New(Options{Env: os.Environ()}), "/", `"$1" -m venv --without-pip "$2"`, python3, parent)
	base, err := inspect(t.Context(), os.Environ(), parent+"/bin/python")
	if err != nil {
		t.Fatal(err)
	}
	if !base.HasVenv {
		missing(t, "python3 with the ensurepip module")
	}
	m.write(strings.TrimPrefix(base.Site[0], m.home)+"/from_parent.py", "")

	// pip needs the real environment to reach its index.
	opts := Options{Env: append(os.Environ(), "PATH="+parent+"/bin:/usr/bin:/bin", "PIP_NO_COMPILE=0", "PYTHONUSERBASE="+m.home+"/user")}
	server := m.catalog(opts)
	wantMiss(t, server, Kernel, "", "run `sandhost setup`")

	var first, second bytes.Buffer
	for _, progress := range []*bytes.Buffer{&first, &second} {
		if err := m.catalog(opts).Setup(t.Context(), SetupOptions{Versions: []string{base.Minor}, Progress: progress}); err != nil {
			t.Fatalf("%v\n%s", err, progress)
		}
	}
	if !strings.Contains(first.String(), "installing") || strings.Contains(second.String(), "installing") {
		t.Errorf("first run:\n%s\nsecond run:\n%s", &first, &second)
	}

	m.later()
	work := filepath.Dir(m.write("work/random.py", "raise SystemExit('shadowed')"))
	shell(t, server, work, `pip install --no-index "$1"; "$2" install --no-index --user "$3"`,
		wheel(m, "by_pip"), "pip"+base.Minor, wheel(m, "by_versioned_pip"))
	for _, name := range []string{"python3", "python" + base.Minor} {
		argv := find(t, server, Kernel, name).Command
		shell(t, server, "/", `"$1" -c 'import by_pip, by_versioned_pip, from_parent'`, argv[0])
		shell(t, server, work, `"$@" --version`, argv[:3]...)
	}
}
