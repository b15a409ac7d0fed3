package plugins_test

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandhost/sandhost/test/harness"
)

// succeeds and fails check the outcome of a command, and return what it printed.
func succeeds(t *testing.T, texts ...string) func(string, error) string {
	return func(output string, err error) string {
		t.Helper()
		if err != nil {
			t.Fatalf("%v\n%s", err, output)
		}
		harness.Contains(t, output, texts...)
		return output
	}
}

func fails(t *testing.T, texts ...string) func(string, error) {
	return func(output string, err error) {
		t.Helper()
		if harness.Contains(t, output, texts...); err == nil {
			t.Errorf("it succeeded:\n%s", output)
		}
	}
}

func runIn(t *testing.T, dir string, env []string, args ...string) (string, error) {
	cmd := harness.Command(t, dir, args...)
	cmd.Env = append(cmd.Env, env...)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func pack(t *testing.T, folder string) (file string) {
	t.Helper()
	file = filepath.Join(t.TempDir(), "packed")
	succeeds(t, "Packed", "(its pin)")(runIn(t, t.TempDir(), nil, "plugin", "pack", folder, "--output", file))
	return file
}

func fileHash(t *testing.T, file string) string {
	return fmt.Sprintf("%x", sha256.Sum256([]byte(harness.ReadFile(t, file))))
}

func pinOf(t *testing.T, folder string) string { return fileHash(t, pack(t, folder)) }

// widened returns a second version of the rogue, with the same module and other grants.
func widened(t *testing.T) string {
	folder := rogueFolder(t, "")
	edit := strings.NewReplacer("1.0.0", "2.0.0", "first", "second", `call = ["*"]`, `write = ["/"]`)
	harness.WriteFile(t, folder+"/plugin.toml", edit.Replace(harness.ReadFile(t, folder, "plugin.toml")))
	return folder
}

func TestAPackageIsReproduciblePinnedAndWatched(t *testing.T) {
	t.Parallel()
	folder, copied, second := rogueFolder(t, ""), rogueFolder(t, ""), widened(t)
	harness.WriteFile(t, copied+"/notes.txt", "not for the package")
	if err := os.Chtimes(copied+"/plugin.toml", time.Time{}, time.Unix(1e9, 0)); err != nil {
		t.Fatal(err)
	}
	file := pack(t, folder)
	pin := fileHash(t, file)
	if pinOf(t, copied) != pin {
		t.Error("the same two files gave another package")
	}

	s := harness.Start(t, harness.Options{Config: entry(file), Args: []string{"--watch"}})
	act(t, s, "nothing").OK(J{"label": "first"})
	succeeds(t)(runIn(t, s.Dir, nil, "plugin", "pack", second, "-o", file))
	s.AwaitLog(t, `gains write \"/\" and loses call \"*\"`)
	act(t, s, "nothing").OK(J{"label": "second"})

	for _, path := range []string{second, file} {
		s.Configure(t, entry(path, fmt.Sprintf("sha256 = %q", pin)))
		fails(t, "does not match", `write "/"`)(s.CLI(t, "reload"))
	}
	s.Configure(t, entry(folder, fmt.Sprintf("sha256 = %q", moduleHash(t, folder))))
	fails(t, "plugin.wasm alone", fmt.Sprintf("write sha256 = %q", pin))(s.CLI(t, "reload"))

	// The list is of what runs, and not of what the file now says.
	succeeds(t, "rogue 2.0.0", "act, for the route POST /v1/rogue/{act}")(s.CLI(t, "plugin", "list", "rogue"))
	succeeds(t, "rogue 2.0.0", fileHash(t, file))(runIn(t, t.TempDir(), nil, "plugin", "list", "--url", s.URL))
	fails(t, "plugin.wasm alone")(s.CLI(t, "plugin", "list", "--settings"))
	s.Configure(t, "not toml")
	succeeds(t, "rogue 2.0.0")(s.CLI(t, "plugin", "list"))
}

func TestPushInstallAndRollBack(t *testing.T) {
	t.Parallel()
	registry, author := harness.StartRegistry(t, true), t.TempDir()
	login := base64.StdEncoding.EncodeToString([]byte(harness.RegistryUser + ":" + harness.RegistryPassword))
	harness.WriteFile(t, author+"/docker/config.json", fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registry.Address, login))
	loggedIn, first, repository := []string{"DOCKER_CONFIG=" + author + "/docker"}, pack(t, rogueFolder(t, "")), registry.Address+"/team/rogue"
	fails(t, "docker login")(runIn(t, author, []string{"DOCKER_CONFIG=" + author}, "plugin", "push", first, repository+":1"))
	succeeds(t, repository+"@sha256:", fileHash(t, first))(runIn(t, author, loggedIn, "plugin", "push", first, repository+":1"))
	succeeds(t)(runIn(t, author, loggedIn, "plugin", "push", widened(t), "oci://"+repository+":2"))

	const written = "# The operator's words.\r\n[limits]   # and layout\r\nprocesses  =  500\r\n"
	s := harness.Start(t, harness.Options{Config: written})
	settings := filepath.Join(s.Dir, "sandbox.toml")
	if err := os.Chmod(settings, 0o600); err != nil {
		t.Fatal(err)
	}
	plugin := func(args ...string) (string, error) {
		return runIn(t, s.Dir, loggedIn, append(append([]string{"plugin"}, args...), "--data-dir", s.DataDir)...)
	}
	unchanged := func(want string) {
		t.Helper()
		if got := harness.ReadFile(t, settings); got != want {
			t.Fatalf("sandbox.toml is %q, want %q", got, want)
		}
	}
	succeeds(t, "spawn bash; call *")(plugin("install", repository+":1", "--dry-run"))
	fails(t, "does not have")(plugin("install", repository+":3"))
	fails(t, "not a plugin")(plugin("install", registry.Push(t, "an-image", harness.NewImage(t, v1.Config{}))))
	fails(t, "neither a file nor")(plugin("install", "rogue.tar"))
	fails(t, "not a plugin's package")(plugin("install", settings))
	fails(t, "does not match")(plugin("install", repository+":2", "--pin", fileHash(t, first)))
	fails(t, "claimed by both")(plugin("install", rogueFolder(t, "[[routes]]\nmethod = \"POST\"\npath = \"/v1/bash/exec\"\nhandler = \"act\"")))
	fails(t, "no earlier version")(plugin("rollback", "rogue"))
	unchanged(written)

	succeeds(t, "spawn bash; call *", `added plugin "rogue"`)(plugin("install", repository+":1"))
	withFirst := fmt.Sprintf("%s\r\n[plugins.rogue]\r\npath = \"./plugins/rogue-1.0.0-%.12s.tar\"\r\nsha256 = %[2]q\r\n", written, fileHash(t, first))
	unchanged(withFirst)
	act(t, s, "count").OK(J{"count": 1})
	succeeds(t, "has this entry already")(plugin("install", first))
	succeeds(t, "replaces   rogue 1.0.0", `grants: plugin "rogue" gains write "/" and loses call "*"`)(plugin("install", repository+":2"))
	act(t, s, "nothing").OK(J{"label": "second"})
	succeeds(t, "rogue 1.0.0", `gains call "*"`)(plugin("rollback", "rogue"))
	unchanged(withFirst)
	act(t, s, "nothing").OK(J{"label": "first"})
	act(t, s, "count").OK(J{"count": 2})
	fails(t, "no earlier version", "rolled back")(plugin("rollback", "rogue"))
	if info, err := os.Stat(settings); err != nil || info.Mode().Perm() != 0o600 {
		t.Errorf("sandbox.toml has lost its mode: %v %v", info, err)
	}

	broken := withFirst + "[plugins.typo]\r\n"
	s.Configure(t, broken)
	fails(t, "is as it was", "plugins.typo")(plugin("install", repository+":2"))
	unchanged(broken)

	s.Configure(t, withFirst)
	bash := t.TempDir()
	for name, content := range harness.BundledAs(t, "bash", "9") {
		harness.WriteFile(t, filepath.Join(bash, name), content)
	}
	fails(t, `replaces the bundled plugin "bash"`, "--yes")(plugin("install", bash))
	unchanged(withFirst)
	succeeds(t, "removes    ", "POST /v1/bash/exec")(plugin("install", first, "--name", "bash", "--dry-run"))
	succeeds(t, "(bundled)", "no grant")(plugin("install", bash, "--yes"))
	s.AwaitPlugin(t, "bash", "9")
	succeeds(t, `replaced plugin "bash"`)(plugin("rollback", "bash"))
	succeeds(t, "(bundled, ABI 1)")(plugin("list", "bash"))
}

