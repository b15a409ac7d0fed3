package authoring_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestEveryBundledPluginCanBeCopied(t *testing.T) {
	t.Parallel()
	harness.Need(t, "go")
	dir, config := t.TempDir(), ""
	for _, name := range harness.Bundled(t) {
		source := filepath.Join(harness.Root(), "plugins", name)
		succeeds(t, harness.Command(t, dir, "plugin", "new", name, "--from", name))
		err := fs.WalkDir(os.DirFS(source), ".", func(file string, entry fs.DirEntry, err error) error {
			if err == nil && entry.Name() == "__pycache__" {
				return fs.SkipDir
			}
			if err == nil && !entry.IsDir() && harness.ReadFile(t, source, file) != harness.ReadFile(t, dir, name, file) {
				t.Errorf("the copy of %s/%s differs", name, file)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}

		mine := "my_" + name
		succeeds(t, harness.Command(t, dir, "plugin", "new", mine, "--from", name))
		if _, err := os.Stat(filepath.Join(dir, mine, "go.sum")); err == nil { // it uses libraries, and this fetches what the module cache lacks of them
			succeeds(t, goIn(filepath.Join(dir, mine), "list", "-deps"), "GOPROXY="+os.Getenv("GOPROXY"))
		}
		// With -trimpath, all the copies share one build of the PDK.
		succeeds(t, goIn(filepath.Join(dir, mine), "test", "-trimpath", "-vet=off", "-ldflags=-s -w"))
		// What could conflict is in the manifest, so the bundled module spares a build.
		harness.CopyFile(t, filepath.Join(harness.BundledDir(name), "plugin.wasm"), filepath.Join(dir, mine, "plugin.wasm"))
		config += fmt.Sprintf("[plugins.%s]\npath = %q\n", mine, filepath.Join(dir, mine))
	}

	s := harness.Start(t, harness.Options{Config: config, NoRace: true})
	plugins := map[any]any{}
	for _, language := range s.Get(t, "/v1/my_code/info").OK().At("data.languages").([]any) {
		plugins[language.(J)["language"]] = language.(J)["details"].(J)["plugin"]
	}
	for language, want := range map[string]string{"python": "jupyter", "javascript": "nodejs", "my_jupyter": "my_jupyter", "my_nodejs": "my_nodejs"} {
		if plugins[language] != want {
			t.Errorf("%s is served by %v, want %s", language, plugins[language], want)
		}
	}
	s.Post(t, "/v1/my_files/write", J{"file": filepath.Join(s.Workspace, "a"), "content": "through the copy"}).OK()
	s.Post(t, "/v1/file/read", J{"file": filepath.Join(s.Workspace, "a")}).OK(J{"content": "through the copy"})
}

func TestACopyOfBashRunsBesideItOrReplacesIt(t *testing.T) {
	t.Parallel()
	harness.Need(t, "go", "bash")
	s := harness.Start(t, harness.Options{})
	// build makes a copy that says which one it is.
	build := func(dir string, flags ...string) string {
		steps := succeeds(t, harness.Command(t, s.Dir, append([]string{"plugin", "new", dir, "--from", "bash"}, flags...)...))
		edit(t, filepath.Join(s.Dir, dir, "exec.go"), "func start(t *pdk.Task, s *session, in execInput) (*pdk.Process, error) {\n",
			"func start(t *pdk.Task, s *session, in execInput) (*pdk.Process, error) {\n\tt.AddHint(\"From the copy.\")\n")
		succeeds(t, harness.Command(t, s.Dir, "plugin", "build", dir))
		return steps
	}
	hint := func(route string) string {
		return s.Post(t, route, J{"command": "echo hi"}).OK(J{"stdout": "hi\n"}).Text("hint")
	}

	harness.Contains(t, build("mine"), "/v1/bash are under /v1/mine", "--name bash")
	s.Reload(t, "[plugins.mine]\npath = \"./mine\"\n")
	if mine, bundled := hint("/v1/mine/exec"), hint("/v1/bash/exec"); mine != "From the copy." || bundled != "" {
		t.Errorf("beside each other, the copy's hint is %q and the bundled plugin's %q", mine, bundled)
	}

	harness.Contains(t, build("instead", "--name", "bash"), "replaces the bundled plugin", "[plugins.bash]")
	s.Reload(t, "[plugins.bash]\npath = \"./instead\"\n")
	if got := hint("/v1/bash/exec"); got != "From the copy." {
		t.Errorf("the replacement's hint is %q", got)
	}
}

func TestNewSaysWhatACopyDisplaces(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	output, err := offline(harness.Command(t, dir, "plugin", "new", "shell", "--from", "bash"))
	if _, absent := os.Stat(filepath.Join(dir, "shell")); err == nil || absent == nil || !strings.Contains(output, `would replace the bundled plugin "shell"`) {
		t.Errorf("got %v and %s, want a refusal and no folder", err, output)
	}
	harness.Contains(t, succeeds(t, harness.Command(t, dir, "plugin", "new", "shell", "--from", "bash", "--name", "shell")), `"shell" it replaces the bundled plugin`)
	harness.Contains(t, succeeds(t, harness.Command(t, dir, "plugin", "new", "code", "--from", "jupyter", "--name", "mine")), "can run beside jupyter")
	output = succeeds(t, harness.Command(t, dir, "plugin", "new", "mine", "--from", "script"))
	if strings.Contains(output, "beside") || !strings.Contains(output, "takes over") {
		t.Errorf("a copy of script was announced as:\n%s", output)
	}
}

func TestNewRefusesWhatItCannotMake(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for flags, want := range map[string]string{
		"--from zsh": `no bundled plugin "zsh"; there are aio, bash, `, "--from=": "no bundled plugin", "--from bundle": "no bundled plugin",
		"--from bash/../code": "no bundled plugin", "--from bash --lang rust": "written in Go", "--lang zig": "there are go and rust",
	} {
		output, err := offline(harness.Command(t, dir, append([]string{"plugin", "new", "p"}, strings.Fields(flags)...)...))
		if _, absent := os.Stat(filepath.Join(dir, "p")); err == nil || absent == nil || !strings.Contains(output, want) {
			t.Errorf("%s: got %v and %s, want %q and no folder", flags, err, output, want)
		}
	}
}
