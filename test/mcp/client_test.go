// Package mcp tests the built server as MCP clients and servers meet it.
package mcp

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

const token = "token-of-the-mcp-tests"

type J = harness.J

func here(elem ...string) string {
	return filepath.Join(append([]string{harness.Root(), "test", "mcp"}, elem...)...)
}

// everything returns the entry of the reference server, which notes its process ids.
func everything(t *testing.T) string {
	t.Helper()
	harness.Need(t, "node")
	script := here("node_modules", "@modelcontextprotocol", "server-everything", "dist", "index.js")
	if _, err := os.Stat(script); err != nil {
		harness.Missing(t, `test/mcp/node_modules, which "make test" installs where there is npm`)
	}
	return fmt.Sprintf("[mcp.everything]\ncommand = [\"sh\", \"-c\", 'echo $$ >>everything.pids; exec node \"$0\" stdio', %q]\n", script)
}

// extraPlugin returns the folder of an operator's plugin that has one tool.
func extraPlugin(t *testing.T, tool string) string {
	t.Helper()
	dir := t.TempDir()
	harness.WriteFile(t, filepath.Join(dir, "plugin.toml"), fmt.Sprintf(
		"name = \"extra\"\nabi = 1\n[[tools]]\nname = %q\ndescription = \"List the languages.\"\nhandler = \"info\"\n", tool))
	if err := os.Symlink(filepath.Join(harness.BundledDir("code"), "plugin.wasm"), filepath.Join(dir, "plugin.wasm")); err != nil {
		t.Fatal(err)
	}
	return dir
}

// runClient runs client.mjs with an environment that a sandhost command can start in.
func runClient(t *testing.T, dir string, setup J, env ...string) {
	t.Helper()
	setup["config"], setup["workspace"] = filepath.Join(dir, "sandbox.toml"), filepath.Join(dir, "workspace")
	setup["plugin"] = extraPlugin(t, "extra_languages")
	encoded, _ := json.Marshal(setup)
	node := exec.CommandContext(t.Context(), "node", here("client.mjs"), string(encoded))
	node.Dir, node.Env = dir, append(append(harness.Command(t, dir).Env, "HOME="+dir), env...)
	if output, err := node.CombinedOutput(); err != nil {
		t.Errorf("client.mjs: %v\n%s", err, output)
	}
}

func TestOfficialClientOverHTTP(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Token: token, Config: everything(t)})
	runClient(t, s.Dir, J{"url": s.URL + "/mcp", "token": token, "pid": s.PID})
	s.Post(t, "/v1/mcp/everything/tools/get-sum", J{"a": 2, "b": 3}).OK(J{"isError": false}).Has("data.content.0.text", "5")
	s.Get(t, "/v1/mcp/everything/tools").OK(J{"tools.0.name": "echo"})
}

func TestOfficialClientOverStdio(t *testing.T) {
	t.Parallel()
	dir := harness.TempDir(t)
	harness.WriteFile(t, filepath.Join(dir, "sandbox.toml"), everything(t))
	runClient(t, dir, J{"command": []string{harness.Binary(t), "mcp", "--workspace", "workspace"}})
}

func TestOfficialClientThroughTheRelay(t *testing.T) {
	t.Parallel()
	s := harness.Start(t, harness.Options{Token: token, Config: everything(t)})
	runClient(t, s.Dir, J{"command": []string{harness.Binary(t), "mcp"}, "pid": s.PID}, "SANDBOX_BASE_URL="+s.URL, "AUTH_TOKEN="+token)
}
