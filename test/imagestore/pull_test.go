package imagestore_test

import (
	"bufio"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"github.com/sandhost/sandhost/test/harness"
)

func TestPull(t *testing.T) {
	t.Parallel()
	registry := harness.StartRegistry(t, false)
	relay := relayTo(registry)
	// front is the registry, behind whatever the subtest puts before it.
	var behave atomic.Pointer[http.HandlerFunc]
	front := serve(t, func(w http.ResponseWriter, r *http.Request) { (*behave.Load())(w, r) })
	instead := func(pathEnd string, handle http.HandlerFunc) {
		behave.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasSuffix(r.URL.Path, pathEnd) {
				handle(w, r)
			} else {
				relay.ServeHTTP(w, r)
			}
		})))
	}
	unlisted := serve(t, func(_ http.ResponseWriter, r *http.Request) { t.Errorf("an unlisted address got %s", r.URL) })
	_, unlistedPort, _ := strings.Cut(unlisted, ":")
	tokens := serve(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, `{"token":"granted"}`) })
	storage := strings.Replace(registry.Address, "127.0.0.1", "localhost", 1)
	config := fmt.Sprintf("[images]\nprivate = [%q, %q, %q, %q]\n", registry.Address, front, tokens, storage)
	s := start(t, config)
	sub := func(name string, test func(*testing.T)) {
		t.Run(name, func(t *testing.T) {
			test(t)
			removeAll(t, s)
		})
	}
	base, top := layerOf("etc/base", "shared"), layerOf("app/main", "one")
	app := harness.NewImage(t, v1.Config{User: "app"}, base, top)
	name, topDigest, digest := registry.Push(t, "team/app:1", app), must(top.Digest()).String(), must(app.Digest()).String()

	sub("by tag and by digest", func(t *testing.T) {
		pull(t, s, name).OK(J{"id": idOf(app), "name": name, "digest": digest, "user": "app"})
		byDigest := registry.Address + "/team/app@" + digest
		s.Get(t, "/v1/images/"+byDigest).OK(J{"id": idOf(app)})
		s.Post(t, "/v1/images", J{"image": byDigest}).OK(J{"id": idOf(app), "name": byDigest})
		pull(t, s, registry.Address+"/team/app:2").Fails(404, "team/app:2", "does not have")
		pull(t, s, "http://"+name).Fails(422, "no scheme")
	})
	sub("a moved tag is followed, and a shared layer stored once", func(t *testing.T) {
		pull(t, s, registry.Push(t, "moving", app)).OK(J{"name": registry.Address + "/moving:latest"})
		registry.Push(t, "moving", harness.NewImage(t, v1.Config{}, base, layerOf("app/main", "two")))
		output := must(harness.Command(t, s.Dir, "image", "pull", "--url", s.URL, registry.Address+"/moving").CombinedOutput())
		harness.Contains(t, string(output), must(base.DiffID()).Hex[:12]+" already stored", "/moving:latest")
		if got := append(copies(s, "etc/base"), copies(s, "app/main")...); !slices.Equal(got, []string{"shared", "two"}) {
			t.Errorf("stored %q", got)
		}
	})
	sub("platforms", func(t *testing.T) {
		pull(t, s, registry.Push(t, "multi", indexOf(t, "s390x", runtime.GOARCH))).OK()
		if got := copies(s, "etc/arch"); !slices.Equal(got, []string{runtime.GOARCH}) {
			t.Errorf("stored %q", got)
		}
		pull(t, s, registry.Push(t, "other", indexOf(t, "s390x"))).Fails(422, "linux/s390x")
	})
	sub("content that is not what it claims", func(t *testing.T) {
		blob := must(io.ReadAll(must(top.Compressed())))
		blob[4]++ // gzip's time, so that it still unpacks to the right tar
		instead(topDigest, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(blob) })
		pull(t, s, front+"/team/app:1").Fails(502, topDigest)
		instead(digest, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(append(must(app.RawManifest()), ' ')) })
		pull(t, s, front+"/team/app@"+digest).Fails(502, "does not match")
		// This image would pass its layer off as the base of others.
		pull(t, s, registry.Push(t, "liar", harness.NewImage(t, v1.Config{}, withDiffID{top, must(base.DiffID())}))).Fails(422, "the image's config says")
		instead("/manifests/1", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 2<<20)) })
		pull(t, s, front+"/team/app:1").Fails(502, "1.0 MiB")
		wantEmpty(t, s)
	})
	sub("an unlisted address is never reached", func(t *testing.T) {
		for _, host := range []string{unlisted, "localhost:" + unlistedPort, "2130706433:" + unlistedPort} {
			pull(t, s, host+"/app").Fails(403, "images.private")
		}
		for _, pathEnd := range []string{"/v2/", "/manifests/1", topDigest} {
			instead(pathEnd, func(w http.ResponseWriter, r *http.Request) {
				http.Redirect(w, r, "http://"+unlisted+"/x", http.StatusFound)
			})
			pull(t, s, front+"/team/app:1").Fails(403, unlisted, "images.private")
		}
		for _, host := range []string{unlisted, "auth.localhost:" + unlistedPort} {
			instead("/v2/", func(w http.ResponseWriter, _ *http.Request) {
				w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+host+`/token"`)
				w.WriteHeader(http.StatusUnauthorized)
			})
			pull(t, s, front+"/team/app:1").Fails(403, host, "images.private")
		}

		foreign := must(mutate.Append(harness.NewImage(t, v1.Config{}), mutate.Addendum{Layer: top, MediaType: types.DockerForeignLayer, URLs: []string{"http://" + unlisted + "/x"}}))
		behave.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch filepath.Base(r.URL.Path) {
			case "latest":
				_, _ = w.Write(must(foreign.RawManifest()))
			case idOf(foreign):
				_, _ = w.Write(must(foreign.RawConfigFile()))
			case topDigest:
				http.NotFound(w, r)
			}
		})))
		pull(t, s, front+"/foreign").Fails(404, topDigest)

		own := strings.TrimPrefix(s.URL, "http://")
		s.Reload(t, fmt.Sprintf("[images]\nprivate = [%q]", own))
		defer s.Reload(t, config)
		pull(t, s, own+"/app").Fails(403, "the Sandhost server itself")
	})
	sub("an image of sandbox.toml needs no entry", func(t *testing.T) {
		s.Reload(t, fmt.Sprintf("[templates.app]\nimage = %q", name))
		defer s.Reload(t, config)
		pull(t, s, name).OK()
		pull(t, s, registry.Address+"/multi").Fails(403, "images.private")
	})
	sub("redirects and tokens", func(t *testing.T) {
		behave.Store(new(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.Header.Get("Authorization") != "Bearer granted":
				w.Header().Set("WWW-Authenticate", `Bearer realm="http://`+tokens+`/token",service="test"`)
				w.WriteHeader(http.StatusUnauthorized)
			case strings.Contains(r.URL.Path, "/blobs/"):
				http.Redirect(w, r, "http://"+storage+r.URL.Path+"?signed", http.StatusTemporaryRedirect)
			default:
				relay.ServeHTTP(w, r)
			}
		})))
		registry.Push(t, "large", harness.NewImage(t, v1.Config{}, must(random.Layer(3<<20, types.DockerLayer))))
		pull(t, s, front+"/large").OK()
		instead("/manifests/1", func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, r.URL.Path, http.StatusFound) })
		pull(t, s, front+"/team/app:1").Fails(502, "redirected more than")
	})
	sub("callers share one download, which outlasts the first", func(t *testing.T) {
		var downloads atomic.Int32
		proceed := make(chan struct{})
		instead(topDigest, func(w http.ResponseWriter, _ *http.Request) {
			downloads.Add(1)
			_ = http.NewResponseController(w).Flush()
			blob := must(io.ReadAll(must(top.Compressed())))
			for range proceed {
				if len(blob) > 1 { // each byte is progress for whoever has joined
					_, _ = w.Write(blob[:1])
					_ = http.NewResponseController(w).Flush()
					blob = blob[1:]
				}
			}
			_, _ = w.Write(blob)
		})
		follow := func(ctx context.Context, name string) (lines *bufio.Scanner) {
			request := s.Request(t, http.MethodPost, "/v1/images/pull", J{"image": name}, "Accept", "application/x-ndjson")
			response := must(http.DefaultClient.Do(request.WithContext(ctx))) //nolint:bodyclose // the context ends it
			return bufio.NewScanner(response.Body)
		}
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		follow(ctx, front+"/team/app:1")
		harness.Eventually(t, "the download begins", func() bool { return downloads.Load() == 1 })
		joined := make(chan *bufio.Scanner, 1)
		go func() { joined <- follow(t.Context(), front+"/team/app:1") }()
		for len(joined) == 0 {
			proceed <- struct{}{}
			time.Sleep(300 * time.Millisecond) // reports are spaced out
		}
		leave()
		registry.Push(t, "team/app:also", app)
		var others sync.WaitGroup
		others.Go(func() { pull(t, s, front+"/team/app:also").OK(J{"id": idOf(app)}) })
		close(proceed)
		var last string
		for lines := <-joined; lines.Scan(); {
			last = lines.Text()
		}
		others.Wait()
		if harness.Contains(t, last, `"success":true`, idOf(app)); downloads.Load() != 1 {
			t.Errorf("the layer was downloaded %d times", downloads.Load())
		}
	})
	sub("a registry that stalls or breaks off", func(t *testing.T) {
		instead(topDigest, func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) })
		pull(t, s, front+"/team/app:1").Fails(502, "cannot reach "+front)
		streamed := s.Do(t, http.MethodPost, "/v1/images/pull", J{"image": front + "/team/app:1"}, "Accept", "application/x-ndjson")
		harness.Contains(t, string(streamed.Body), `{"progress":{"status":"stored"`, `"status":502,"success":false}`)

		s.Reload(t, config+"stall_time = '1s'")
		defer s.Reload(t, config)
		instead(topDigest, func(w http.ResponseWriter, r *http.Request) {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		})
		pull(t, s, front+"/team/app:1").Fails(504, "images.stall_time")
		wantEmpty(t, s)
	})
}

