package memory_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// place is a sandbox, as one test uses it.
type place struct {
	t      *testing.T
	server *harness.Server
	id     string
}

func (p place) post(path string, body harness.J) harness.Reply {
	p.t.Helper()
	return p.server.Post(p.t, "/sandboxes/"+p.id+"/v1/"+path, body)
}

// bash runs a command that must succeed, and returns its stdout.
func (p place) bash(command string) string {
	p.t.Helper()
	return p.post("bash/exec", harness.J{"command": command, "hard_timeout": 120}).OK(harness.J{"exit_code": 0}).Text("data.stdout")
}

// A gate keeps a command in flight. The command appends a line to the file NAME.ran, and waits for NAME.go.
type gate string

func (g gate) bash() string {
	return fmt.Sprintf("echo once >> %s.ran; until [ -e %[1]s.go ]; do sleep 0.1; done", g)
}

func (g gate) awaitCommand(p place) {
	p.t.Helper()
	p.bash(fmt.Sprintf("until [ -e %s.ran ]; do sleep 0.1; done", g))
}

func (g gate) open(p place) {
	p.t.Helper()
	p.bash(fmt.Sprintf("touch %s.go", g))
}

func (g gate) wantOneRun(p place) {
	p.t.Helper()
	if got := p.bash(fmt.Sprintf("cat %s.ran", g)); got != "once\n" {
		p.t.Errorf("the command of %s left %q", g, got)
	}
}

// request sends a request whose command waits at the gate, and returns once it does.
func (g gate) request(p place, path string, body harness.J) <-chan harness.Reply {
	p.t.Helper()
	if p.t.Failed() {
		p.t.FailNow() // the command may never come
	}
	reply := make(chan harness.Reply, 1)
	go func() { reply <- p.post(path, body) }()
	g.awaitCommand(p)
	return reply
}

// fate is what has become of a sandbox since a [sessionCase] began.
type fate int

const (
	// forked is the source of a fork, in which requests and streams go on.
	forked fate = iota
	copied
	paused
)

// A sessionCase sets up something in a sandbox, and returns the check that it is all still there.
// After a fork the check runs twice: first in the copy, and then in the source.
type sessionCase func(p place) (check func(p place, f fate))

// wantPaused checks the reply to a request that was in flight at a pause.
func wantPaused(f fate, reply <-chan harness.Reply) {
	if f == paused {
		(<-reply).Fails(503, "paused")
	}
}

// beginAll makes a sandbox with all the cases in it, and returns their checks.
func beginAll(t *testing.T, s *harness.Server) (id string, checkAll func(s *harness.Server, id string, f fate)) {
	t.Helper()
	id = s.Post(t, "/v1/sandboxes", harness.J{}).OK().Text("data.id")
	checks := map[string]func(place, fate){}
	for name, begin := range sessionCases {
		checks[name] = begin(place{t, s, id})
	}
	return id, func(s *harness.Server, id string, f fate) {
		for name, check := range checks {
			t.Run([]string{forked: "source", copied: "copy", paused: "resumed"}[f]+"/"+name, func(t *testing.T) { check(place{t, s, id}, f) })
		}
	}
}

func TestSessionsComeAlong(t *testing.T) {
	t.Parallel()
	harness.Need(t, "go", "node", "sqlite3", "vim")
	harness.NeedPython(t, "")
	example := harness.TempDir(t)
	harness.CopyFile(t, filepath.Join(harness.Root(), "examples", "go-executor", "plugin.toml"), filepath.Join(example, "plugin.toml"))
	harness.WriteFile(t, filepath.Join(example, "plugin.wasm"), string(harness.BuildModule(t, "./examples/go-executor")))
	dataDir := harness.TempDir(t)
	if err := os.Symlink(harness.Tools("data", "python"), filepath.Join(dataDir, "python")); err != nil {
		t.Fatal(err)
	}
	options := harness.Options{
		Isolation: harness.GVisor, NoRace: true, Args: []string{"--data-dir", dataDir},
		Config: fmt.Sprintf("[plugins.jupyter.config]\nspare = false\n[plugins.sql]\npath = %q\n", example),
	}
	s := harness.Start(t, options)

	t.Run("fork", func(t *testing.T) {
		id, checkAll := beginAll(t, s)
		fork := s.Post(t, "/v1/sandboxes/"+id+"/fork", harness.J{}).OK().Text("data.id")
		checkAll(s, fork, copied)
		checkAll(s, id, forked)
		for _, id := range []string{id, fork} {
			s.Do(t, "DELETE", "/v1/sandboxes/"+id, nil).OK()
		}
	})

	t.Run("pause and then upgrade", func(t *testing.T) {
		id, checkAll := beginAll(t, s)
		s.Post(t, "/v1/sandboxes/"+id+"/pause", harness.J{}).OK(harness.J{"status": "paused"})
		place{t, s, id}.bash("true") // what is saved next has itself been restored
		s.Stop(t)
		upgraded := harness.TempDir(t)
		for name, content := range harness.BundledAs(t, "bash", "9.0.0") {
			if err := os.WriteFile(filepath.Join(upgraded, name), []byte(content), 0o600); err != nil {
				t.Fatal(err)
			}
		}
		options.Config += fmt.Sprintf("[plugins.bash]\npath = %q\n", upgraded)
		next := harness.Start(t, options)
		next.AwaitPlugin(t, "bash", "9.0.0")
		checkAll(next, id, paused)
	})
}
