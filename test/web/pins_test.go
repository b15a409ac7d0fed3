package web_test

import (
	"encoding/json"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/sandhost/sandhost/test/harness"
	"github.com/sandhost/sandhost/web"
)

func TestPinsMatchTheLockedPackages(t *testing.T) {
	text, err := os.ReadFile("../../web/package-lock.json")
	if err != nil {
		t.Fatal(err)
	}
	var lock struct {
		Packages map[string]struct{ Version string }
	}
	if err := json.Unmarshal(text, &lock); err != nil {
		t.Fatal(err)
	}
	for _, pin := range web.Pins() {
		if locked := lock.Packages["node_modules/"+pin.Package].Version; locked != pin.Version {
			t.Errorf("%s is pinned at %s, but locked at %q", pin.Package, pin.Version, locked)
		}
	}
	for _, pin := range web.Pins() {
		data, err := os.ReadFile("../../web/node_modules/" + pin.Package + "/" + pin.File)
		if err != nil {
			harness.Missing(t, `xterm.js, which "make test" installs with npm: %v`, err)
		}
		if got := web.Integrity(data); got != pin.Integrity {
			t.Errorf("web/pins.go must give %s the hash %s", pin.File, got)
		}
	}
}

func TestAStaleCopyOfXtermIsNotServed(t *testing.T) {
	site, err := web.New(fstest.MapFS{"xterm.js": {Data: []byte("an older version")}})
	if err != nil {
		t.Fatal(err)
	}
	page := httptest.NewRecorder()
	site.ServeHTTP(page, httptest.NewRequest("GET", "/terminal", nil))
	for _, pin := range web.Pins() {
		if !strings.Contains(page.Body.String(), pin.URL()) {
			t.Errorf("the page does not load %s", pin.URL())
		}
	}
}
