package images

import (
	"archive/tar"
	"bufio"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/sandhost/sandhost/test/harness"
)

// contextDir makes a build's context of a Dockerfile and pairs of names and contents.
func contextDir(t *testing.T, dockerfile string, files ...string) string {
	t.Helper()
	dir := t.TempDir()
	harness.WriteFile(t, filepath.Join(dir, "Dockerfile"), dockerfile)
	for i := 0; i < len(files); i += 2 {
		harness.WriteFile(t, filepath.Join(dir, files[i]), files[i+1])
	}
	return dir
}

// contextTar is [contextDir] as the body of a request.
func contextTar(t *testing.T, dockerfile string, files ...string) string {
	t.Helper()
	var packed strings.Builder
	w := tar.NewWriter(&packed)
	if err := w.AddFS(os.DirFS(contextDir(t, dockerfile, files...))); err != nil {
		t.Fatal(err)
	} else if err := w.Close(); err != nil {
		t.Fatal(err)
	}
	return packed.String()
}

// tryBuild runs "sandhost image build", and returns what it printed.
func tryBuild(t *testing.T, s *harness.Server, args ...string) (string, error) {
	t.Helper()
	printed, err := harness.Command(t, s.Dir, append([]string{"image", "build", "--url", s.URL}, args...)...).CombinedOutput()
	return string(printed), err
}

// build is [tryBuild] for a build that must succeed.
func build(t *testing.T, s *harness.Server, args ...string) string {
	t.Helper()
	printed, err := tryBuild(t, s, args...)
	if err != nil {
		t.Fatalf("%v: %s", err, printed)
	}
	return printed
}

func postBuild(t *testing.T, s *harness.Server, query, dockerfile string, files ...string) harness.Reply {
	t.Helper()
	return s.Do(t, http.MethodPost, "/v1/images/build?"+query, contextTar(t, dockerfile, files...), "Content-Type", "application/x-tar")
}

// printedIn returns what a command prints in a new sandbox of an image.
func printedIn(t *testing.T, s *harness.Server, image, command string) string {
	t.Helper()
	printed, err := tryBuild(t, s, "--no-cache", contextDir(t, fmt.Sprintf("FROM %s\nRUN echo; echo '<<<'; %s; echo '>>>'", image, command)))
	_, inside, _ := strings.Cut(printed, "\n<<<\n")
	inside, _, ok := strings.Cut(inside, ">>>\n")
	if err != nil || !ok {
		t.Fatalf("%v: %s", err, printed)
	}
	return inside
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

// The project is more-itertools, from Debian's package, and its tests are its doctests.
func TestATasksImageRunsItsTestsInTwentySandboxes(t *testing.T) {
	mirror := harness.AptRepository(t)
	s := harness.Start(t, harness.Options{Config: fmt.Sprintf("[templates.build]\nnetwork = { mode = \"public\", private = [%q] }", mirror)})
	s.ImportSystem(t, harness.Debian)
	build(t, s, "-t", "task", "--build-arg", "MIRROR="+mirror, contextDir(t, `
FROM debian AS tools
ARG MIRROR
# The mirror is on the server's loopback, to which only the proxy leads.
RUN echo "deb [trusted=yes] http://$MIRROR/ ./" >/etc/apt/sources.list && unset no_proxy \
    && apt-get update \
    && apt-get install --yes --no-install-recommends python3-pytest python3-more-itertools

FROM tools
RUN useradd --create-home tester
USER tester
WORKDIR /task
COPY --from=tools --chown=tester --exclude=__pycache__ /usr/lib/python3/dist-packages/more_itertools more_itertools
COPY --chown=tester pytest.ini .
ENV PYTEST_ADDOPTS=-q
RUN python3 -m pytest --collect-only >/dev/null
`, "pytest.ini", "[pytest]\naddopts = --doctest-modules more_itertools\n"))

	const sandboxes = 20
	for i := range sandboxes {
		s.Post(t, "/v1/sandboxes", harness.J{"image": "task", "name": fmt.Sprint("task", i)}).OK()
	}
	var all sync.WaitGroup
	for i := range sandboxes {
		all.Go(func() {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				// One of them has a wrong change to the project, which no other may see.
				command, want, code := "", " passed", 0
				if i == 0 {
					command, want, code = "sed -i 's/return list(islice(iterable, n))/return []/' more_itertools/recipes.py; ", " failed", 1
				}
				s.Post(t, fmt.Sprintf("/sandboxes/task%d/v1/bash/exec", i), harness.J{"command": command + "echo $(id -un) $PWD; python3 -m pytest", "timeout": 500}).
					OK(harness.J{"exit_code": code}).Has("data.stdout", "tester /task\n", want)
			})
		})
	}
	all.Wait()
}

