package images

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// sandhost runs a command against the server, and returns what it printed.
func sandhost(t *testing.T, s *harness.Server, args ...string) (string, error) {
	t.Helper()
	printed, err := harness.Command(t, s.Dir, append(args, "--url", s.URL)...).CombinedOutput()
	return string(printed), err
}

func TestAnExportOverABuiltImageIsRestoredOnAnotherServer(t *testing.T) {
	first, second := harness.Start(t, harness.Options{}), harness.Start(t, harness.Options{})
	run := func(s *harness.Server, args ...string) string {
		t.Helper()
		printed, err := sandhost(t, s, args...)
		if err != nil {
			t.Fatalf("%v: %v: %s", args, err, printed)
		}
		return printed
	}
	first.ImportSystem(t, harness.BusyBox)
	build(t, first, "-t", "team/task", contextDir(t, `FROM busybox
RUN mkdir /app && cd /app && echo a >a && ln a same && chown 7:8 a && chmod 4750 a && touch gone later
RUN rm /app/gone
ENV WORD=kept
WORKDIR /app`))
	first.Post(t, "/v1/sandboxes", harness.J{"image": "team/task", "name": "old"}).OK()
	first.Post(t, "/sandboxes/old/v1/bash/exec", harness.J{"command": "echo work >w; rm later"}).OK(harness.J{"exit_code": 0})
	files, image := filepath.Join(t.TempDir(), "files.tgz"), filepath.Join(t.TempDir(), "image.tgz")
	run(first, "snapshot", "create", "old", "--name", "saved")
	run(first, "snapshot", "export", "saved", files)
	run(first, "image", "export", "team/task", image)
	first.Post(t, "/v1/images/export", harness.J{"image": "none"}).Fails(404, "there is no image")

	run(first, "image", "rm", "team/task")
	harness.Contains(t, run(first, "image", "list"), "The store takes", "has no name, and stays until")
	harness.Contains(t, run(first, "snapshot", "list"), "IMAGE", "team/task")

	refusal, _ := sandhost(t, second, "snapshot", "import", files)
	harness.Contains(t, refusal, "sandhost: the archive's files lie on the image", "--image NAME")
	harness.Contains(t, run(second, "image", "import", image), "team/task:latest")
	run(second, "snapshot", "import", files, "--name", "saved", "--image", "team/task")
	run(second, "image", "rm", "team/task")
	second.Post(t, "/v1/sandboxes", harness.J{"snapshot": "saved", "name": "new"}).OK()
	second.Post(t, "/sandboxes/new/v1/bash/exec", harness.J{"command": "echo $WORD $PWD * $(cat w) /.sand*; stat -c '%u:%g %a %h' a"}).
		OK(harness.J{"stdout": "kept /app a same w work /.sand*\n7:8 4750 2\n"})
	first.Do(t, http.MethodPost, "/v1/snapshots/import?image=busybox", contextTar(t, "")).Fails(422, "lie on no image")
}

func TestBuildsWithinASmallStore(t *testing.T) {
	s := harness.Start(t, harness.Options{Config: "[images]\nmax_cache_size = '1 MiB'\nmax_total_size = '32 MiB'\n[templates.closed]\nnetwork = { mode = 'allow', allow = ['a.example'] }"})
	s.ImportSystem(t, harness.BusyBox)

	t.Run("a large build is cached, and leaves the steps of others", func(t *testing.T) {
		small := contextDir(t, "FROM busybox\nRUN touch /small")
		large := contextDir(t, "FROM busybox\nRUN head -c 2000000 /dev/urandom >/large\nRUN touch /after")
		build(t, s, "-t", "small", small)
		build(t, s, "-t", "large", large)
		harness.Contains(t, build(t, s, "-t", "small", small), "CACHED")
		harness.Contains(t, build(t, s, "-t", "large", large), "/large\nCACHED", "/after\nCACHED")
		postBuild(t, s, "", "FROM busybox\nRUN head -c 3000000 /dev/urandom >/large\nRUN false").Fails(400, "exit code 1")
		s.Get(t, "/v1/images").OK(harness.J{"cache_bytes": 0})
	})
	t.Run("a context counts towards the total", func(t *testing.T) {
		dir := contextDir(t, "FROM busybox", "unused", "")
		if err := os.Truncate(filepath.Join(dir, "unused"), 33<<20); err != nil {
			t.Fatal(err)
		}
		printed, _ := tryBuild(t, s, dir)
		harness.Contains(t, printed, "images.max_total_size")
		build(t, s, contextDir(t, "FROM busybox\nRUN touch /room"))
	})
	t.Run("mistakes are named", func(t *testing.T) {
		postBuild(t, s, "platform=linux/s390x", "FROM busybox").Fails(400, "this server builds for linux/")
		harness.Contains(t, build(t, s, "--platform", "linux", contextDir(t, "FROM busybox\nUSER nope")), "warning: no sandbox can start", `no user "nope"`)
		printed, _ := tryBuild(t, s, contextDir(t, "FROM busybox\nCOPY .env /", ".env", "", ".dockerignore", ".env"))
		harness.Contains(t, printed, "as .dockerignore leaves it out")
		printed, _ = tryBuild(t, s, contextDir(t, "FROM busybox\nCOPY .env /"))
		harness.Contains(t, printed, "is not in the build's context\n")
		postBuild(t, s, "template=closed", "FROM busybox\nRUN wget http://b.example/").Fails(400, "the network refused: ", "b.example")
	})
}

func TestAReloadEndsTheConnectionsOfABuild(t *testing.T) {
	connected := make(chan struct{}, 1)
	silent := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		connected <- struct{}{}
		<-r.Context().Done()
	}))
	defer silent.Close()
	defer silent.CloseClientConnections()
	open := fmt.Sprintf("[templates.build]\nnetwork = { mode = 'public', private = [%q] }", silent.Listener.Addr())
	s := harness.Start(t, harness.Options{Config: open})
	s.ImportSystem(t, harness.BusyBox)
	for _, step := range []string{"RUN unset no_proxy; wget " + silent.URL + "/file", "ADD " + silent.URL + "/file /"} {
		ended, dir := make(chan string, 1), contextDir(t, "FROM busybox\n"+step)
		go func() {
			printed, _ := tryBuild(t, s, dir)
			ended <- printed
		}()
		select {
		case <-connected:
		case printed := <-ended:
			t.Fatal(printed)
		}
		s.Reload(t, "[templates.build]\nnetwork = { mode = 'public' }")
		harness.Eventually(t, "the build ends", func() bool { return len(ended) > 0 })
		harness.Contains(t, <-ended, "Dockerfile line 2")
		s.Reload(t, open)
	}
}