type withDiffID struct {
	v1.Layer
	id v1.Hash
}

func (l withDiffID) DiffID() (v1.Hash, error) { return l.id, nil }

func TestLogins(t *testing.T) {
	t.Parallel()
	registry := harness.StartRegistry(t, true)
	name := registry.Push(t, "secret", harness.NewImage(t, v1.Config{}, layerOf("etc/motd", "hello")))
	// Sandboxes see the one folder, and can write to the other.
	visible, workspace := harness.TempDir(t), harness.TempDir(t)
	file := filepath.Join(visible, "config.json")
	harness.WriteFile(t, file, "{}")
	s := harness.Start(t, harness.Options{
		Isolation: harness.Namespace, Config: registry.Config() + fmt.Sprintf("[sandbox]\nmounts = [%q]", visible), Args: []string{"--workspace", workspace},
		Env: []string{"DOCKER_CONFIG=" + visible, "REGISTRY_AUTH_FILE=" + workspace + "/auth.json", "PATH=" + workspace + ":" + visible + ":" + os.Getenv("PATH")},
	})
	auths := func(password string) string {
		return fmt.Sprintf(`{"auths": {%q: {"auth": %q}}}`, registry.Address, base64.StdEncoding.EncodeToString([]byte(harness.RegistryUser+":"+password)))
	}
	pull(t, s, name).Fails(403, "docker login "+registry.Address, "has none")

	harness.WriteFile(t, workspace+"/auth.json", auths(harness.RegistryPassword))
	pull(t, s, name).Fails(403, "a sandbox can write to it")
	must(0, os.Remove(workspace+"/auth.json"))

	harness.WriteFile(t, file, auths("wrong"))
	pull(t, s, name).Fails(403, file+" was sent")
	harness.WriteFile(t, file, "\ufeff"+auths(harness.RegistryPassword)+"\r\n")
	pull(t, s, name).OK()

	helper := func(dir, name string) {
		path := filepath.Join(dir, "docker-credential-"+name)
		harness.WriteFile(t, path, fmt.Sprintf("#!/bin/sh\ntouch \"$0.ran\"\n[ \"$1 $(cat)\" = 'get %s' ] && echo '{\"Username\":%q,\"Secret\":%q}'\n",
			registry.Address, harness.RegistryUser, harness.RegistryPassword))
		must(0, os.Chmod(path, 0o755))
	}
	helper(visible, "good")
	helper(workspace, "planted")
	harness.WriteFile(t, file, fmt.Sprintf(`{"credsStore": "planted", "credHelpers": {%q: "good"}}`, registry.Address))
	pull(t, s, name).OK()
	harness.WriteFile(t, file, `{"credsStore": "planted"}`)
	pull(t, s, name).Fails(403, "docker-credential-planted is not on the server's PATH")
	if _, err := os.Stat(workspace + "/docker-credential-planted.ran"); err == nil {
		t.Error("a helper in the workspace was run")
	}

	harness.WriteFile(t, file, auths(harness.RegistryPassword))
	seen := s.Post(t, "/v1/bash/exec", J{"command": "ls " + visible + "; cat " + file}).OK().Has("data.stdout", "docker-credential-good")
	if strings.Contains(seen.Text("data.stdout"), "auths") {
		t.Errorf("a sandbox can read the logins: %s", seen.Body)
	}
}
