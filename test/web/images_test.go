package web_test

import (
	"archive/tar"
	"net/http"
	"strings"
	"testing"
	"testing/fstest"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/sandhost/sandhost/test/harness"
)

// build builds an image that has one command run in BusyBox.
func build(t *testing.T, s *harness.Server, name, command string) harness.Reply {
	t.Helper()
	var packed strings.Builder
	w := tar.NewWriter(&packed)
	if err := w.AddFS(fstest.MapFS{"Dockerfile": {Data: []byte("FROM busybox\nRUN " + command + "\n"), Mode: 0o644}}); err != nil {
		t.Fatal(err)
	} else if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return s.Do(t, http.MethodPost, "/v1/images/build?networkmode=none&name="+name, packed.String(), "Content-Type", "application/x-tar")
}

func TestImagesAndBuildLogs(t *testing.T) {
	t.Parallel()
	registry := harness.StartRegistry(t, false)
	registry.PushTar(t, "tools:1", harness.SystemTar(t, harness.BusyBox), v1.Config{})
	opts := harness.Options{Isolation: harness.Namespace, Token: token, Config: "plugins.policy.config.mask = ['hunter2']\n[teams.red]\n" + registry.Config()}
	first := harness.Start(t, opts)
	first.ImportSystem(t, harness.BusyBox)
	build(t, first, "app", `echo made '<img src=x onerror="top.pwned=1" class=injected>' with hunter$((1+1))`).OK()
	build(t, first, "broken", "echo no compiler; exit 3").Fails(http.StatusBadRequest, "exit code 3")

	// The logs outlast a restart, and are not another team's to read.
	first.Stop(t)
	opts.Args = []string{"--data-dir", first.DataDir}
	s := harness.Start(t, opts)
	id := s.Get(t, "/v1/builds").OK().Has("data.builds.0.name", "broken").Text("data.builds.0.id")
	s.Do(t, http.MethodGet, "/v1/builds/"+id, nil, "Sandhost-Team", "red").Fails(http.StatusNotFound)
	if seen := s.Do(t, http.MethodGet, "/v1/builds", nil, "Sandhost-Team", "red").OK().Len("data.builds"); seen != 0 {
		t.Errorf("a team sees %d of the operator's builds", seen)
	}
	browseServer(t, "images.js", s, "REGISTRY="+registry.Address)
}
