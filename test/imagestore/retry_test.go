package imagestore_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

func TestALayerThatBreaksOffIsFetchedAgain(t *testing.T) {
	top := layerOf("etc/motd", "hello")
	app := must(mutate.AppendLayers(empty.Image, top))
	var downloads atomic.Int32
	registry := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case strings.Contains(r.URL.Path, "/manifests/"):
			w.Header().Set("Content-Type", string(must(app.MediaType())))
			_, _ = w.Write(must(app.RawManifest()))
		case strings.HasSuffix(r.URL.Path, idOf(app)):
			_, _ = w.Write(must(app.RawConfigFile()))
		case strings.Contains(r.URL.Path, "/blobs/") && downloads.Add(1) == 1:
			_ = http.NewResponseController(w).Flush()
			panic(http.ErrAbortHandler)
		case strings.Contains(r.URL.Path, "/blobs/"):
			_, _ = io.Copy(w, must(top.Compressed()))
		}
	}))
	defer registry.Close()
	s := start(t, fmt.Sprintf("[images]\nprivate = [%q]", registry.Listener.Addr()))
	pull(t, s, registry.Listener.Addr().String()+"/team/app:1").OK(J{"id": idOf(app)})
}

func TestASystemInsideAFolderIsRefused(t *testing.T) {
	s := start(t, "")
	importAs(t, s, "d", tarOf("rootfs/etc/passwd", "", "rootfs/usr/bin/env", "")).Fails(422, `tar -C "rootfs"`)
	wantEmpty(t, s)
	importAs(t, s, "d", tarOf("app/bin/tool", "", "app/lib/data", "")).OK()
}
