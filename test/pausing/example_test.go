package pausing_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/sandhost/sandhost/test/harness"
)

func TestTheExampleOfForks(t *testing.T) {
	harness.NeedPython(t, "")
	harness.Need(t, "python3")
	s := harness.Start(t, harness.Options{Isolation: harness.GVisor, Token: "example-token"})
	example := exec.Command("python3", filepath.Join(harness.Root(), "examples", "forks", "main.py"))
	example.Env = append(os.Environ(), "SANDBOX_BASE_URL="+s.URL, "AUTH_TOKEN=example-token", "no_proxy=127.0.0.1")
	output, err := example.CombinedOutput()
	if t.Logf("%s", output); err != nil {
		t.Fatal(err)
	}
	harness.Contains(t, string(output), "200 MB", "size explains 92%", "age explains 5%", "floor explains 0%", "the best is size", "still has size, age, price, floor\n")
}