func TestBuild(t *testing.T) {
	files := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "served ", r.URL.Path) }))
	defer files.Close()
	s := harness.Start(t, harness.Options{Config: fmt.Sprintf(`
[templates.mirror]
env = { MIRROR = "of-the-template" }
network = { mode = "public", private = [%q] }
[templates.small]
limits = { disk = "4 MiB" }
`, files.Listener.Addr())})
	s.ImportSystem(t, harness.BusyBox)

	t.Run("stages, and the image's settings", func(t *testing.T) {
		printed := build(t, s, "--name", "staged:1", "-t", "second", "--build-arg", "WORD=given", "--label", "from=flag", contextDir(t, `ARG BASE=busybox
FROM $BASE AS unused
RUN exit 1
FROM $BASE AS maker
ARG WORD=default
RUN mkdir /out && echo $WORD >/out/word && ln /out/word /out/same && chown 7:8 /out/word && chmod 4750 /out/word
FROM scratch
COPY --from=busybox / /
COPY --from=maker /out /out
ENV GREETING="hello there"
WORKDIR /out
CMD ["cat", "word"]
`))
		harness.Contains(t, printed, "[maker 3/3] RUN mkdir /out", "staged:1")
		harness.Contains(t, string(s.Get(t, "/v1/images/second").OK().Body), `"from":"flag"`, `"cat"`)
		wantText(t, printedIn(t, s, "staged:1", `cat same; stat -c '%u:%g %a %h' word; echo "$GREETING,$WORD"`), "given\n7:8 4750 2\nhello there,\n")
		build(t, s, "-t", "part", "--target", "one", contextDir(t, "FROM busybox AS one\nRUN touch /one\nFROM one\nRUN exit 1"))
		wantText(t, printedIn(t, s, "part", "ls /one"), "/one\n")
	})

	t.Run("the cache", func(t *testing.T) {
		dir := contextDir(t, "FROM busybox\nCOPY in /in\nRUN echo ran-$((1+0))\nARG A=a\nRUN echo ran-$((1+1))", "in", "1", "other", "1")
		ran := func(want string, flags ...string) {
			t.Helper()
			printed := build(t, s, append(flags, "-t", "cached", dir)...)
			wantText(t, strings.Join(regexp.MustCompile(`ran-\d`).FindAllString(printed, -1), " "), want)
		}
		in := filepath.Join(dir, "in")
		ran("ran-1 ran-2")
		harness.WriteFile(t, filepath.Join(dir, "other"), "2")
		if err := os.Chtimes(in, time.Time{}, time.Unix(1e9, 0)); err != nil {
			t.Fatal(err)
		}
		ran("")
		ran("ran-2", "--build-arg", "A=b")
		ran("", "--build-arg", "UNDECLARED=b")
		ran("ran-1 ran-2", "--no-cache")
		if err := os.Chmod(in, 0o755); err != nil {
			t.Fatal(err)
		}
		ran("ran-1 ran-2")
		harness.WriteFile(t, in, "2")
		ran("ran-1 ran-2")
		s.Post(t, "/v1/images/prune", harness.J{}).OK()
		ran("ran-1 ran-2")
	})

	t.Run("nothing of the server's is in the image", func(t *testing.T) {
		build(t, s, "-t", "plain", "--template", "mirror", contextDir(t, `FROM scratch
COPY --from=busybox /bin /bin
RUN echo $MIRROR $HOME $WORKSPACE >/made; sleep 1000 &
`))
		build(t, s, "-t", "shown", contextDir(t, "FROM busybox\nCOPY --from=plain / /plain"))
		wantText(t, printedIn(t, s, "shown", "ls -A /plain; cat /plain/made"), "bin\nmade\nof-the-template /\n")
		if described := string(s.Get(t, "/v1/images/plain").OK().Body); strings.Contains(strings.ToLower(described), "proxy") || strings.Contains(described, "MIRROR") {
			t.Errorf("the image has a variable of the server's: %s", described)
		}
	})

	t.Run("deletions, /run and heredocs", func(t *testing.T) {
		build(t, s, "-t", "docs", contextDir(t, "\ufeff"+strings.ReplaceAll(`# syntax=docker/dockerfile:1
FROM busybox
ARG V=value
COPY <<EOF <<'RAW' /docs/
"$V"
EOF
$V
RAW
RUN <<EOF
rm /etc/group
mkdir -p /run/sshd
EOF
USER 5
RUN <<EOF
#!/bin/awk -f
BEGIN { print "awk" >"/tmp/awk" }
EOF
`, "\n", "\r\n")))
		wantText(t, printedIn(t, s, "docs", "cat /docs/EOF /docs/RAW /tmp/awk; stat -c %u /tmp/awk; ls -d /etc/group /.heredoc /run/sshd 2>/dev/null"), "\"value\"\n$V\nawk\n5\n/run/sshd\n")
	})

	t.Run("mounts", func(t *testing.T) {
		dir := contextDir(t, `FROM busybox AS other
RUN echo other >/file
FROM busybox
RUN mkdir /src && touch /src/hidden
RUN --mount=target=/src,rw --mount=type=cache,target=/src/deep/cache --mount=from=other,source=/file,target=/new/file --mount=type=tmpfs,target=/tmp \
    ls /src >/seen; cat /src/in /new/file >>/seen; cat /src/in >>/src/deep/cache/log; touch /src/dropped /tmp/dropped
RUN --mount=type=cache,id=/src/deep/cache,target=/root/.cache/x cp /root/.cache/x/log /log; touch /root/.cache/x/more
`, "in", "first\n")
		build(t, s, "-t", "mounts", dir)
		harness.WriteFile(t, filepath.Join(dir, "in"), "second\n")
		build(t, s, "-t", "mounts", dir)
		wantText(t, printedIn(t, s, "mounts", "cat /seen /log; find /src /tmp /root /new 2>/dev/null"),
			"Dockerfile\ndeep\nin\nsecond\nother\nfirst\nsecond\n/src\n/src/hidden\n/tmp\n/root\n")
	})

	t.Run("what is ignored is neither sent nor copied", func(t *testing.T) {
		const dockerfile, ignored = "FROM busybox\nCOPY . /app", "Dockerfile\n.dockerignore\n**/*.key\nbig\n!big/keep\n"
		context := []string{".dockerignore", ignored, "a/b.key", "", "a/c", "", "big/drop", "", "big/keep", ""}
		dir := contextDir(t, dockerfile, context...)
		// No server would take this file.
		if err := os.Truncate(filepath.Join(dir, "big/drop"), 1<<40); err != nil {
			t.Fatal(err)
		}
		build(t, s, "-t", "by-client", dir)
		postBuild(t, s, "name=by-server", dockerfile, context...).OK()
		for _, name := range []string{"by-client", "by-server"} {
			wantText(t, printedIn(t, s, name, "find /app -type f | sort"), "/app/a/c\n/app/big/keep\n")
		}
		outside := contextDir(t, "FROM busybox\nCOPY . /own", "Dockerfile.dockerignore", "*\n!a\n")
		build(t, s, "-t", "own", "-f", filepath.Join(outside, "Dockerfile"), dir)
		wantText(t, printedIn(t, s, "own", "find /own -type f | sort"), "/own/a/b.key\n/own/a/c\n")
	})

	t.Run("the network is the template's", func(t *testing.T) {
		add := fmt.Sprintf("FROM busybox\nADD --checksum=sha256:%x %s/file /got/", sha256.Sum256([]byte("served /file")), files.URL)
		postBuild(t, s, "name=added&template=mirror", add).OK()
		wantText(t, printedIn(t, s, "added", "stat -c %a /got/file; cat /got/file"), "600\nserved /file")
		postBuild(t, s, "name=x", add).Fails(400, "line 2", "network.private")
		postBuild(t, s, "name=x&template=mirror", strings.Replace(add, "/file", "/changed", 1)).Fails(400, "the checksum does not match")
		fetch := " wget -O- " + files.URL
		postBuild(t, s, "name=x", "FROM busybox\nRUN"+fetch).Fails(400, "403")
		postBuild(t, s, "name=fetched&template=mirror", "FROM busybox\nRUN"+fetch).OK()
		postBuild(t, s, "name=x&template=mirror", "FROM busybox\nRUN --network=none"+fetch).Fails(400, "403")
		postBuild(t, s, "name=x&template=mirror&networkmode=none", "FROM busybox\nRUN"+fetch).Fails(400, "403")
		postBuild(t, s, "name=x&template=nope", "FROM busybox").Fails(422, "no template")
	})

	t.Run("a failure says where and why", func(t *testing.T) {
		postBuild(t, s, "name=x", "FROM busybox\n\nRUN seq 1000; echo the-cause; exit 7").Fails(400, "line 3", "exit code 7", "1000\nthe-cause")
		postBuild(t, s, "name=x&template=small", "FROM busybox\nRUN head -c 9000000 /dev/zero >/big").Fails(400, "line 2", "exit code")
		postBuild(t, s, "name=x", "FROM busybox\nUSER ghost\nRUN true").Fails(400, "line 3", "ghost")
		postBuild(t, s, "name=x", "FROM scratch\nRUN true").Fails(400, "line 2", "/bin/sh")
		postBuild(t, s, "name=x&buildargs="+url.QueryEscape("[1]"), "FROM busybox").Fails(422, "buildargs")
		for last, want := range map[string]string{"RUN --mount=type=ssh true": "--mount=type=ssh is not supported", "COPY missing /": `"missing" is not in`} {
			printed, err := tryBuild(t, s, "-t", "x", contextDir(t, "FROM busybox\nRUN echo early\n"+last))
			if harness.Contains(t, printed, "line 3", want); err == nil || strings.Contains(printed, "early") {
				t.Errorf("a step ran, or the build did not fail: %s", printed)
			}
		}
		s.Get(t, "/v1/images/x").Fails(404)
	})

	t.Run("a build whose client has gone leaves nothing", func(t *testing.T) {
		stream := startEndlessBuild(t, s)
		if err := stream.Close(); err != nil {
			t.Fatal(err)
		}
		harness.Eventually(t, "the step's sandbox is removed", func() bool { return len(stepFolders(t, s)) == 0 })
		s.Get(t, "/v1/images/endless").Fails(404)
	})

	t.Run("a crash leaves only the cache", func(t *testing.T) {
		defer startEndlessBuild(t, s).Close()
		s.Kill(t)
		again := harness.Start(t, harness.Options{Args: []string{"--data-dir", s.DataDir}})
		if left := stepFolders(t, s); len(left) > 0 {
			t.Errorf("%v is left", left)
		}
		harness.Contains(t, build(t, again, contextDir(t, "FROM busybox\nRUN touch /before")), "CACHED")
	})
}

// startEndlessBuild returns the stream of a build once its last step, which never ends, has printed something.
func startEndlessBuild(t *testing.T, s *harness.Server) io.Closer {
	t.Helper()
	body := contextTar(t, "FROM busybox\nRUN touch /before\nRUN mkdir /d; touch /d/f; chown -R 9 /d; echo begun; sleep 100000")
	reply, err := http.DefaultClient.Do(s.Request(t, http.MethodPost, "/v1/images/build?name=endless", body, "Accept", "application/x-ndjson", "Content-Type", "application/x-tar"))
	if err != nil {
		t.Fatal(err)
	}
	for lines := bufio.NewScanner(reply.Body); lines.Scan(); {
		var line struct{ Progress struct{ Text string } }
		if json.Unmarshal(lines.Bytes(), &line) == nil && line.Progress.Text == "begun\n" && len(stepFolders(t, s)) == 1 {
			return reply.Body
		}
	}
	t.Fatal("the step did not begin")
	return nil
}

func stepFolders(t *testing.T, s *harness.Server) []string {
	t.Helper()
	folders, err := filepath.Glob(filepath.Join(s.DataDir, "sandboxes", "sb-*"))
	if err != nil {
		t.Fatal(err)
	}
	return folders
}
