package e2b_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

// Under this ceiling no sandbox reaches anything but the test's own origin.
const sandboxesConfig = `
[limits]
kill_grace = "100ms"
[sandboxes]
max_network = { mode = "allow", allow = ["allowed.invalid"] }
[templates.default]
network = { mode = "none", private = [%q] }
[templates.chosen.env]
CHOSEN = "yes"
`

func TestSandboxes(t *testing.T) {
	harness.Need(t, "curl", "python3")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "origin") }))
	t.Cleanup(server.Close)
	origin := strings.Replace(server.Listener.Addr().String(), "127.0.0.1", "origin.localhost", 1)
	start(t, harness.Options{Token: token, Config: fmt.Sprintf(sandboxesConfig, origin)}, "ORIGIN="+origin).runArea(t, "sandboxes")
}
