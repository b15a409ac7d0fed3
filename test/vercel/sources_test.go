package vercel_test

import (
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

const makeSources = `
git init -q -b main . && git config user.name test && git config user.email test@sandhost.invalid
echo first >file && git add file && git commit -qm first && git branch old
echo second >file && git commit -qam second
tar -czf source.tgz file
`

// serveSources serves a private repository and a tarball, and returns its address.
// That is not 127.0.0.1, which in a sandbox is the sandbox itself.
func serveSources(t *testing.T) string {
	dir := t.TempDir()
	env := environment{"PATH=" + os.Getenv("PATH"), "HOME=" + dir}
	env.run(t, dir, "bash", "-ec", makeSources)
	git, _ := exec.LookPath("git") // it has just run
	backend := &cgi.Handler{Path: git, Args: []string{"http-backend"}, Root: "/git", Env: append(env, "GIT_PROJECT_ROOT="+dir, "GIT_HTTP_EXPORT_ALL=1")}

	mux := http.NewServeMux()
	mux.HandleFunc("/source.tgz", func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, filepath.Join(dir, "source.tgz")) })
	mux.HandleFunc("/git/", func(w http.ResponseWriter, r *http.Request) {
		if user, password, _ := r.BasicAuth(); user != "reader" || password != "pass word$" {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	})
	listener, err := net.Listen("tcp", "127.0.0.2:0")
	if err != nil {
		harness.Missing(t, "the loopback address 127.0.0.2: %v", err)
	}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: mux, ReadHeaderTimeout: patience}}
	server.Start()
	t.Cleanup(server.Close)
	return listener.Addr().String()
}

// serveHeaders serves TLS that shows a request's X-Key, and returns its address and the file of its certificate.
func serveHeaders(t *testing.T) (address, certificate string) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, "key ", r.Header.Get("X-Key")) }))
	t.Cleanup(server.Close)
	certificate = filepath.Join(t.TempDir(), "ca.pem")
	harness.WriteFile(t, certificate, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	return server.Listener.Addr().String(), certificate
}
