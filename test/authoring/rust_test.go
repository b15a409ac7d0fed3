package authoring_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/sandhost/sandhost/abi"
	"github.com/sandhost/sandhost/kits"
	"github.com/sandhost/sandhost/test/harness"
)

// installElsewhere ships a built plugin through a registry, and returns a second server that has installed it.
func installElsewhere(t *testing.T, dir, name string) *harness.Server {
	t.Helper()
	ref := harness.StartRegistry(t, false).Address + "/team/" + name + ":1"
	succeeds(t, harness.Command(t, dir, "plugin", "pack", name, "--output", "plugin.tar"))
	succeeds(t, harness.Command(t, dir, "plugin", "push", "plugin.tar", ref))
	second := harness.Start(t, harness.Options{})
	if output, err := second.CLI(t, "plugin", "install", ref, "--yes"); err != nil {
		t.Fatalf("plugin install: %v\n%s", err, output)
	}
	return second
}

func TestFromNothingToAnInstalledRustExecutor(t *testing.T) {
	t.Parallel()
	harness.Need(t, "bash")
	home, rust := t.TempDir(), harness.RustEnv(t)
	dir := filepath.Join(home, "9-lives") // no crate's name can begin with a digit
	harness.WriteFile(t, filepath.Join(home, "Cargo.toml"), "[workspace]\n")
	harness.Contains(t, succeeds(t, harness.Command(t, home, "plugin", "new", "9-lives", "--lang", "rust")), "src/lib.rs")
	output := succeeds(t, harness.Cargo(t, dir, "test"))
	if !strings.Contains(output, "test tests::runs_the_code ... ok") || strings.Contains(output, "warning") {
		t.Errorf("cargo test said:\n%s", output)
	}
	succeeds(t, harness.Cargo(t, dir, "fmt", "--check"))
	if err := os.RemoveAll(filepath.Join(dir, ".pdk")); err != nil {
		t.Fatal(err)
	}
	succeeds(t, harness.Command(t, home, "plugin", "build", "9-lives"), rust...)
	harness.Contains(t, succeeds(t, harness.Command(t, home, "plugin", "test", "9-lives"), rust...), "passes cargo test")

	s := installElsewhere(t, home, "9-lives")
	s.Post(t, "/v1/9-lives/execute", J{"code": "echo é; echo err >&2; exit 3"}).
		OK(J{"status": "error", "stdout": "é\n", "stderr": "err\n", "exit_code": 3, "outputs.0.output_type": "stream", "outputs.1.text": "err\n"})
	s.Post(t, "/v1/9-lives/execute", J{"code": "sleep 600", "timeout": 1}).OK(J{"status": "timeout"})
	s.Post(t, "/v1/code/execute", J{"language": "9-lives", "code": "", "session_id": "s"}).Fails(422, "stateful: 9-lives keeps no sessions")
}

// The plugin in testdata/rust-kit has a handler of each kind.
func TestTheRustKitOnAServer(t *testing.T) {
	t.Parallel()
	harness.Need(t, "bash")
	home, rust := t.TempDir(), harness.RustEnv(t)
	dir := filepath.Join(home, "kit")
	succeeds(t, harness.Command(t, home, "plugin", "new", "kit", "--lang", "rust"))
	harness.CopyFile(t, "testdata/rust-kit/lib.rs", filepath.Join(dir, "src", "lib.rs"))
	harness.CopyFile(t, "testdata/rust-kit/plugin.toml", filepath.Join(dir, "plugin.toml"))
	succeeds(t, harness.Command(t, home, "plugin", "build", "kit"), rust...)
	s := harness.Start(t, harness.Options{Config: fmt.Sprintf("[plugins.kit]\npath = %q\nconfig.word = \"forbidden\"\n", dir)})

	t.Run("sessions, the store and files", func(t *testing.T) {
		for want := 1; want <= 2; want++ {
			s.Post(t, "/v1/kit/count", J{}).OK(J{"count": want, "created": want == 1, "role": "operator", "missing": "ENOENT"})
		}
	})
	t.Run("a subscription goes on with a stream", func(t *testing.T) {
		if name, data := s.Events(t, "/v1/kit/later", J{}).Next(); name != "done" || data.Text("stdout") != "later\n" {
			t.Errorf("got the event %s: %s", name, data.Text("stdout"))
		}
	})
	t.Run("a Text of another task is only a string", func(t *testing.T) {
		var text string
		if err := json.Unmarshal([]byte(s.Post(t, "/v1/kit/forge", J{}).OK().Text("data.quoted")), &text); err != nil {
			t.Fatal(err)
		}
		s.Post(t, "/v1/kit/forge", J{"text": text}).OK(J{"input.text": text})
	})
	t.Run("a filter", func(t *testing.T) {
		s.Post(t, "/v1/bash/exec", J{"command": "echo forbidden"}).Fails(403, "Rust says no")
		s.Post(t, "/v1/bash/exec", J{"command": "echo fine"}).OK(J{"stdout": "fine\n"}).Has("hint", "Rust saw it.")
	})
	t.Run("a panic is logged, and the next request is served", func(t *testing.T) {
		if got := s.Post(t, "/v1/kit/panic", J{}); got.Status < 500 {
			t.Errorf("got status %d", got.Status)
		}
		s.AwaitLog(t, "on purpose")
		s.Post(t, "/v1/kit/count", J{}).OK(J{"count": 3})
	})
}

func TestTheRustKitsOwnTests(t *testing.T) {
	t.Parallel()
	dir := t.TempDir() // cargo writes a Cargo.lock, and a plain user may not write to the clone
	if err := os.CopyFS(dir, kits.Rust()); err != nil {
		t.Fatal(err)
	}
	if err := os.CopyFS(filepath.Join(dir, "tests"), os.DirFS(filepath.Join(harness.Root(), "kits", "rust", "tests"))); err != nil {
		t.Fatal(err)
	}
	harness.Contains(t, succeeds(t, harness.Cargo(t, dir, "test")), "Doc-tests sandhost_pdk", "test the_same_events_give_another_nonce ... ok")
}

func TestTheDescriptionOfTheABI(t *testing.T) {
	t.Parallel()
	text := succeeds(t, harness.Command(t, t.TempDir(), "plugin", "abi"))
	document, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	compiler := jsonschema.NewCompiler()
	if err != nil || compiler.AddResource("abi.json", document) != nil {
		t.Fatalf("it is not JSON: %v", err)
	}
	for name := range document.(J)["operations"].(J) {
		for _, part := range []string{"args", "result"} {
			if _, err := compiler.Compile("abi.json#/operations/" + name + "/" + part); err != nil {
				t.Errorf("the %s of %s: %v", part, name, err)
			}
		}
	}
	fits := func(schema string, value any) bool {
		data, _ := json.Marshal(value)
		decoded, _ := jsonschema.UnmarshalJSON(strings.NewReader(string(data)))
		return compiler.MustCompile("abi.json#/"+schema).Validate(decoded) == nil
	}
	if !fits("operations/wait/args", abi.WaitArgs{For: []abi.Condition{{When: abi.WhenExit, Handle: "h"}}}) ||
		!fits("frames/event", abi.Event{Type: abi.EventTask, Task: 1, Request: &abi.Request{}}) || !fits("operations/proc.list/result", abi.Procs{}) {
		t.Error("it refuses what the Go types encode to")
	}
	if fits("operations/wait/args", J{"for": []J{{"when": "never"}}}) || fits("operations/proc.spawn/args", J{"timeout": "1s"}) {
		t.Error("it accepts wrong arguments")
	}
}
