package scaffold

import (
	"bytes"
	"fmt"
	"go/format"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func fails(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got the error %v, want %q in it", err, want)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(data)
}

func folder(t *testing.T, files map[string]string) string {
	t.Helper()
	dir := t.TempDir()
	for name, text := range files {
		check(t, writeFile(filepath.Join(dir, name), []byte(text)))
	}
	return dir
}

// onlyProgram makes a shell script the one program on PATH.
func onlyProgram(t *testing.T, name, script string) {
	t.Helper()
	bin := t.TempDir()
	check(t, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\n"+script), 0o755))
	t.Setenv("PATH", bin)
}

func TestNames(t *testing.T) {
	for dir, want := range map[string]string{"hello": "hello", "a/My Plugin (2)/": "my-plugin-2", ".c++": "c", "_x.y": "x-y", ".": "scaffold"} {
		if got, err := NameFor(dir); got != want || err != nil {
			t.Errorf("%q is named %q, %v; want %q", dir, got, err, want)
		}
	}
	for _, dir := range []string{"日本語", "/", strings.Repeat("a", 65)} {
		_, err := NameFor(dir)
		fails(t, err, "--name")
	}
	fails(t, New(t.TempDir(), `a"b`, LangGo), "is not a plugin name")
}

func TestNewWritesOnlyIntoAnEmptyFolder(t *testing.T) {
	dir := folder(t, map[string]string{"main.go": "mine"})
	fails(t, New(dir, "x", LangGo), "not empty (it has main.go)")
	fails(t, New(filepath.Join(dir, "main.go"), "x", LangGo), "cannot be a plugin's folder")
	if got := read(t, dir, "main.go"); got != "mine" {
		t.Errorf("main.go became %q", got)
	}
	check(t, New(folder(t, map[string]string{".git/HEAD": ""}), "x", LangGo))
}

func TestTheScaffoldIsFormattedAndHasTodaysPDK(t *testing.T) {
	const root = "../../../.."
	dir := t.TempDir()
	check(t, New(dir, "x", LangGo))
	for _, name := range []string{"main.go", "main_test.go"} {
		text := read(t, dir, name)
		if formatted, err := format.Source([]byte(text)); err != nil || string(formatted) != text {
			t.Errorf("gofmt would change %s (%v)", name, err)
		}
	}
	for _, name := range []string{"abi/abi.go", "abi/pdk/extism_wasip1.go", "abi/pdk/pdktest/host.go"} {
		if read(t, dir, pdkDir, name) != read(t, root, name) {
			t.Errorf("the copy of %s differs", name)
		}
	}
	if !strings.Contains(read(t, root, "go.mod"), "\ngo "+goVersion+"\n") {
		t.Errorf("goVersion is %s, which is not that of go.mod", goVersion)
	}
}

func TestAModuleWithItsOwnWayToThePDKIsLeftAlone(t *testing.T) {
	for i, files := range []map[string]string{
		{"go.mod": "module x\nrequire " + pdkModule + " v0.1.0\n"},
		{"go.mod": "module x\n", "go.work": "use (\n.\n../sandhost\n)\n"},
		{},
	} {
		if wantsPDK(folder(t, files)) {
			t.Errorf("folder %d would get a copy of the PDK", i)
		}
	}
}

func TestBuildSaysWhatIsMissing(t *testing.T) {
	build := func(files map[string]string) error {
		_, err := Build(t.Context(), folder(t, files), &bytes.Buffer{})
		return err
	}
	goPlugin := map[string]string{"plugin.toml": "", "main.go": ""}
	fails(t, build(nil), "has no plugin.toml")
	fails(t, build(map[string]string{"plugin.toml": ""}), "neither Go files nor a Cargo.toml")
	onlyProgram(t, "go", "echo go1.26.1; echo /dev/null")
	fails(t, build(goPlugin), "go mod init")
	fails(t, build(map[string]string{"plugin.toml": "", "Cargo.toml": ""}), "no cargo on PATH")
	onlyProgram(t, "go", "echo go1.21.5; echo go.mod")
	fails(t, build(goPlugin), "is go1.21.5; a Go plugin needs Go 1.26")
	onlyProgram(t, "go", "echo toolchain not available >&2; exit 1")
	fails(t, build(goPlugin), "toolchain not available; a Go plugin needs Go 1.26")
	onlyProgram(t, "cargo", "")
	fails(t, build(goPlugin), "no go on PATH")
	fails(t, build(map[string]string{"plugin.toml": "", "Cargo.toml": ""}), "cdylib")
}

func TestBuildTakesTheModuleFromWhereCargoPutIt(t *testing.T) {
	dir, built := folder(t, map[string]string{"plugin.toml": "", "Cargo.toml": "", "plugin.wasm": "old"}), filepath.Join(t.TempDir(), "x.wasm")
	reader, err := os.Open(filepath.Join(dir, "plugin.wasm"))
	check(t, err)
	defer reader.Close()
	onlyProgram(t, "cargo", fmt.Sprintf(`echo "$1 $2 $3 $4" > '%s'; echo '{"filenames": ["x.rlib", "%[1]s"]}'; echo '{"reason": "build-finished"}'`, built))
	module, err := Build(t.Context(), dir, &bytes.Buffer{})
	check(t, err)
	if got := read(t, module); got != "build --release --target wasm32-unknown-unknown\n" {
		t.Errorf("plugin.wasm holds %q", got)
	}
	var seen bytes.Buffer
	if _, err := seen.ReadFrom(reader); err != nil || seen.String() != "old" {
		t.Errorf("a reader of the old module saw %q, %v", &seen, err)
	}
}
