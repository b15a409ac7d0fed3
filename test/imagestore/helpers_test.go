// Package imagestore_test tests how a server gets, keeps and removes images. Every registry is one that a test starts on loopback.
package imagestore_test

import (
	"archive/tar"
	"bytes"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

func start(t *testing.T, config string) *harness.Server {
	t.Helper()
	env := []string{"DOCKER_CONFIG=", "REGISTRY_AUTH_FILE=", "XDG_RUNTIME_DIR=", "XDG_CONFIG_HOME="}
	return harness.Start(t, harness.Options{Isolation: harness.Namespace, Config: config, Env: env})
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// tarOf packs files, given as name, content, name, content. A content of "-> TARGET" is a symlink.
func tarOf(files ...string) string {
	var packed bytes.Buffer
	w := tar.NewWriter(&packed)
	for file := range slices.Chunk(files, 2) {
		header := &tar.Header{Name: file[0], Mode: 0o644, Size: int64(len(file[1]))}
		if target, ok := strings.CutPrefix(file[1], "-> "); ok {
			header.Typeflag, header.Linkname, header.Size = tar.TypeSymlink, target, 0
		}
		must(0, w.WriteHeader(header))
		must(io.WriteString(w, file[1][:header.Size]))
	}
	must(0, w.Close())
	return packed.String()
}

func layerOf(files ...string) v1.Layer {
	packed := tarOf(files...)
	return must(tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(strings.NewReader(packed)), nil }))
}

func idOf(image v1.Image) string { return must(image.ConfigName()).String() }

func importAs(t *testing.T, s *harness.Server, name, archive string) harness.Reply {
	t.Helper()
	return s.Do(t, http.MethodPost, "/v1/images/import?name="+url.QueryEscape(name), archive)
}

func pull(t *testing.T, s *harness.Server, name string) harness.Reply {
	t.Helper()
	return s.Post(t, "/v1/images/pull", J{"image": name})
}

// copies returns the content of a file in each stored layer that has it.
func copies(s *harness.Server, file string) (contents []string) {
	for _, path := range must(filepath.Glob(filepath.Join(s.DataDir, "images/layers/*/files", file))) {
		contents = append(contents, string(must(os.ReadFile(path))))
	}
	slices.Sort(contents)
	return contents
}

// wantEmpty asserts that the store lists nothing, and has nothing on disk.
func wantEmpty(t *testing.T, s *harness.Server) {
	t.Helper()
	s.Get(t, "/v1/images").OK(J{"images": []any{}, "bytes": 0})
	if left := must(fs.Glob(os.DirFS(s.DataDir), "images/*/*")); len(left) > 0 {
		t.Errorf("the store still has %v", left)
	}
}

func removeAll(t *testing.T, s *harness.Server) {
	t.Helper()
	for _, image := range s.Get(t, "/v1/images").At("data.images").([]any) {
		s.Do(t, http.MethodDelete, "/v1/images/"+image.(J)["id"].(string), nil).OK()
	}
	wantEmpty(t, s)
}

// serve starts a server on loopback, and returns its HOST:PORT.
func serve(t *testing.T, handle http.HandlerFunc) string {
	t.Helper()
	server := httptest.NewServer(handle)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	return server.Listener.Addr().String()
}

func relayTo(r *harness.Registry) http.Handler {
	return httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: r.Address})
}
