package jscmd_test

import (
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/runtimes/vsh"
	"github.com/sandhost/sandhost/runtimes/vsh/internal/cmdtest"
)

func run(t *testing.T, o vsh.Options, script string) vsh.Result {
	t.Helper()
	o.JavaScript = cmdtest.QuickJS(t)
	shell, err := vsh.New(o)
	if err != nil {
		t.Fatal(err)
	}
	result, _ := shell.Exec(t.Context(), script) // a limit shows in the result too
	return result
}

func newSite(t *testing.T) string {
	mux := http.NewServeMux()
	mux.HandleFunc("/echo", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode([]string{r.Method, r.RequestURI, r.Header.Get("X-A"), r.Header.Get("Content-Type"), string(body)})
	})
	mux.Handle("/moved", http.RedirectHandler("/echo", http.StatusFound))
	mux.HandleFunc("/bytes", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write([]byte{0, 255}) })
	mux.HandleFunc("/hang", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	mux.HandleFunc("/zipped", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		z := gzip.NewWriter(w)
		_, _ = io.WriteString(z, strings.Repeat("z", 1000))
		_ = z.Close()
	})
	site := httptest.NewServer(mux)
	t.Cleanup(site.Close)
	return site.URL
}

func TestNodeActsAsTheRealOne(t *testing.T) {
	if _, err := exec.LookPath("node"); err != nil {
		cmdtest.Missing(t, "node")
	}
	table, err := os.ReadFile("testdata/cases.txt")
	if err != nil {
		t.Fatal(err)
	}
	site := newSite(t)
	network := &vsh.Network{Allow: []vsh.Rule{{Prefix: site, Methods: []string{"GET", "POST"}}}}
	for _, text := range strings.Split(string(table), "\n## ")[1:] {
		name, script, _ := strings.Cut(text, "\n")
		t.Run(name, func(t *testing.T) {
			dir, err := filepath.EvalSymlinks(t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			bash := exec.CommandContext(t.Context(), "bash", "-c", script)
			bash.Dir, bash.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "SITE=" + site, "LC_ALL=C.UTF-8"}
			want, err := bash.Output()
			if err != nil || len(want) == 0 {
				t.Fatalf("the real one printed %q: %v", want, err)
			}
			got := run(t, vsh.Options{Dir: dir, Network: network, Env: map[string]string{"SITE": site}}, script)
			if got.Stdout != string(want) || got.ExitCode != 0 {
				t.Errorf("exit code %d; %s\nstderr:\n%s", got.ExitCode, firstDifference(got.Stdout, string(want)), got.Stderr)
			}
		})
	}
}

func firstDifference(got, want string) string {
	at := 0
	for at < min(len(got), len(want)) && got[at] == want[at] {
		at++
	}
	at = strings.LastIndexByte(got[:at], '\n') + 1
	return fmt.Sprintf("from line %d, got\n%.400s\nwant\n%.400s", strings.Count(got[:at], "\n")+1, got[at:], want[at:])
}
