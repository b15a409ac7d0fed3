package imagestore_test

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/sandhost/sandhost/test/harness"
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

func TestAJobThatWaitsForRoomSaysSo(t *testing.T) {
	s := start(t, "[images]\nmax_size = '32 MiB'\nmax_total_size = '40 MiB'")
	body, feed := io.Pipe()
	defer feed.Close()
	go func() {
		if response, err := http.Post(s.URL+"/v1/images/import?name=slow", "application/x-tar", body); err == nil {
			response.Body.Close()
		}
	}()
	must(io.WriteString(feed, tarOf("etc/slow", "begun", "usr/big", strings.Repeat("x", 8<<20))[:4<<20]))
	harness.Eventually(t, "the layer is begun", func() bool { return len(copies(s, "etc/slow")) > 0 })

	request := must(http.NewRequest(http.MethodPost, s.URL+"/v1/images/import?name=next", strings.NewReader(tarOf("etc/next", ""))))
	request.Header.Set("Accept", "application/x-ndjson")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	var last string
	for lines := bufio.NewScanner(response.Body); lines.Scan(); {
		last = lines.Text()
		if strings.Contains(last, "waiting for room") {
			feed.Close()
		}
	}
	harness.Contains(t, last, `"success":true`)
}