func TestInstallMakesTheFirstSettings(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	succeeds(t, "No server was found", "next start")(runIn(t, dir, nil, "plugin", "install", pack(t, rogueFolder(t, "")), "--name", "mine"))
	succeeds(t, "No server is running", "mine 1.0.0")(runIn(t, dir, nil, "plugin", "list"))
}

func TestInstallOverAFilter(t *testing.T) {
	t.Parallel()
	dir, filter, plain := t.TempDir(), t.TempDir(), rogueFolder(t, "")
	for name, content := range harness.BundledAs(t, "policy", "9") {
		harness.WriteFile(t, filepath.Join(filter, name), content)
	}
	harness.WriteFile(t, dir+"/sandbox.toml", "[sandbox]\nfilters = [\"guard\"]\n")
	fails(t, `replaces the bundled plugin "policy"`)(runIn(t, dir, nil, "plugin", "install", filter))
	succeeds(t, "Wrote")(runIn(t, dir, nil, "plugin", "install", filter, "--name", "guard"))
	installed := harness.ReadFile(t, dir, "sandbox.toml")
	fails(t, `replaces the filter "guard"`, "--yes")(runIn(t, dir, nil, "plugin", "install", plain, "--name", "guard"))
	fails(t, "not among the filters")(runIn(t, dir, nil, "plugin", "install", plain, "--name", "guard", "--yes"))
	if got := harness.ReadFile(t, dir, "sandbox.toml"); got != installed {
		t.Errorf("sandbox.toml has become %q", got)
	}
}

