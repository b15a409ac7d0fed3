package virtual_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestSetupFetchesPythonFromAMirror(t *testing.T) {
	t.Parallel()
	build := harness.WASIPython(t)
	var honest atomic.Bool
	mirror := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if honest.Load() && r.URL.Path == "/builds/python-3.12.0.wasm" {
			http.ServeFile(w, r, build)
		} else {
			_, _ = w.Write([]byte("\x00asm\x01\x00\x00\x00"))
		}
	}))
	defer mirror.Close()
	s := harness.Start(t, harness.Options{NoRace: true, Isolation: "virtual", Config: fmt.Sprintf("[virtual]\npython = true\npython_source = %q\n", mirror.URL+"/builds/")})
	b := create(t, s, J{})
	refused := func() {
		t.Helper()
		b.exec("python3 -c pass").OK(J{"exit_code": 126}).Has("data.stderr", "sandhost setup")
		b.cell("python", "1").Fails(503, "sandhost setup")
	}
	refused()
	b.cell("javascript", "1").Has("message", "javascript = true")

	out, err := setUp(t, s)
	if harness.Contains(t, out, "SHA-256 is", "python_sha256"); err == nil {
		t.Error("setup took a file with another hash")
	}
	refused()

	honest.Store(true)
	if out, err := setUp(t, s); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	b.prints("python3 -V", "Python 3.12.0") // with no restart
	b.value("python", "6 * 7", "42")
	mirror.Close()
	if out, err := setUp(t, s); err != nil {
		t.Errorf("a second setup needs the mirror: %v\n%s", err, out)
	}
}
