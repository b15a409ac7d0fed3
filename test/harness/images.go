package harness

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"testing"
)

// The systems that tools/images.sh makes.
const (
	// Debian has apt, sudo, curl and Python.
	Debian = "debian"
	// BusyBox has nothing else.
	BusyBox = "busybox"
)

func needImages(t testing.TB) {
	t.Helper()
	NeedNamespaces(t)
	if _, err := os.Stat(Tools("images", "version")); err != nil {
		Missing(t, "the systems that tools/images.sh makes, as root")
	}
}

// SystemTar returns the path of a flat tar of [Debian] or [BusyBox].
func SystemTar(t testing.TB, system string) string {
	t.Helper()
	needImages(t)
	return Tools("images", system+".tar")
}

// ImportSystem gives the server [Debian] or [BusyBox], as an image of that name.
func (s *Server) ImportSystem(t testing.TB, system string) {
	t.Helper()
	tar, err := os.ReadFile(SystemTar(t, system))
	if err != nil {
		t.Fatal(err)
	}
	s.Do(t, http.MethodPost, "/v1/images/import?name="+url.QueryEscape(system), string(tar), "Content-Type", "application/x-tar").OK()
}

// AptRepository serves more packages for [Debian] on loopback, and returns its address. It is a
// flat repository with no signature: "deb [trusted=yes] http://ADDRESS/ ./".
func AptRepository(t testing.TB) (address string) {
	t.Helper()
	needImages(t)
	server := httptest.NewServer(http.FileServer(http.Dir(Tools("images", "apt"))))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}
