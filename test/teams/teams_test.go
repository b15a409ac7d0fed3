// Package teams_test shares real servers among teams.
package teams_test

import (
	"archive/tar"
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

const (
	token = "the-operators-token"
	// quickStops goes before each test's settings.
	quickStops = "[limits]\nkill_grace = \"100ms\"\n"
	twoTeams   = "[teams.red]\n[teams.blue]\n"
	virtual    = "virtual"
)

func start(t *testing.T, isolation, config string, env ...string) *harness.Server {
	t.Helper()
	return harness.Start(t, harness.Options{Config: quickStops + config, Token: token, Isolation: isolation, Env: env})
}

// keyOf returns a new key of a team.
func keyOf(t *testing.T, s *harness.Server, team string) string {
	t.Helper()
	return s.Post(t, "/v1/keys", J{"team": team}).OK().Text("data.key")
}

// join returns the server as a team sees it.
func join(t *testing.T, s *harness.Server, team string) *harness.Server {
	t.Helper()
	return s.As(keyOf(t, s, team))
}

func create(t *testing.T, s *harness.Server, request J) (id string) {
	t.Helper()
	return s.Post(t, "/v1/sandboxes", request).OK().Text("data.id")
}

func takeSnapshot(t *testing.T, s *harness.Server, sandbox, name string) (id string) {
	t.Helper()
	return s.Post(t, "/v1/sandboxes/"+sandbox+"/snapshot", J{"name": name}).OK().Text("data.id")
}

// run returns what a command prints in a sandbox.
func run(t *testing.T, s *harness.Server, sandbox, command string) string {
	t.Helper()
	reply := s.Post(t, "/sandboxes/"+sandbox+"/v1/bash/exec", J{"command": command}).OK()
	return strings.TrimSpace(reply.Text("data.stdout") + reply.Text("data.stderr"))
}

// listed returns TEAM/NAME of each sandbox, snapshot or image that the caller sees.
func listed(t *testing.T, s *harness.Server, kind string) string {
	t.Helper()
	reply := s.Get(t, "/v1/"+kind).OK()
	var entries []string
	for i := range reply.Len("data." + kind) {
		entry := fmt.Sprintf("data.%s.%d.", kind, i)
		entries = append(entries, reply.Text(entry+"team")+"/"+reply.Text(entry+"name"))
	}
	return strings.Join(entries, " ")
}

func equal(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// tarOf returns a tar with one file.
func tarOf(t *testing.T, name, content string) string {
	t.Helper()
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(len(content))}); err != nil {
		t.Fatal(err)
	} else if _, err := w.Write([]byte(content)); err != nil {
		t.Fatal(err)
	} else if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return archive.String()
}

// importBusyBox gives the caller an image of that system.
func importBusyBox(t *testing.T, s *harness.Server, name string) harness.Reply {
	t.Helper()
	system, err := os.ReadFile(harness.SystemTar(t, harness.BusyBox))
	if err != nil {
		t.Fatal(err)
	}
	return s.Post(t, "/v1/images/import?name="+name, string(system))
}

// restart starts a server on the data of one that it stops.
func restart(t *testing.T, old *harness.Server, config string) *harness.Server {
	t.Helper()
	old.Stop(t)
	s := harness.Start(t, harness.Options{Config: quickStops + config, Token: token, Isolation: old.Isolation, Args: []string{"--data-dir", old.DataDir}})
	s.DataDir = old.DataDir
	return s
}
