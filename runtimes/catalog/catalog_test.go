package catalog

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
)

func TestRealInterpreters(t *testing.T) {
	c := New(Options{DataDir: t.TempDir(), Env: os.Environ()})
	for family, tool := range map[Family]string{Bash: "bash", Python: "python3", Node: "node"} {
		t.Run(tool, func(t *testing.T) {
			need(t, tool)
			r := find(t, c, family, "")
			if !r.Default || r.Version == "" || !filepath.IsAbs(r.Command[0]) || find(t, c, family, tool).Name != r.Name {
				t.Errorf("got %+v", r)
			}
			if got := shell(t, c, "/", tool+" --version"); !strings.Contains(got, r.Version) {
				t.Errorf("the shell runs %q, but the catalog has %s", got, r.Version)
			}
		})
	}
}

func TestStuckPythonDelaysNeitherBashNorACancelledCaller(t *testing.T) {
	m := newMachine(t)
	gate := filepath.Join(m.home, "gate")
	if err := syscall.Mkfifo(gate, 0o600); err != nil {
		t.Fatal(err)
	}
	m.script("bin/bash", "echo 5.2.1")
	m.script("bin/python3", `read -r _ <"$HOME/gate"; exec `+m.fakePython("real/bin/python3", "3.12", true))
	c := m.catalog(Options{})

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := c.Find(ctx, Python, ""); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	find(t, c, Bash, "")
	if err := os.WriteFile(gate, []byte("\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	find(t, c, Python, "")
}

func TestMissesShareOneProbeAndRepeatItLater(t *testing.T) {
	m := newMachine(t)
	m.script("bin/node", `printf x >>"$HOME/probes"; echo v20.1.0`)
	c := m.catalog(Options{})
	var wg sync.WaitGroup
	for range 16 {
		wg.Go(func() { wantMiss(t, c, Node, "22", "install Node.js", "available: node20") })
	}
	wg.Wait()
	if probes, _ := os.ReadFile(filepath.Join(m.home, "probes")); string(probes) != "x" {
		t.Errorf("probed %d times", len(probes))
	}

	m.script(".nvm/versions/node/v22.9.0/bin/node", "echo v22.9.0")
	newest := m.script(".nvm/versions/node/v22.10.0/bin/node", "echo v22.10.0")
	wantMiss(t, c, Node, "22", "no node runtime")
	m.later()
	if r := find(t, c, Node, "V22"); r.Default || r.Env["PATH"] != filepath.Dir(newest)+":"+c.Path() {
		t.Errorf("got %+v", r)
	}
}

func TestCallersCannotCorruptTheCache(t *testing.T) {
	m := newMachine(t)
	path := m.script("bin/bash", "echo 5.2.1")
	c := m.catalog(Options{})
	find(t, c, Bash, "").Command[0] = "changed"
	if got := find(t, c, Bash, "").Command[0]; got != path {
		t.Errorf("got %s", got)
	}
}

func TestPyenvShimsAreNeverRun(t *testing.T) {
	m := newMachine(t)
	for _, name := range []string{"python3", "python3.11", "python3.12", "python3.13"} {
		m.script(".pyenv/shims/"+name, `: >"$HOME/ran"; exit 127`)
	}
	for _, name := range []string{"python", "python3", "python3.11"} {
		m.fakePython(".pyenv/versions/3.11.1/bin/"+name, "3.11", true)
	}
	m.fakePython(".pyenv/versions/3.12.1/bin/python3.12", "3.12", true)
	m.fakePython(".pyenv/versions/3.13.1/bin/python3.13", "3.13", true)
	m.write(".pyenv/version", "3.11.1\n")
	c := m.catalog(Options{Env: []string{"PATH=" + m.home + "/.pyenv/shims"}})

	if r := find(t, c, Python, "python3"); r.Name != "python3.11" || !r.Default {
		t.Errorf("got %+v", r)
	}
	wantMiss(t, c, Kernel, "python3.12", "run `sandhost setup`", "available: python3, python3.11")
	wantMiss(t, c, Kernel, "python3.10", "pyenv install 3.10")
	ok := make(map[string]bool)
	for _, f := range c.Doctor(t.Context()) {
		ok[f.Name] = f.OK
		if !f.OK && f.Fix == "" {
			t.Errorf("no fix in %+v", f)
		}
	}
	if ok["bash"] || ok["kernel python3.12"] || !ok["kernel python3"] || !ok["kernel python3.13"] {
		t.Errorf("got %v", ok)
	}
	if _, err := os.Stat(filepath.Join(m.home, "ran")); err == nil {
		t.Error("a shim was run")
	}
}

func TestPythonVersionMovesShellAndKernelTogether(t *testing.T) {
	m := newMachine(t)
	m.fakePython("bin/python3", "3.11", true)
	want := m.fakePython("bin/python3.12", "3.12", true)
	for _, version := range []string{"3.12", "python3.12", "3.12.1"} {
		c := m.catalog(Options{PythonVersion: version})
		if got := find(t, c, Kernel, "python3").Command[0]; got != want {
			t.Errorf("%s: the kernel runs %s", version, got)
		}
		if got := shell(t, c, "/", "python; python3; pip; pip3"); strings.Count(got, want) != 4 {
			t.Errorf("%s: the shell runs %s", version, got)
		}
	}
	wantMiss(t, m.catalog(Options{PythonVersion: "latest"}), Kernel, "", "PYTHON_VERSION", "like 3.12")
	wantMiss(t, m.catalog(Options{PythonVersion: "3.10"}), Kernel, "", "python3.10 is not installed")
}

func TestKernelspecs(t *testing.T) {
	m := newMachine(t)
	python := m.fakePython("bin/python3", "3.12", true)
	program := m.script("bin/R", "")
	const user = ".local/share/jupyter/kernels/"
	spec := m.write("extra/kernels/IR/kernel.json", `{"argv":["R","{resource_dir}/main","{connection_file}"],
		"language":"R","display_name":"R 4","interrupt_mode":"message","env":{"A":"${TOKEN}"}}`)
	m.write(user+"ir/kernel.json", `{"argv":["hidden"]}`)
	m.write(user+"python3/kernel.json", `{"argv":["R"]}`)
	m.write(user+"broken/kernel.json", `{`)
	m.write(user+"empty/kernel.json", `{}`)
	m.write("share/jupyter/kernels/gone/kernel.json", `{"argv":["julia"]}`)
	c := m.catalog(Options{Env: []string{"JUPYTER_PATH=" + m.home + "/extra", "TOKEN=secret"}})

	r := find(t, c, Kernel, "ir")
	if !slices.Equal(r.Command, []string{program, filepath.Dir(spec) + "/main", "{connection_file}"}) ||
		r.Language != "r" || r.InterruptMode != "message" || r.Env["A"] != "${TOKEN}" {
		t.Errorf("got %+v", r)
	}
	if got := find(t, c, Kernel, "python3").Command[0]; got != python {
		t.Errorf("a kernelspec took over python3: %s", got)
	}
	wantMiss(t, c, Kernel, "broken", "broken/kernel.json")
	wantMiss(t, c, Kernel, "empty", "argv is empty")
	wantMiss(t, c, Kernel, "gone", `"julia" was not found`)
}

func TestConfiguredRuntimes(t *testing.T) {
	m := newMachine(t)
	compiler := m.script("bin/cc", "echo cc 14.2.0")
	m.script("bin/node", "echo v20.1.0")
	node := m.script("other/node", "echo v20.5.0")
	pypy := m.fakePython("pypy/bin/pypy3", "3.10", true)
	c := m.catalog(Options{Configured: []Runtime{
		{Name: "C", Family: Custom, Aliases: []string{"c17"}, Compile: []string{"cc", "{file}"}, Command: []string{"./a.out"}},
		{Name: "ruby", Family: Custom, Command: []string{"ruby", "{file}"}},
		{Name: "blank", Family: Custom},
		{Name: "node20", Family: Node, Command: []string{node}},
		{Name: "pypy", Family: Python, Command: []string{pypy}},
	}})
	if r := find(t, c, Custom, "c17"); r.Compile[0] != compiler || r.Command[0] != "./a.out" || r.Version != "14.2.0" || r.Language != "c" {
		t.Errorf("got %+v", r)
	}
	if r := find(t, c, Node, "20"); r.Command[0] != node || !r.Default {
		t.Errorf("got %+v", r)
	}
	if r := find(t, c, Kernel, "pypy"); r.Command[0] != pypy {
		t.Errorf("got %+v", r)
	}
	wantMiss(t, c, Custom, "ruby", `"ruby" was not found`, "[runtimes.ruby]", "available: C")
	wantMiss(t, c, Custom, "blank", "no command")
	wantMiss(t, c, "cobol", "", "unknown runtime family")
}

func BenchmarkFindHit(b *testing.B) {
	c := New(Options{DataDir: b.TempDir(), Env: os.Environ()})
	if _, err := c.Find(b.Context(), Bash, ""); err != nil {
		b.Skip(err)
	}
	for b.Loop() {
		_, _ = c.Find(b.Context(), Bash, "")
	}
}
