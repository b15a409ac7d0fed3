//go:build deploy

// Package services_test runs the real JupyterLab, code-server and browser of
// examples/services in a sandbox. With SCREENSHOTS set to a folder, it leaves pictures there.
package services_test

import (
	"bytes"
	"encoding/json"
	"image/png"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

type J = harness.J

// start returns a server and the prefix of a new sandbox in it, which has no network.
func start(t *testing.T, needed ...string) (s *harness.Server, prefix string) {
	t.Helper()
	if found, _ := filepath.Glob(harness.Tools(needed...)); len(found) == 0 {
		harness.Missing(t, `%s in .tools, which "make test-deploy" installs`, filepath.Join(needed...))
	}
	config, err := os.ReadFile(filepath.Join(harness.Root(), "examples", "services", "sandbox.toml"))
	if err != nil {
		t.Fatal(err)
	}
	tools, _ := filepath.EvalSymlinks(harness.Tools())
	data := t.TempDir()
	if err := os.Symlink(filepath.Join(tools, "lab", "python"), filepath.Join(data, "python")); err != nil {
		t.Fatal(err)
	}
	s = harness.Start(t, harness.Options{
		Config: string(config) + "\n[sandbox.network]\nmode = \"none\"\n", Isolation: harness.Namespace, Token: "the-token-of-the-service-tests", Args: []string{"--data-dir", data},
		Env: []string{"JUPYTER_LAB_PORT=8899", "PATH=" + os.Getenv("PATH") + ":" + tools + "/code-server/bin:" + tools + "/browser-mcp/bin"},
	})
	made := s.Post(t, "/v1/sandboxes", J{"files": J{"note.txt": "the same files", "page.html": `<body style="background: #08f"><h1>A page of the workspace</h1>`}}).OK()
	return s, "/sandboxes/" + made.Text("data.id")
}

func awaitFile(t *testing.T, s *harness.Server, prefix, name, want string) {
	t.Helper()
	harness.Eventually(t, name+" has "+want, func() bool {
		return s.Post(t, prefix+"/v1/file/read", J{"file": name}).Text("data.content") == want
	})
}

func TestJupyterLab(t *testing.T) {
	s, prefix := start(t, "lab", "python", "3*", "bin", "jupyter-lab")
	link := s.Get(t, prefix+"/v1/services/jupyter").OK(J{"state": "stopped", "port": 8899}).Text("data.url")
	harness.Browse(t, "editors.js", "JUPYTER_URL="+link)
	if t.Failed() {
		t.Fatal(s.Get(t, prefix+"/v1/services/jupyter").Text("data.output"))
	}
	awaitFile(t, s, prefix, "from-cell.txt", "written by a cell")

	response, err := http.Get(link + "api/kernelspecs")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	specs, _ := io.ReadAll(response.Body)
	pythons, _ := filepath.Glob(harness.Tools("lab", "python", "3*"))
	for _, python := range pythons {
		if name, _ := json.Marshal("Python " + filepath.Base(python)); !bytes.Contains(specs, name) {
			t.Errorf("JupyterLab lacks the kernel %s: %s", name, specs)
		}
	}
	s.Post(t, prefix+"/v1/bash/exec", J{"command": "curl -s -o /dev/null -w '%{http_code}' 127.0.0.1:8899/api/contents"}).OK(J{"stdout": "403"})
}

func TestCodeServer(t *testing.T) {
	s, prefix := start(t, "code-server", "bin", "code-server")
	harness.Browse(t, "editors.js", "CODE_SERVER_URL="+s.Get(t, prefix+"/v1/services/code-server").OK().Text("data.url"))
	if t.Failed() {
		t.Fatal(s.Get(t, prefix+"/v1/services/code-server").Text("data.output"))
	}
	awaitFile(t, s, prefix, "note.txt", "the same files, edited")
	awaitFile(t, s, prefix, "from-terminal.txt", strings.TrimPrefix(prefix, "/sandboxes/"))
	s.Post(t, prefix+"/v1/bash/exec", J{"command": "curl -s -o /dev/null -w '%{redirect_url}' 127.0.0.1:8200"}).Has("data.stdout", "/login")
}

func TestTheBrowserWorksOnTheSandboxsFiles(t *testing.T) {
	harness.Need(t, "chromium")
	s, prefix := start(t, "browser-mcp", "bin", "playwright-mcp")
	call := func(tool string, arguments J) string {
		t.Helper()
		return s.Post(t, prefix+"/v1/mcp/browser/tools/browser_"+tool, arguments).OK(J{"isError": false}).Text("data.content.0.text")
	}
	call("navigate", J{"url": "file:///workspace/page.html"})
	if seen := call("snapshot", J{}); !strings.Contains(seen, "A page of the workspace") {
		t.Errorf("the browser sees %s", seen)
	}
	call("take_screenshot", J{"filename": "page.png"})
	shot := s.Get(t, prefix+"/v1/file/download?path=/workspace/page.png").Body
	picture, err := png.Decode(bytes.NewReader(shot))
	if err != nil {
		t.Fatalf("%v: %.300s", err, shot)
	}
	if r, g, b, _ := picture.At(2, 2).RGBA(); r>>8 != 0 || g>>8 != 0x88 || b>>8 != 0xff {
		t.Errorf("the screenshot's corner is %v, and not the page's blue", picture.At(2, 2))
	}
	if dir := os.Getenv("SCREENSHOTS"); dir != "" {
		harness.WriteFile(t, filepath.Join(dir, "browser.png"), string(shot))
	}
}