func TestRollbackLosesNoEntryThatWasWrittenByHand(t *testing.T) {
	t.Parallel()
	dir, first, second := t.TempDir(), rogueFolder(t, ""), widened(t)
	plugin := func(args ...string) (string, error) {
		return runIn(t, dir, nil, append([]string{"plugin"}, args...)...)
	}
	succeeds(t)(plugin("install", first))
	succeeds(t)(plugin("install", second))
	harness.WriteFile(t, dir+"/sandbox.toml", entry(first))
	fails(t, "has been edited", "rogue-2.0.0")(plugin("rollback", "rogue"))
	succeeds(t)(plugin("install", second))
	succeeds(t)(plugin("rollback", "rogue"))
	harness.Contains(t, harness.ReadFile(t, dir, "sandbox.toml"), first)
}

func TestWhatASandboxWroteIsNeverBuiltOrShipped(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Isolation: "virtual", Env: []string{"XDG_STATE_HOME="}})
	folder, env := filepath.Join(s.Workspace, "made"), []string{"HOME=" + filepath.Join(s.Dir, "home"), "XDG_STATE_HOME=", "XDG_DATA_HOME="}
	s.Post(t, "/v1/bash/exec", J{"command": "mkdir made && touch made/plugin.toml made/Cargo.toml"}).OK(J{"exit_code": 0})
	for _, command := range []string{"build", "test", "pack", "install"} {
		fails(t, "refusing the plugin")(runIn(t, t.TempDir(), env, "plugin", command, folder))
	}
	fails(t, "refusing to install")(runIn(t, s.Workspace, env, "plugin", "install", rogueFolder(t, "")))
}
