package builds_test

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/sandhost/sandhost/runtimes/vsh"
	"github.com/sandhost/sandhost/runtimes/vsh/builds"
)

const module = "\x00asm the interpreter"

func sum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

// tree has a file for each name. A python*.wasm has the module, and any other its own name.
func tree(names ...string) fstest.MapFS {
	files := fstest.MapFS{}
	for _, name := range names {
		files[name] = &fstest.MapFile{Data: []byte(name), Mode: 0o644}
		if matches, _ := filepath.Match("python*.wasm", filepath.Base(name)); matches {
			files[name].Data = []byte(module)
		}
	}
	return files
}

func zipped(t *testing.T, files fs.FS) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	must(t, errors.Join(w.AddFS(files), w.Close()))
	return out.String()
}

func tarred(t *testing.T, files fstest.MapFS) string {
	var out bytes.Buffer
	compressed := gzip.NewWriter(&out)
	w := tar.NewWriter(compressed)
	for name, f := range files {
		must(t, w.WriteHeader(&tar.Header{Name: name, Size: int64(len(f.Data)), Mode: 0o644}))
		_, err := w.Write(f.Data)
		must(t, err)
	}
	must(t, errors.Join(w.Close(), compressed.Close()))
	return out.String()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func file(t *testing.T, content string) string {
	name := filepath.Join(t.TempDir(), "download")
	must(t, os.WriteFile(name, []byte(content), 0o644))
	return name
}

func folder(t *testing.T, files fs.FS) string {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, files))
	return dir
}

func TestLayouts(t *testing.T) {
	separate := tree("python.wasm", "LICENSE", "lib/python3.13/os.py")
	for name, c := range map[string]struct{ source, inLibrary string }{
		"a module":                    {file(t, module), ""},
		"npm's archive":               {file(t, tarred(t, tree("package/dist/python.wasm", "package/package.json"))), ""},
		"a wheel with two modules":    {file(t, zipped(t, tree("bin/python.wasm", "bin/quickjs.wasm"))), ""},
		"a zip with a library":        {file(t, zipped(t, separate)), "python3.13/os.py"},
		"a tar with a zipped library": {file(t, tarred(t, tree("./bin/python-3.12.0.wasm", "./usr/local/lib/python312.zip"))), "python312.zip"},
		"a folder":                    {folder(t, separate), "python3.13/os.py"},
		"a module beside its library": {folder(t, separate) + "/python.wasm", "python3.13/os.py"},
	} {
		path, folders, err := builds.Copy{Build: builds.Python, Dir: t.TempDir(), Source: c.source}.Module().Locate()
		if content, _ := os.ReadFile(path); err != nil || string(content) != module {
			t.Errorf("%s: the module is %q, %v", name, content, err)
		}
		library, has := folders[vsh.PythonLibrary]
		if _, err := os.Stat(filepath.Join(library, c.inLibrary)); has != (c.inLibrary != "") || has && err != nil {
			t.Errorf("%s: the library is %q, %v", name, library, err)
		}
	}
}

func TestDownloadsAreChecked(t *testing.T) {
	withLibrary := zipped(t, tree("python.wasm", "lib/python3.13/os.py"))
	served := map[string]string{
		"/python-3.12.0.wasm": module, "/npm.tgz": tarred(t, tree("package/python.wasm")), "/whole.zip": withLibrary, "/page": "<html>",
	}
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if content, found := served[r.URL.Path]; found {
			_, _ = w.Write([]byte(content))
		} else {
			http.NotFound(w, r)
		}
	}))
	defer mirror.Close()
	url := strings.Replace(mirror.URL, "//", "//me:secret@", 1)
	for _, c := range []struct{ path, sha256, problem string }{
		{"/", "", "SHA-256 is " + sum(module)},
		{"/", strings.ToUpper(sum(module)), ""},
		{"/npm.tgz", sum(module), ""},
		{"/whole.zip", sum(withLibrary), ""},
		{"/whole.zip", sum(module), "SHA-256 is"},
		{"/page", "", "SHA-256 is"},
		{"/missing", "", "404"},
	} {
		build := builds.Copy{Build: builds.Python, Dir: t.TempDir(), Source: url + c.path, SHA256: c.sha256}
		if _, _, err := build.Module().Locate(); !errors.Is(err, builds.ErrNotInstalled) {
			t.Errorf("%s: before the install: %v", c.path, err)
		}
		err := build.Install(t.Context())
		if text := fmt.Sprint(err); (err == nil) != (c.problem == "") || !strings.Contains(text, c.problem) || strings.Contains(text, "secret") {
			t.Errorf("%s: want %q, got %v", c.path, c.problem, err)
		}
		if _, missing := build.Check(); (missing == nil) != (err == nil) {
			t.Errorf("%s: the install gave %v, and the check %v", c.path, err, missing)
		}
	}
}

func TestABadFileLeavesTheLastCopy(t *testing.T) {
	build := builds.Copy{Build: builds.Python, Dir: t.TempDir(), Source: file(t, module)}
	must(t, build.Install(t.Context()))
	whole := tarred(t, tree("python.wasm"))
	for problem, content := range map[string]string{
		"not a WASI module": "text", "several modules": zipped(t, tree("a.wasm", "b.wasm")), "leads out": tarred(t, tree("../python.wasm")), "EOF": whole[:len(whole)/2],
	} {
		must(t, os.WriteFile(build.Source, []byte(content), 0o644))
		if err := build.Install(t.Context()); err == nil || !strings.Contains(err.Error(), problem) {
			t.Errorf("want %q, got %v", problem, err)
		}
	}
	for _, want := range []string{module, module + ", anew"} {
		path, _, err := build.Module().Locate()
		if content, _ := os.ReadFile(path); err != nil || string(content) != want {
			t.Errorf("the module is %q, %v", content, err)
		}
		must(t, os.WriteFile(build.Source, []byte(module+", anew"), 0o644))
		must(t, build.Install(t.Context()))
	}
}
