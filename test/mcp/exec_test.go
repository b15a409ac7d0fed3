package mcp

import (
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestExecIsAStdioServer(t *testing.T) {
	t.Parallel()
	everything(t) // skips where it is not installed
	s := harness.Start(t, harness.Options{Token: token})

	// A sandbox need not see this repository, so the server's files go in through stdin too.
	unpack := harness.Command(t, s.Dir, "exec", "--url", s.URL, "tar", "x")
	unpack.Env = append(unpack.Env, "AUTH_TOKEN="+token)
	pack := exec.Command("tar", "ch", "--exclude=*.map", "--exclude=*.ts", "--exclude=*.cts", "--exclude=.bin", "-C", here(), "node_modules")
	var err error
	if unpack.Stdin, err = pack.StdoutPipe(); err != nil || pack.Start() != nil {
		t.Fatal("cannot start tar", err)
	}
	if output, err := unpack.CombinedOutput(); err != nil || pack.Wait() != nil {
		t.Fatalf("copying the server: %v\n%s", err, output)
	}

	script := filepath.Join("node_modules", "@modelcontextprotocol", "server-everything", "dist", "index.js")
	node := exec.CommandContext(t.Context(), "node", here("exec.mjs"), harness.Binary(t), "exec", "--url", s.URL, "--", "node", script, "stdio")
	node.Env = unpack.Env
	if output, err := node.CombinedOutput(); err != nil {
		t.Errorf("exec.mjs: %v\n%.3000s", err, output)
	}
	harness.Eventually(t, "its session is closed", func() bool { return s.Get(t, "/v1/bash/sessions").OK().Len("data") == 0 })
}
